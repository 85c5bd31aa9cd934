#include "sched/device_queue.h"

#include <algorithm>
#include <bit>

namespace plait::detail {

using End = TaskDeque::End;

DeviceQueue::DeviceQueue(Runner& runner, int threads, unsigned slots, const cpu_set_t* binding)
    : runner_(runner),
      in_order_(threads == 1),
      binding_(binding),
      deques_(in_order_ ? 0 : levels + slots),
      grain_(in_order_ ? Grain::small : Grain::large),
      vacancies_(binding != nullptr ? CPU_COUNT(binding) : 0) {}

[[gnu::noinline]] bool DeviceQueue::link(Task& task) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  Task* const awaited = runner_.link(task);
  if (awaited == nullptr) return add_shared(TaskList(task)), true;

  // A long chain bounds the time of the whole program, so its head moves ahead of other work.
  const unsigned before = awaited->chain_length.load(relaxed);
  Task* const head = before == 0 ? awaited : awaited->chain_head.load(relaxed);
  const unsigned length = std::min<unsigned>(before + 1, UINT16_MAX);
  task.chain_head.store(head, relaxed);
  task.chain_length.store(static_cast<std::uint16_t>(length), relaxed);
  if (in_order_ || (length != 8 && length != 64 && length != 512) || head == nullptr) return false;
  const unsigned level = static_cast<unsigned>(std::countr_zero(length)) / 3;
  TaskDeque& lower = deques_[level - 1];
  if (head->deque.load(relaxed) != &lower || !lower.remove(*head)) return false;
  deques_[level].push(End::back, TaskList(*head));
  return true;
}

[[gnu::noinline]] bool DeviceQueue::link_oldest() noexcept {
  Task* const task = take_unlinked(true);
  if (task != nullptr) link(*task);
  return task != nullptr;
}

void DeviceQueue::add_local(TaskList ready, unsigned slot) noexcept {
  if (ready = rank(ready); !ready.empty()) deques_[levels + slot].push(End::front, ready);
}

void DeviceQueue::add_shared(TaskList ready) noexcept {
  if (ready = rank(ready); !ready.empty()) deques_[0].push(End::back, ready);
}

void DeviceQueue::expedite(Task& task) noexcept {
  TaskDeque* const holder = task.deque.load(std::memory_order_relaxed);
  if (holder != nullptr && holder->remove(task)) add_shared(TaskList(task));
}

TaskList DeviceQueue::rank(TaskList ready) noexcept {
  TaskList ordinary;
  TaskHeap ranked;  // They appear at once, so that a worker takes the right one first.
  while (Task* const task = ready.pop_front())
    !in_order_ && task->ordinary() ? ordinary.push_back(*task) : ranked.push(*task);
  if (ranked.top() != nullptr) {
    const Guard guard(heap_lock_);
    heap_.merge(ranked);
    note_top();
  }
  return ordinary;
}

void DeviceQueue::note_top() noexcept {
  const Task* const task = heap_.top();
  const Top top = task == nullptr ? Top::none : task->rank < 0 ? Top::last : Top::first;
  if (top_.load(std::memory_order_relaxed) != top) top_.store(top);
}

Task* DeviceQueue::take_ranked(Goal* goal) noexcept {
  if (top_.load(std::memory_order_relaxed) == Top::none) return nullptr;
  const Guard guard(heap_lock_);
  if (heap_.top() == nullptr || (goal != nullptr && !goal->wants(*heap_.top()))) return nullptr;
  Task* const task = heap_.pop();
  note_top();
  return task;
}

Task* DeviceQueue::take(unsigned slot, Goal* goal, std::size_t share) noexcept {
  if (in_order_) return nullptr;
  TaskDeque& own = deques_[levels + slot];
  TaskList taken = own.take(End::front, goal);
  for (unsigned level = levels; taken.empty() && level-- != 0;) {
    TaskDeque& shared = deques_[level];
    if (shared.empty()) continue;
    const std::size_t left = from_back_.load(std::memory_order_relaxed);
    const bool from_back = goal == nullptr && left != 0 && shared.size() <= 64;
    if (from_back) from_back_.store(left - 1, std::memory_order_relaxed);
    taken = from_back ? shared.take(End::back, goal) : shared.take(End::front, goal, share);
  }
  const std::size_t slots = deques_.size() - levels;
  for (std::size_t i = 1; taken.empty() && i != slots; ++i)
    taken = deques_[levels + (slot + i) % slots].take(End::back, goal, share);
  Task* const task = taken.pop_front();
  if (!taken.empty()) own.push(End::front, taken);
  return task;
}

Task* DeviceQueue::take_neglected(Goal* goal) noexcept {
  const std::size_t first = turns_.load(std::memory_order_relaxed);
  for (std::size_t i = first; i != first + deques_.size(); ++i) {
    const std::size_t index = i % deques_.size();
    if (Task* task = deques_[index].take(index < levels ? End::front : End::back, goal).pop_front())
      return turns_.store(index + 1, std::memory_order_relaxed), task;
  }
  return nullptr;
}

bool DeviceQueue::try_occupy() noexcept {
  for (int free = vacancies_.load(); free > 0;) {
    if (vacancies_.compare_exchange_weak(free, free - 1)) return true;
  }
  return false;
}

bool DeviceQueue::has_ready() const noexcept {
  return top_.load() != Top::none || !std::ranges::all_of(deques_, &TaskDeque::empty);
}

void DeviceQueue::pass() const noexcept {
  heap_lock_.pass();
  for (const TaskDeque& deque : deques_) deque.pass();
}

}  // namespace plait::detail
