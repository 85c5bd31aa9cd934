#include "channel.h"

#include <algorithm>
#include <string>
#include <utility>

#include "plait/engine/detail/polling.h"
#include "plait/ops/detail/message.h"

namespace plait::detail::mpi {
namespace {

void require_usable(Handle host, const char* caller) {
  if (in_forked_child()) fail<Error>(caller, "a forked child cannot use MPI");
  int started = 0;
  int ended = 0;
  library.Initialized(&started);
  library.Finalized(&ended);
  if (started == 0) fail<Error>(caller, "MPI is not running; call MPI_Init_thread first");
  if (ended != 0) fail<Error>(caller, "MPI_Finalize has been called");

  int level = 0;
  library.Query_thread(&level);
  if (level != library.THREAD_MULTIPLE) {
    fail<Error>(caller, "the thread level is MPI_THREAD_",
                level == library.THREAD_SINGLE     ? "SINGLE"
                : level == library.THREAD_FUNNELED ? "FUNNELED"
                                                   : "SERIALIZED",
                "; ask MPI_Init_thread for MPI_THREAD_MULTIPLE");
  }

  if (host == library.COMM_NULL) fail<Error>(caller, "the communicator is MPI_COMM_NULL");
  int inter = 0;
  library.Comm_test_inter(host, &inter);
  if (inter != 0) fail<Error>(caller, "this is an intercommunicator; use MPI_Intercomm_merge");
}

}  // namespace

void Channel::start(Handle host, const char* caller, FunctionRef<std::shared_ptr<Channel>()> make) {
  require_usable(host, caller);
  without_interpreter([&] { start_polling(make()); });
}

void Channel::require_rank(int rank, const char* caller) const {
  if (rank < 0 || rank >= size())
    fail<IndexError>(caller, "there is no rank ", rank, "; they run from 0 to ", size() - 1);
}

bool Channel::lacks(const Key& key, Mark mark) {
  if (const Call* const call = matcher_.find(key)) return call->signature.mark != mark;
  const auto differs = [&](const Call& call) {
    return call.key == key && call.signature.mark != mark;
  };
  const std::lock_guard lock(mutex_);
  const auto made = counts_.find(key.series);
  return made == counts_.end() || made->second <= key.number ||
         std::ranges::any_of(issued_, differs) || std::ranges::any_of(submitted_, differs);
}

Notice Channel::closing_notice() {
  return {{},
          "rank " + std::to_string(rank()) +
              " dropped its communicator or ended MPI without making the matching call"};
}

void Channel::close() noexcept {
  if (in_forked_child()) return;
  {
    const std::lock_guard lock(mutex_);
    if (closed_.exchange(true)) return;
    requested_ = true;
  }
  request_poll();
}

Activity Channel::poll() noexcept {
  if (!requested_ && !matcher_.busy()) return {};
  return advance();
}

Activity Channel::advance() noexcept {
  bool moved = matcher_.listen();  // First, since another rank may have broken down.
  if (requested_) {
    begin_submitted();
    moved = true;
  }
  moved = matcher_.advance() || moved;
  if (all_begun_ && !matcher_.busy() && !std::exchange(left_, true)) {
    matcher_.leave();
    matcher_.advance();
  }
  return {moved, matcher_.busy(), matcher_.transferring()};
}

void Channel::begin_submitted() noexcept {
  std::unique_lock lock(mutex_);
  requested_.store(false, std::memory_order_relaxed);
  std::list<Call> calls = std::exchange(submitted_, {});
  const bool closed = closed_;
  all_begun_ = closed && issued_.empty();
  lock.unlock();
  for (; !calls.empty(); calls.pop_front()) matcher_.begin(std::move(calls.front()));
  if (closed && !std::exchange(close_announced_, true))
    matcher_.close(counts_, [&] { return closing_notice(); });
}

Teardown Channel::try_to_tear_down() noexcept {
  if (!left_) return Teardown::needed;
  matcher_.listen();
  if (matcher_.broken()) return Teardown::stranded;
  return matcher_.try_to_free() ? Teardown::freed
         : matcher_.busy()      ? Teardown::needed
                                : Teardown::left;
}

Ticket::Ticket(Channel& channel, Verb verb, Series series, Mark mark)
    : channel_(channel.shared_from_this()) {
  if (in_forked_child()) fail<Error>(name_of(verb), "a forked child cannot use MPI");
  std::list<Call> node(1);
  call_ = node.begin();
  call().signature.verb = verb;
  call().signature.mark = mark;
  const std::lock_guard lock(channel.mutex_);
  if (channel.closed_) fail<Error>(name_of(verb), "MPI_Finalize has been called");
  call().key = {series, channel.counts_[series]++};
  channel.issued_.splice(channel.issued_.end(), node);
}

Ticket::~Ticket() {
  if (!*this) return;
  try {
    throw Error("its engine ended, or ran out of memory, before the operation could run");
  } catch (...) {
    forfeit();
  }
}

void Ticket::submit() noexcept {
  const std::shared_ptr<Channel> channel = std::move(channel_);
  // Another rank's bodies may be waiting for it, and this thread may go on to a long one.
  const bool urgent = call().signature.in_cluster() && call().done;
  {
    const std::lock_guard lock(channel->mutex_);
    channel->submitted_.splice(channel->submitted_.end(), channel->issued_, call_);
    channel->requested_.store(true, std::memory_order_relaxed);
  }
  if (urgent) {
    poll_now();
  } else {
    request_poll();
  }
}

}  // namespace plait::detail::mpi
