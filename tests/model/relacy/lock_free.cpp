// Runs the engine's lock-free headers under Relacy's weak memory; see docs/testing.md.
//
// An `rl::var` is plain data, on which Relacy reports a race. Other members are the cases' own
// notes: Relacy runs one thread at a time, and switches only at an atomic step.

#include <algorithm>
#include <array>
#include <cstdint>
#include <iostream>
#include <memory>
#include <relacy/var.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/atomic.h"
#include "base/ref_count.h"
#include "deps/status.h"
#include "sched/ring.h"

namespace plait::detail {
namespace {

using Plain = rl::var<int>;
int read(const Plain& data) { return data(RL_INFO).load(); }
void write(Plain& data, int value = 1) { data(RL_INFO).store(value); }

/// Each job is taken once, oldest first, with what its pusher wrote. A slot is reused only after
/// it has been read. The pusher takes a job itself when the ring is full, as `CpuDevice` does.
struct RingCase : rl::test_suite<RingCase, 3> {
  static constexpr int slots = 2, count = 5;
  Ring<slots> ring;
  std::array<Job, count> jobs;
  std::array<Plain, count> contents;
  std::array<Plain, 64> marks;  ///< One is written before each `pop`.
  std::array<const Plain*, count> mark_of{};
  int pops = 0, taken = 0;

  bool take(bool look) {
    Plain& mark = marks.at(pops++);
    write(mark);
    const Job* const job = ring.pop(look, [](const Job&) {}).job;
    if (job == nullptr) return false;
    RL_ASSERT(taken < count && job == &jobs[taken] && read(contents[taken]) == 1);
    mark_of[taken++] = &mark;
    return true;
  }

  void thread(unsigned index) {
    if (index != 0) {
      for (int i = 0; i != 3; ++i) take(rl::rand(3) != 0);
      return;
    }
    for (int i = 0; i != count; ++i) {
      write(contents[i]);
      for (Backoff backoff; !ring.push(jobs[i]); backoff()) take(true);
      if (i >= slots) RL_ASSERT(mark_of[i - slots] != nullptr && read(*mark_of[i - slots]) == 1);
    }
  }

  void after() {
    while (take(true)) {
    }
    RL_ASSERT(taken == count);
  }
};

/// Operation 1 ends while two later ones link to it, a thread watches or inspects it, and its
/// record is reused. Whoever finds it ended sees its result, and `close` reports all the others.
struct StatusCase : rl::test_suite<StatusCase, 4> {
  Status status;
  std::array<Job, 2> waiters;
  std::array<Plain, 2> contents;
  std::array<int, 2> readied{};
  Plain result;
  Plain guarded;  ///< Written only while the end is held off.
  bool watching = false;
  std::uint64_t watched_seq = 0;

  void before() {
    write(guarded, 0);
    status.open(1);
  }

  void thread(unsigned index) {
    if (index == 0) return end();
    index == 3 ? look() : link(index - 1);
    if (index == 3) reuse();
  }

  void end() {
    write(result);
    const Status::Closed closed = status.close(rl::rand(2) == 0);
    write(guarded);
    watched_seq = closed.watched_seq;
    for (const Job* job = closed.successors; job != nullptr; job = job->next)
      ready(static_cast<std::size_t>(job - waiters.data()));
  }

  void link(std::size_t i) {
    write(contents[i]);
    const auto needed = [&] { return write(guarded), true; };
    if (status.number() >= 2 + i || !status.add_successor(waiters[i], 2 + i, needed)) ready(i);
  }

  void ready(std::size_t i) {
    RL_ASSERT(read(result) == 1 && read(contents[i]) == 1);
    ++readied[i];
  }

  void look() {
    const bool pending = rl::rand(2) == 0 ? (watching = status.watch(1))
                                          : status.inspect_if_before(2, [&] { write(guarded); });
    if (!pending) RL_ASSERT(read(result) == 1);
  }

  /// As the pool, a graph's node and an abandoned operation do.
  void reuse() {
    if (status.pending()) return;
    if (!status.vacant()) return status.vacate();
    rl::rand(2) == 0 ? status.reserve() : status.open(4);
  }

  void after() { RL_ASSERT(readied[0] == 1 && readied[1] == 1 && watching == (watched_seq == 1)); }
};

/// The object is destroyed once, after every use, whoever lets go last.
struct RefCountCase : rl::test_suite<RefCountCase, 3> {
  struct Object {
    explicit Object(int& count) : destroyed(count) {}
    ~Object() {
      for (const Plain& use : uses) RL_ASSERT(read(use) == 2);
      ++destroyed;
    }
    RefCount references;
    std::array<Plain, 3> uses;
    int& destroyed;
  };
  Object* object = nullptr;
  int destroyed = 0;

  void before() {
    const auto owner = std::make_shared<Object>(destroyed);
    object = owner.get();
    object->references.adopt(owner);
    for (int i = 0; i != 2; ++i) object->references.retain();
  }

  void thread(unsigned index) {
    write(object->uses[index], 1);
    object->references.retain();
    index == 0 ? object->references.release_first_owner() : object->references.release();
    write(object->uses[index], 2);
    object->references.release();
  }

  void after() { RL_ASSERT(destroyed == 1); }
};

/// The orders that are one step weaker than that of `step`.
std::vector<std::memory_order> weaker_orders(const Step& step) {
  switch (step.order) {
    case std::memory_order_relaxed:
      return {};
    case std::memory_order_acq_rel:
      return {std::memory_order_acquire, std::memory_order_release};
    case std::memory_order_seq_cst:
      return {step.name == "load"    ? std::memory_order_acquire
              : step.name == "store" ? std::memory_order_release
                                     : std::memory_order_acq_rel};
    default:
      return {std::memory_order_relaxed};
  }
}

template <class Case>
bool holds(rl::iteration_t schedules, std::ostream& report) {
  std::ostream nowhere(nullptr);
  rl::test_params params;
  params.iteration_count = schedules;
  params.output_stream = &report;
  params.progress_stream = &nowhere;
  return rl::simulate<Case>(params);
}

/// The case must hold as it is, and fail with any one order in the engine's code weakened.
template <class Case>
bool check(rl::iteration_t schedules) {
  if (!holds<Case>(schedules, std::cout)) return false;
  constexpr std::array names{"relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst"};
  std::ostream nowhere(nullptr);
  int tried = 0;
  int caught = 0;
  for (const Step& step : std::vector(steps.seen.begin(), steps.seen.begin() + steps.count)) {
    if (step.file == __FILE__) continue;
    for (const std::memory_order weaker : weaker_orders(step)) {
      steps.weakened = step;
      steps.weaker = weaker;
      const bool fails = !holds<Case>(schedules, nowhere);
      std::cout << step.file << ':' << step.line << ": " << step.name << " as "
                << names.at(static_cast<std::size_t>(weaker))
                << (fails ? " fails\n" : " is MISSED\n");
      ++tried;
      caught += fails ? 1 : 0;
    }
  }
  std::cout << "caught " << caught << " of " << tried << " weakened orders\n";
  return tried != 0 && caught == tried;
}

}  // namespace
}  // namespace plait::detail

int main(int argc, char** argv) {
  using namespace plait::detail;
  const std::string_view name = argc > 1 ? argv[1] : "";
  const rl::iteration_t schedules = argc > 2 ? std::stoull(argv[2]) : 100'000;
  if (name == "ring") return check<RingCase>(schedules) ? 0 : 1;
  if (name == "status") return check<StatusCase>(schedules) ? 0 : 1;
  if (name == "ref_count") return check<RefCountCase>(schedules) ? 0 : 1;
  std::cerr << "usage: lock_free ring|status|ref_count [SCHEDULES]\n";
  return 2;
}
