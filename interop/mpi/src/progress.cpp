#include "progress.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "plait/ops/detail/message.h"

namespace plait::detail::mpi {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// MPI cannot wake a thread, so this one polls: without a break while an answer is likely, and then
/// with naps that add a small share to the time that it has already waited. It does not yield:
/// that would give a worker a whole time slice, for which the other ranks would spin.
Clock::duration nap_after(Clock::duration quiet) {
  return quiet < 50us ? 0us : std::min<Clock::duration>(quiet / 16, 1ms);
}

void require_usable(MPI_Comm host) {
  constexpr const char* caller = "Communicator";
  int started = 0;
  int ended = 0;
  check(MPI_Initialized(&started), "MPI_Initialized");
  check(MPI_Finalized(&ended), "MPI_Finalized");
  if (started == 0) fail<Error>(caller, "MPI is not running; call MPI_Init_thread first");
  if (ended != 0) fail<Error>(caller, "MPI_Finalize has been called");

  int level = 0;
  check(MPI_Query_thread(&level), "MPI_Query_thread");
  if (level != MPI_THREAD_MULTIPLE) {
    fail<Error>(caller, "the thread level is MPI_THREAD_",
                level == MPI_THREAD_SINGLE     ? "SINGLE"
                : level == MPI_THREAD_FUNNELED ? "FUNNELED"
                                               : "SERIALIZED",
                "; ask MPI_Init_thread for MPI_THREAD_MULTIPLE");
  }

  if (host == MPI_COMM_NULL) fail<Error>(caller, "the communicator is MPI_COMM_NULL");
  int inter = 0;
  check(MPI_Comm_test_inter(host, &inter), "MPI_Comm_test_inter");
  if (inter != 0) fail<Error>(caller, "this is an intercommunicator; use MPI_Intercomm_merge");
}

}  // namespace

/// Owns the process's progress threads, and ends them before MPI ends.
class Progress::Registry {
 public:
  /// Never destroyed: threads may be running at an exit, and MPI may be ended by a static.
  static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  void start(const std::shared_ptr<Progress>& progress) {
    const std::lock_guard lock(mutex_);
    std::erase_if(all_, [](const std::shared_ptr<Progress>& earlier) {
      const std::lock_guard inner(earlier->mutex_);
      if (earlier->freed_) earlier->thread_.join();
      return earlier->freed_;
    });
    all_.reserve(all_.size() + 1);
    progress->thread_ = std::thread(&Progress::serve, progress.get());
    all_.push_back(progress);
  }

 private:
  /// The first thing that `MPI_Finalize` does is to delete the attributes of `MPI_COMM_SELF`.
  Registry() {
    const auto on_finalize = [](MPI_Comm, int, void* registry, void*) {
      static_cast<Registry*>(registry)->finish();
      return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr),
          "MPI_Comm_create_keyval");
    check(MPI_Comm_set_attr(MPI_COMM_SELF, key, this), "MPI_Comm_set_attr");
    MPI_Comm_free_keyval(&key);
  }

  void finish() noexcept {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<Progress>& progress : all_) progress->close();
    for (const std::shared_ptr<Progress>& progress : all_) progress->thread_.join();
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<Progress>> all_;
};

std::shared_ptr<Progress> Progress::start(MPI_Comm host) {
  require_usable(host);
  const auto progress = std::make_shared<Progress>(host);
  Registry::instance().start(progress);
  return {progress.get(), [progress](Progress*) { progress->close(); }};
}

Progress::Progress(MPI_Comm host) : process_(getpid()), matcher_(host) {}

void Progress::close() noexcept {
  if (getpid() != process_) return;
  const std::lock_guard lock(mutex_);
  closed_ = true;
  news_.notify_one();
}

void Progress::serve() noexcept {
  pthread_setname_np(pthread_self(), "plait-mpi");
  prctl(PR_SET_TIMERSLACK, 1000);  // Or the shortest nap would last 50 microseconds.
  bool closed = false;
  bool leaving = false;
  const auto has_news = [&] { return !submitted_.empty() || closed_ != closed; };
  for (Clock::time_point moved = Clock::now(); !(leaving && matcher_.leave());) {
    std::unique_lock lock(mutex_);
    if (!leaving && !matcher_.busy()) {
      news_.wait(lock, has_news);
    } else if (const Clock::duration nap = nap_after(Clock::now() - moved); nap > 0us) {
      news_.wait_for(lock, nap, has_news);
    }
    if (has_news()) moved = Clock::now();
    std::list<Call> calls = std::exchange(submitted_, {});
    const bool closes = closed_ && !std::exchange(closed, true);
    leaving = closed && tickets_ == 0;
    lock.unlock();

    if (!calls.empty()) (void)matcher_.poll();  // Another rank may have broken down meanwhile.
    for (Call& call : calls) matcher_.begin(std::move(call));
    if (closes) matcher_.close(tally_);
    if (matcher_.poll()) moved = Clock::now();
  }
  const std::lock_guard lock(mutex_);
  freed_ = !matcher_.broken();
}

Ticket::Ticket(Progress& progress, Verb verb, Series series)
    : progress_(progress.shared_from_this()), call_(1) {
  if (getpid() != progress.process_) fail<Error>(name_of(verb), "a forked child cannot use MPI");
  const std::lock_guard lock(progress.mutex_);
  if (progress.closed_) fail<Error>(name_of(verb), "MPI_Finalize has been called");
  call().key = {series, progress.tally_[series]++};
  call().signature.verb = verb;
  ++progress.tickets_;
}

Ticket::~Ticket() {
  if (!*this) return;
  try {
    throw Error("its engine ended, or ran out of memory, before the operation could run");
  } catch (...) {
    call().failure = std::current_exception();
  }
  submit();
}

void Ticket::submit() noexcept {
  const std::shared_ptr<Progress> progress = std::move(progress_);
  {
    const std::lock_guard lock(progress->mutex_);
    progress->submitted_.splice(progress->submitted_.end(), call_);
    --progress->tickets_;
  }
  progress->news_.notify_one();
}

}  // namespace plait::detail::mpi
