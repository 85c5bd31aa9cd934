#include "sched/loops.h"

#include <algorithm>
#include <exception>

namespace plait::detail {

struct Loops::Loop {
  const Task& owner;
  std::int64_t count;
  std::int64_t grain;
  std::int64_t pieces;
  LoopPiece piece;
  Atomic<Loop*> next = nullptr;
  Atomic<std::int64_t> taken = 0;
  Atomic<int> guests = 0;
  Atomic<bool> failed = false;
  std::exception_ptr error = nullptr;

  /// Runs the next pieces. Returns false if none is left.
  bool advance(int threads) noexcept {
    // Long runs at first, so that small pieces are cheap; single ones at the end, for balance.
    std::int64_t first = taken.load(std::memory_order_relaxed);
    std::int64_t last = 0;
    do {
      if (first == pieces) return false;
      last = first + std::clamp<std::int64_t>((pieces - first) / threads / 16, 1, 1024);
    } while (!taken.compare_exchange_weak(first, last, std::memory_order_relaxed));
    try {
      for (; first != last && !failed.load(std::memory_order_relaxed); ++first) {
        const std::int64_t begin = first * grain;
        piece(begin, begin + std::min(grain, count - begin));
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
    return !failed.load(std::memory_order_relaxed);
  }
};

void Loops::run(const Task& owner, std::int64_t count, std::int64_t grain, LoopPiece piece,
                FunctionRef<void()> announce) {
  Loop loop{owner, count, grain, count / grain + (count % grain == 0 ? 0 : 1), piece};
  {
    const Guard guard(lock_);
    loop.next.store(open_.load(std::memory_order_relaxed), std::memory_order_relaxed);
    open_.store(&loop);
  }
  announce();
  while (loop.advance(threads_)) {
  }
  close(loop);
  for (Backoff backoff; loop.guests.load(std::memory_order_acquire) != 0;) backoff();
  if (loop.error) std::rethrow_exception(loop.error);
}

bool Loops::join(FunctionRef<bool(const Task&)> admit, FunctionRef<bool()> leave) noexcept {
  if (!any()) return false;
  Loop* loop = nullptr;
  {
    const Guard guard(lock_);
    loop = open_.load(std::memory_order_relaxed);
    if (loop == nullptr) return false;
    loop->guests.fetch_add(1, std::memory_order_relaxed);
  }
  const bool admitted = admit(loop->owner);
  if (admitted) {
    bool more = true;
    while (more && !leave()) more = loop->advance(threads_);
    if (!more) close(*loop);
  }
  loop->guests.fetch_sub(1, std::memory_order_release);
  return admitted;
}

void Loops::close(Loop& loop) noexcept {
  const Guard guard(lock_);
  for (Atomic<Loop*>* link = &open_; Loop* entry = link->load(); link = &entry->next) {
    if (entry == &loop) return link->store(loop.next.load());
  }
}

}  // namespace plait::detail
