#include "transfers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "combiner.h"

namespace plait::detail::mpi {
namespace {

constexpr int elements_tag = 1;
/// MPI looks through all its open requests again and again, so a series has only this many calls
/// started.
constexpr std::size_t window = 16;
/// MPI counts in `int`, and takes temporary memory in proportion to a message.
constexpr std::int64_t piece_bytes = std::int64_t{1} << 24;

/// An MPI object that is freed with its scope. MPI keeps it while a request needs it.
class Owned {
 public:
  /// Calls `make`, whose last argument is the new handle.
  Owned(const Function<Handle*>& free, const auto& make, auto... arguments) : free_(free) {
    make(arguments..., &handle);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { free_.unchecked(&handle); }

  Handle handle = 0;

 private:
  const Function<Handle*>& free_;
};

/// One MPI call's share of the elements.
struct Piece {
  const Call& call;
  std::byte* start;
  int bytes;
  Handle comm;
  Request& request;

  /// Never in place: MPI would need all ranks to be so, and may then add in another order.
  void allreduce() const {
    const DType dtype = call.signature.dtype;
    const auto size = static_cast<unsigned>(item_size(dtype));
    const auto reduce = [&](Handle type, Handle op) {
      request.start(library.Iallreduce, call.source + (start - call.data), start,
                    static_cast<int>(bytes / size), type, op, comm);
    };
    if (call.signature.reduction == Reduction::sum) {  // The sums that networks are tuned for.
      if (dtype == DType::float32) return reduce(library.FLOAT, library.SUM);
      if (dtype == DType::float64) return reduce(library.DOUBLE, library.SUM);
    }
    const std::array words = {library.UINT8_T, library.UINT16_T, library.UINT32_T,
                              library.UINT64_T};
    const Owned op(library.Op_free, library.Op_create, combiner(call.signature.reduction, dtype),
                   1);
    reduce(words.at(std::countr_zero(size)), op.handle);
  }

  /// The ranks' pieces lie a whole row apart.
  void allgather() const {
    const Owned piece(library.Type_free, library.Type_contiguous, bytes, library.BYTE);
    Owned row(library.Type_free, library.Type_create_resized, piece.handle, 0,
              call.signature.bytes());
    library.Type_commit(&row.handle);
    request.start(library.Iallgather, library.IN_PLACE, 0, library.BYTE, start, 1, row.handle,
                  comm);
  }

  void move() const {
    const int peer = call.key.series.peer;
    switch (call.signature.verb) {
      case Verb::send:  // A synchronous one cannot run ahead of the receiver's window.
        return request.start(library.Issend, start, bytes, library.BYTE, peer, elements_tag, comm);
      case Verb::receive:
        return request.start(library.Irecv, start, bytes, library.BYTE, peer, elements_tag, comm);
      case Verb::broadcast:
        return request.start(library.Ibcast, start, bytes, library.BYTE, call.signature.root, comm);
      case Verb::allreduce:
        return allreduce();
      case Verb::allgather:
        return allgather();
    }
  }
};

void start_pieces(const Call& call, Handle comm, std::vector<Request>& requests) {
  const std::int64_t bytes = call.signature.bytes();
  for (std::int64_t done = 0; done < bytes; done += piece_bytes) {
    const auto size = static_cast<int>(std::min(piece_bytes, bytes - done));
    Piece{call, call.data + done, size, comm, requests.emplace_back()}.move();
  }
}

}  // namespace

void Transfers::add(Call call) {
  std::deque<Transfer>& transfers = queues_[call.key.series].transfers;
  transfers.emplace_back().call = std::move(call);
}

bool Transfers::test() {
  bool ended = false;
  for (auto next = queues_.begin(); next != queues_.end();) {
    while (advance(next->second)) ended = true;
    next = next->second.transfers.empty() ? queues_.erase(next) : std::next(next);
  }
  return ended;
}

/// Returns whether the oldest has ended.
bool Transfers::advance(Queue& queue) const {
  auto& [transfers, started] = queue;
  for (; started < std::min(window, transfers.size()); ++started)
    start_pieces(transfers[started].call, comm_, transfers[started].pieces);
  if (started == 0 || !std::ranges::all_of(transfers.front().pieces, &Request::test)) return false;
  Completion done = std::move(transfers.front().call.done);
  transfers.pop_front();  // So that its buffers are free when a wait returns.
  --started;
  done();
  return true;
}

void Transfers::abandon(const std::exception_ptr& cause) noexcept {
  abandoned_.swap(queues_);
  for (auto& [series, queue] : abandoned_) {
    for (Transfer& transfer : queue.transfers) {
      if (series.kind == Series::receives) std::ranges::for_each(transfer.pieces, &Request::cancel);
      transfer.call.done.fail(cause);
    }
  }
}

}  // namespace plait::detail::mpi
