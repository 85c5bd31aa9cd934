// Which body a task of oneTBB's belongs to.
//
// oneTBB does not say. But a loop keeps its `task_group_context` on the stack of the thread that
// started it, so each thread that runs bodies lists its stack and its outermost frame.

#include "runtime/call_frame.h"

#include <algorithm>
#include <array>
#include <span>

#include "platform/machine.h"
#include "platform/thread.h"
#include "sched/arena.h"

namespace plait::detail {
namespace {

using Frame = CallFrame::Frame;

struct alignas(cache_padding) ListedThread {
  void clear() noexcept {
    body = nullptr;
    stack_top = 0;
    stack_bottom = 0;
  }

  /// Stacks grow downwards. A frame above a loop's context lasts until the loop has ended, and one
  /// below it is a body that a piece of the host's own loop is helping with.
  [[nodiscard]] const Frame* body_above(std::uintptr_t context) const noexcept {
    const std::uintptr_t bottom = stack_bottom;
    const std::uintptr_t top = stack_top;
    if (bottom == 0 || context < bottom || context >= top) return nullptr;
    const Frame* const frame = body.load(std::memory_order_acquire);
    const auto address = reinterpret_cast<std::uintptr_t>(frame);
    // If another thread has taken the entry meanwhile, the bounds may be of two stacks.
    return context < address && address < top && stack_bottom == bottom ? frame : nullptr;
  }

  std::atomic<std::uintptr_t> stack_bottom = 0;  ///< 0 if the entry is free.
  std::atomic<std::uintptr_t> stack_top = 0;
  alignas(cache_padding / 2) std::atomic<const Frame*> body = nullptr;
};

constinit std::array<ListedThread, 2048> listed_threads;
constinit std::atomic<std::size_t> most_listed = 0;
/// In place of an entry, if none is free or the thread is ending.
constinit thread_local std::atomic<const Frame*> unlisted = nullptr;

}  // namespace

[[gnu::noinline]] void CallFrame::list_thread() noexcept {
  static thread_local struct Listing {
    ~Listing() {
      published = &unlisted;
      if (entry != nullptr) entry->clear();
    }
    ListedThread* entry = nullptr;
  } listing;

  published = &unlisted;
  const Stack stack = own_stack();
  const std::uintptr_t top = stack.bottom + stack.size;
  // Without a limit, the main thread's stack is said to cover all that the heap will grow into.
  const std::uintptr_t bottom = top - std::min(stack.size, main_stack_size());
  auto* const entry = std::ranges::find_if(listed_threads, [&](ListedThread& each) {
    std::uintptr_t none = 0;
    return bottom != 0 && each.stack_bottom.compare_exchange_strong(none, bottom);
  });
  if (entry == listed_threads.end()) return;
  entry->stack_top = top;
  const auto count = static_cast<std::size_t>(entry - listed_threads.begin()) + 1;
  for (std::size_t most = most_listed; most < count;)
    most_listed.compare_exchange_weak(most, count);
  listing.entry = entry;
  published = &entry->body;
}

void CallFrame::reset_after_fork() noexcept {
  for (ListedThread& thread : std::span(listed_threads).first(most_listed)) {
    if (&thread.body != published) thread.clear();
  }
}

const Frame* CallFrame::find_owner() noexcept {
  if (published != nullptr && published->load(std::memory_order_relaxed) != nullptr) return nullptr;
  if (!Arena::knows_this_thread()) {
    may_be_worker = false;
    return nullptr;
  }
  // A worker has no context either while its task is inside another arena.
  if (const auto context = reinterpret_cast<std::uintptr_t>(Arena::task_context())) {
    for (const ListedThread& thread : std::span(listed_threads).first(most_listed)) {
      if (const Frame* const body = thread.body_above(context)) return body;
    }
  } else if (thread_number() == main_thread_number) {
    may_be_worker = false;
  }
  // The context is on no body's stack for a loop inside a piece, or a `tbb::task_group` on the
  // heap.
  return Arena::holds_this_thread() ? &unknown_body : nullptr;
}

const Operation& CallFrame::earliest_operation() noexcept {
  static const Operation earliest{};
  return earliest;
}

}  // namespace plait::detail
