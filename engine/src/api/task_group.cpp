#include "plait/engine/task_group.h"

#include <array>
#include <cstddef>
#include <memory>
#include <utility>

#include "plait/engine/detail/recycler.h"
#include "runtime/children.h"
#include "runtime/runtime.h"
#include "runtime/scope.h"

namespace plait {

using detail::Children;
using detail::Internals;

struct TaskGroup::Child : detail::Task {
  static void* operator new(std::size_t) { return detail::Recycler<sizeof(Child)>::take(); }
  static void operator delete(void* memory) { detail::Recycler<sizeof(Child)>::give(memory); }

  /// Those of the operation, which are made for its first group.
  static Children& siblings(const Context& context) {
    detail::Operation& op = Internals::operation(context);
    Children* found = op.children.load(std::memory_order_acquire);
    if (found != nullptr) return *found;
    detail::Runtime& runtime = Internals::runtime(context);
    const auto slots = static_cast<unsigned>(runtime.view().workers());
    auto made = std::make_unique<Children>(runtime, op, runtime.dispatcher().compute(), slots, run);
    Children* const own = made.get();
    op.keep(std::move(made));
    return op.children.compare_exchange_strong(found, own) ? *own : *found;
  }

  static void run(detail::Task& task) noexcept {
    auto* const child = static_cast<Child*>(&task);
    TaskGroup& group = *child->group;
    {
      Children& children = group.children_;
      const detail::ExecutionScope scope(&children.runtime, &children.op);
      try {
        Context context = Internals::context(children.runtime, children.op);
        child->type->invoke(child->closure.data(), context);
      } catch (...) {
        child->fail(std::current_exception());
      }
      if (child->type->destroy != nullptr) child->type->destroy(child->closure.data());
    }
    delete child;
    group.ended_.fetch_add(1, std::memory_order_release);  // Last, since the group may then end.
  }

  void fail(std::exception_ptr error) const noexcept {
    const detail::Guard guard(group->children_.errors);
    if (group->error_ && group->failed_child_ < seq) return;
    group->error_.swap(error);  // A parameter is destroyed after the guard.
    group->failed_child_ = seq;
  }

  TaskGroup* group;
  const detail::BodyType* type;
  alignas(std::max_align_t) std::array<std::byte, detail::closure_bytes> closure;
};

TaskGroup::TaskGroup(const Context& context) : children_(Child::siblings(context)) {}

TaskGroup::~TaskGroup() {
  join();
  if (error_) children_.leave_unclaimed(error_);
}

void TaskGroup::start(detail::Body body) {
  auto child = std::make_unique_for_overwrite<Child>();  // Without clearing its closure.
  body.type->construct(child->closure.data(), body.source);
  child->group = this;
  child->type = body.type;
  child->seq = started_.fetch_add(1, std::memory_order_relaxed);
  children_.family.add(*child.release());
}

void TaskGroup::wait() {
  join();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void TaskGroup::join() noexcept {
  for (detail::Backoff backoff;;) {
    // This first: a child starts any others before it ends.
    const std::uint64_t ended = ended_.load(std::memory_order_acquire);
    if (ended == started_.load(std::memory_order_relaxed)) return;
    children_.family.advance() ? void(backoff = {}) : backoff();
  }
}

}  // namespace plait
