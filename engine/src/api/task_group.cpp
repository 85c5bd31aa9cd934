#include "plait/engine/task_group.h"

#include <array>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "plait/engine/detail/recycler.h"
#include "platform/thread.h"
#include "runtime/call_frame.h"
#include "runtime/runtime.h"
#include "sched/region.h"

namespace plait {

using detail::child_demand;
using detail::Internals;
using detail::IsolatedRegion;

/// A group that has begun to share its children shares the later ones too, so that a flat group of
/// long children feeds every thread.
///
/// A thread outside the arena cannot spawn. It queues a child instead, and asks a compute thread to
/// take one, which it need not wait for. Each such request shares in the ownership of this.
class TaskGroup::State final : private detail::OfferedWork {
 public:
  explicit State(const Context& context) noexcept
      : runtime_(Internals::runtime(context)), op_(Internals::operation(context)) {}

  void release() noexcept {
    if (owners_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
    const detail::tsan::Ignoring ignoring;  // A request may outlast the group.
    delete this;
  }

  void start(detail::Body body, bool has_stack) {
    auto child = std::make_unique_for_overwrite<Child>();  // Without clearing its closure.
    child->type = body.type;
    child->number = started_.fetch_add(1, std::memory_order_relaxed) + 1;
    const Way way = choose(has_stack);
    if (way == Way::spawn) prepare_to_spawn(*child);
    body.type->construct(child->closure.data(), body.source);
    dispatch(*child.release(), way);
  }

  /// Returns the exception of the child that was started first, if any threw.
  [[nodiscard]] std::exception_ptr join() noexcept {
    do {
      while (Child* const child = take_queued()) call(*child);
      detail::parking_spot(this).wait_until([this] { return taken_aside_.load() == 0; });
      if (detail::ArenaGroup* const tasks = tasks_.load()) tasks->wait();
    } while (has_queued() || taken_aside_.load() != 0);
    detail::tsan::acquire(this);
    delete tasks_.exchange(nullptr);
    const detail::Guard guard(lock_);
    return std::exchange(error_, nullptr);
  }

  /// Of two children with one number, the later to fail has called the other.
  void fail(std::uint64_t number, std::exception_ptr error) noexcept {
    const detail::Guard guard(lock_);
    if (error_ && failed_child_ < number) return;
    error_.swap(error);  // A parameter is destroyed after the guard.
    failed_child_ = number;
  }

 private:
  /// The most children that wait at once for each thread that starts them, to bound their memory.
  static constexpr int most_waiting = 1024;
  enum class Way : std::uint8_t { call, spawn, queue, offer };

  struct Child {
    static void* operator new(std::size_t) { return detail::Recycler<sizeof(Child)>::take(); }
    static void operator delete(void* memory) { detail::Recycler<sizeof(Child)>::give(memory); }

    const detail::BodyType* type;
    std::uint64_t number;
    Child* next;                  ///< If it is queued.
    IsolatedRegion* region;       ///< If it is spawned.
    std::atomic<int>* unstarted;  ///< Of the thread that spawned it.
    alignas(std::max_align_t) std::array<std::byte, detail::closure_bytes> closure;
  };

  [[nodiscard]] Way choose(bool has_stack) noexcept {
    const IsolatedRegion* const region = IsolatedRegion::current();
    if (region == nullptr) {
      const bool shares = compute().is_parallel(op_.cpu) && owners_.load() <= most_waiting;
      if (shares) return Way::offer;
      return has_stack ? Way::call : Way::queue;
    }
    const bool sharing = tasks_.load() != nullptr;
    if (!has_stack) return sharing && region->place().parallel ? Way::spawn : Way::queue;
    const int wanted = sharing && region->place().parallel ? most_waiting : child_demand.wanted;
    return child_demand.unstarted.load() < wanted ? Way::spawn : Way::call;
  }

  void prepare_to_spawn(Child& child) {
    child.region = IsolatedRegion::current();
    child.unstarted = &child_demand.unstarted;
    (void)child.region->children();
    (void)detail::make_once(tasks_);
  }

  void dispatch(Child& child, Way way) noexcept {
    if (way == Way::call) return call(child);
    if (way == Way::spawn) {
      child.unstarted->fetch_add(1, std::memory_order_relaxed);
      return tasks_.load()->run({on_task, this, &child}, child.region->children());
    }
    detail::tsan::release(&child);
    detail::Guard guard(lock_);
    child.next = std::exchange(queued_, &child);
    guard.unlock();
    if (way != Way::offer) return;
    owners_.fetch_add(1, std::memory_order_relaxed);
    compute().start(op_.cpu, *this);
  }

  /// The group may have ended, and its operation too.
  void run() noexcept override {
    detail::Guard guard(lock_);
    Child* const child = queued_;
    if (child == nullptr) {
      guard.unlock();
      return release();
    }
    queued_ = child->next;
    taken_aside_.fetch_add(1);
    guard.unlock();
    call(*child);
    detail::tsan::release(this);
    taken_aside_.fetch_sub(1);
    detail::parking_spot(this).notify();
    release();
  }

  [[nodiscard]] detail::Executor& compute() const noexcept {
    return runtime_.dispatcher().compute();
  }

  static void on_task(void* state, void* subject, std::uint64_t /*number*/) noexcept {
    Child& child = *static_cast<Child*>(subject);
    child.unstarted->fetch_sub(1, std::memory_order_relaxed);
    const IsolatedRegion::Member member(*child.region);
    static_cast<State*>(state)->call(child);
  }

  void call(Child& child) noexcept {
    detail::tsan::acquire(&child);
    const std::unique_ptr<Child> owned(&child);
    std::optional<detail::TracedSlice> slice;
    if (op_.has(detail::Operation::traced) && !detail::CallFrame::has_own()) [[unlikely]]
      slice.emplace(runtime_.recorder(), op_, detail::SliceKind::child);
    const detail::CallFrame frame(&runtime_, &op_);
    try {
      Context context = Internals::context(runtime_, op_);
      child.type->invoke(child.closure.data(), context);
    } catch (...) {
      fail(child.number, std::current_exception());
    }
    if (child.type->destroy != nullptr) child.type->destroy(child.closure.data());
  }

  [[nodiscard]] bool has_queued() noexcept {
    const detail::Guard guard(lock_);
    return queued_ != nullptr;
  }

  [[nodiscard]] Child* take_queued() noexcept {
    const detail::Guard guard(lock_);
    if (queued_ == nullptr) return nullptr;
    return std::exchange(queued_, queued_->next);
  }

  detail::Runtime& runtime_;
  detail::Operation& op_;
  detail::Atomic<int> owners_ = 1;
  detail::Atomic<int> taken_aside_ = 0;  ///< Queued children that compute threads are running.
  detail::Atomic<std::uint64_t> started_ = 0;
  detail::Atomic<detail::ArenaGroup*> tasks_ = nullptr;  ///< Owned.

  detail::AdaptiveLock lock_;
  /// Children that `wait` runs, unless a compute thread takes them first.
  Child* queued_ PLAIT_GUARDED_BY(lock_) = nullptr;
  std::uint64_t failed_child_ PLAIT_GUARDED_BY(lock_) = 0;
  std::exception_ptr error_ PLAIT_GUARDED_BY(lock_);
};

TaskGroup::State& TaskGroup::state() { return detail::make_once(state_, context_); }

void TaskGroup::start_erased(detail::Body body) {
  // Children that start children in one group are plain calls only in the top eighth of the stack.
  const auto [bottom, size] = detail::own_stack();
  const std::size_t floor = size - (size / 8);
  child_demand.stack_floor = bottom + floor;
  const std::uintptr_t left = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - bottom;
  if (left < size / 16) {
    throw Error("TaskGroup::run: groups are nested too deep for this thread's stack of " +
                std::to_string(size >> 10U) + " KiB; raise `ulimit -s`, or recurse less deeply");
  }
  state().start(body, left > floor);
}

void TaskGroup::fail_first() { state().fail(0, std::current_exception()); }

void TaskGroup::finish() {
  const std::exception_ptr error = state_.load()->join();
  state_.exchange(nullptr)->release();
  if (error) std::rethrow_exception(error);
}

void TaskGroup::end() noexcept {
  try {
    finish();
  } catch (...) {
    Internals::operation(context_).adopt_child_error(std::current_exception());
  }
}

}  // namespace plait
