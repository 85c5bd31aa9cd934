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

Loops::Loop* Loops::find(OwnerTest wanted) const noexcept {
  Loop* loop = open_.load(std::memory_order_relaxed);
  while (loop != nullptr && !wanted(loop->owner)) loop = loop->next.load(std::memory_order_relaxed);
  return loop;
}

bool Loops::any(OwnerTest wanted) noexcept {
  if (open_.load() == nullptr) return false;
  const Guard guard(lock_);
  return find(wanted) != nullptr;
}

bool Loops::join(OwnerTest wanted, OwnerTest admit, FunctionRef<bool()> leave) noexcept {
  if (open_.load() == nullptr) return false;
  Guard guard(lock_);
  Loop* const loop = find(wanted);
  if (loop == nullptr) return false;
  loop->guests.fetch_add(1, std::memory_order_relaxed);
  guard.unlock();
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
