#include "sched/region.h"

#include <memory>
#include <utility>

#include "base/tuning.h"
#include "plait/engine/task_group.h"

namespace plait::detail {

constinit thread_local ChildDemand child_demand;

IsolatedRegion::Member::Member(IsolatedRegion& region, bool is_caller) noexcept
    : outer_(std::exchange(innermost, &region)),
      outer_executor_(std::exchange(Executor::current, region.place_.executor)),
      outer_wanted_(
          std::exchange(child_demand.wanted, region.place_.parallel ? tuning::spare_children : 0)) {
  if (outer_ == nullptr) region.place_.runner->on_enter(!is_caller);
}

IsolatedRegion::Member::~Member() {
  if (outer_ == nullptr && own_index) {
    innermost->place_.indices->give_back(*own_index);
    own_index.reset();
  }
  child_demand.wanted = outer_wanted_;
  Executor::current = outer_executor_;
  innermost = outer_;
}

std::optional<std::size_t> IsolatedRegion::worker_index() const noexcept {
  if (place_.indices == nullptr) return 0;
  if (!own_index) own_index = place_.indices->take();
  return own_index;
}

void IsolatedRegion::run(const Place& place, FunctionRef<void()> work) noexcept {
  IsolatedRegion region(place);
  Arena::isolate([&] {
    const Member member(region);
    work();
    region.join_children();
  });
}

void IsolatedRegion::parallel_for(
    std::int64_t count, FunctionRef<void(std::int64_t, std::int64_t)> range) const noexcept {
  if (!place_.parallel) return range(0, count);
  run(place_, [&] {
    IsolatedRegion& loop = *innermost;
    Arena::parallel_for(count, [&](std::int64_t first, std::int64_t last) {
      const Member member(loop);
      range(first, last);
    });
  });
}

[[gnu::noinline]] void IsolatedRegion::join() noexcept {
  const std::unique_ptr<ArenaGroup> group(children_.load(std::memory_order_acquire));
  group->wait();
  children_.store(nullptr, std::memory_order_relaxed);
}

}  // namespace plait::detail
