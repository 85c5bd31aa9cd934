#pragma once

// The cases that use what only Plait has: lanes, priorities, commuting accesses, leases and timed
// waits. Each is compared with a plainer or smaller run of itself.

#include <plait/engine.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "engine/programs/data.h"
#include "engine/workloads.h"

namespace bench {

/// Holds a thread for a time on the clock, however much of its core other threads take.
inline void occupy(std::chrono::milliseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
  }
}

/// Four bodies of 300 ms, while the pusher adds `burst` tiny blocking operations each 0.5 ms.
inline double time_long_bodies(plait::Engine& engine, int burst) {
  std::atomic<int> long_ran = 0;
  std::atomic<int> tiny_ran = 0;
  int tiny_pushed = 0;
  const double taken = seconds([&] {
    for (int i = 0; i < 4; ++i) {
      engine.push({}, [&] {
        occupy(std::chrono::milliseconds(300));
        ++long_ran;
      });
    }
    for (; long_ran < 4; tiny_pushed += burst) {
      for (int i = 0; i < burst; ++i) {
        engine.push({}, [&] { ++tiny_ran; }, {.lane = plait::Lane::blocking});
      }
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    }
  });
  engine.wait_all();
  check(tiny_ran == tiny_pushed, "a blocking operation was lost");
  return taken;
}

/// The longest that the four pushes of an urgent request take, behind 3,000 bodies of 5 ms.
inline double time_urgent_pushes(plait::Engine& engine) {
  std::atomic<bool> measuring = true;
  const plait::Var gate = engine.var();
  plait::Lease lease = engine.acquire({plait::writes(gate)});
  for (int i = 0; i < 3000; ++i) {
    engine.push({plait::reads(gate)}, [&] {
      if (measuring) occupy(std::chrono::milliseconds(5));
    });
  }
  lease.release();

  const plait::Var reply = engine.var();
  int ran = 0;
  double longest = 0;
  for (int request = 1; request <= 10; ++request) {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    longest = std::max(longest, seconds([&] {
                         for (int i = 0; i < 4; ++i) {
                           engine.push({plait::writes(reply)}, [&] { ++ran; }, {.priority = 100});
                         }
                       }));
    check(engine.wait_for(reply, std::chrono::minutes(1)) && ran == 4 * request,
          "an urgent request did not run");
  }
  measuring = false;
  engine.wait_all();
  return longest;
}

/// 60,000 bodies of 10 microseconds that add to a, to b or to both, behind a writer of 50 ms.
inline double time_shared_sums(plait::Engine& engine, plait::Mode mode) {
  const plait::Var a = engine.var();
  const plait::Var b = engine.var();
  Cell in_a;
  Cell in_b;
  // The sums are read before the work and written after it, so an overlap loses a count.
  const auto count = [](auto*... sum) {
    return [sum...] {
      [&](auto... before) {
        benchmark::DoNotOptimize(spin(1, steps_for(10'000)));
        ((sum->value = before + 1), ...);
      }(sum->value...);
    };
  };
  std::uint64_t to_a = 0;
  std::uint64_t to_b = 0;
  const double taken = seconds([&] {
    engine.push({plait::writes(a), plait::writes(b)},
                [] { occupy(std::chrono::milliseconds(50)); });
    for (std::size_t i = 0; i < 60'000; ++i) {
      const std::uint32_t draw = noise(i) % 3;
      if (draw == 0) engine.push({plait::Access(a, mode)}, count(&in_a));
      if (draw == 1) engine.push({plait::Access(b, mode)}, count(&in_b));
      if (draw == 2) engine.push({{a, mode}, {b, mode}}, count(&in_a, &in_b));
      if (draw != 1) ++to_a;
      if (draw != 0) ++to_b;
    }
    engine.wait_all();
  });
  check(in_a.value == to_a && in_b.value == to_b, "bodies on one variable overlapped");
  return taken;
}

/// Pushes a reader and waits, 1,000 times, after `readers` that were all pending have ended.
inline Timing time_after_readers(plait::Engine& engine, int readers) {
  const plait::Var var = engine.var();
  std::atomic<int> ran = 0;
  const auto push_reader = [&] { engine.push({plait::reads(var)}, [&] { ++ran; }); };
  plait::Lease lease = engine.acquire({plait::writes(var)});
  for (int i = 0; i < readers; ++i) push_reader();
  lease.release();
  engine.wait_all();

  constexpr int calls = 1000;
  const double taken = seconds([&] {
    for (int i = 1; i <= calls; ++i) {
      push_reader();
      engine.wait(var);
      check(ran == readers + i, "a wait returned before its reader had run");
    }
  });
  return {.seconds = taken, .operations = calls};
}

/// Acquires a lease on each of `count` variables, then releases them all.
inline Timing time_leases(plait::Engine& engine, int count) {
  std::vector<plait::Var> vars(count);
  for (plait::Var& var : vars) var = engine.var();
  std::vector<plait::Lease> leases;
  leases.reserve(vars.size());
  const double taken = seconds([&] {
    for (const plait::Var& var : vars) leases.push_back(engine.acquire({plait::writes(var)}));
    leases.clear();
    engine.wait_all();
  });
  return {.seconds = taken, .operations = vars.size()};
}

/// Asks 100 times, without waiting, whether `pending` blocked readers have ended.
inline Timing time_polls(plait::Engine& engine, int pending) {
  const plait::Var var = engine.var();
  std::atomic<int> ran = 0;
  plait::Lease lease = engine.acquire({plait::writes(var)});
  for (int i = 0; i < pending; ++i) engine.push({plait::reads(var)}, [&] { ++ran; });
  const auto poll = [&] {
    check(!engine.wait_for(var, std::chrono::seconds(0)), "a wait passed a lease");
  };
  poll();  // The first may have to order what was pushed.

  constexpr int calls = 100;
  const double taken = seconds([&] {
    for (int i = 0; i < calls; ++i) poll();
  });
  lease.release();
  engine.wait_all();
  check(ran == pending, "an operation was lost");
  return {.seconds = taken, .operations = calls};
}

/// A chain of bodies of 10 ms, far slower than their pusher, whose closures each own a fresh 1 MB.
/// It pushes 1,500 of them, and more until three seconds have passed; the bodies left then hurry.
inline Timing time_owning_closures(plait::Engine& engine) {
  constexpr std::size_t words = (1 << 20) / sizeof(std::uint64_t);
  const plait::Var var = engine.var();
  std::atomic<bool> pushing = true;
  std::uint64_t closures = 0;
  std::uint64_t sum = 0;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  const double taken = seconds([&] {
    while (closures < 1500 || (closures < 4000 && std::chrono::steady_clock::now() < end)) {
      engine.push({plait::writes(var)}, [&, data = std::vector<std::uint64_t>(words, ++closures)] {
        sum = std::accumulate(data.begin(), data.end(), sum);
        if (pushing) occupy(std::chrono::milliseconds(10));
      });
    }
    pushing = false;
    engine.wait_all();
  });
  check(sum == words * closures * (closures + 1) / 2, "the closures' sum is wrong");
  return {.seconds = taken, .operations = closures};
}

inline void add_features(plait::Engine& engine) {
  const auto add_time = [&engine](const std::string& name, auto time, auto... arguments) {
    add("cases/" + name, [&engine, time, arguments...](benchmark::State& state) {
      report_milliseconds(state, [&] { return time(engine, arguments...); });
    })->Iterations(1);
  };
  add_time("long_bodies/alone", time_long_bodies, 0);
  add_time("long_bodies/beside_blocking", time_long_bodies, 40);
  add_time("urgent_pushes", time_urgent_pushes);
  add_time("sums/writes", time_shared_sums, plait::Mode::write);
  add_time("sums/commutes", time_shared_sums, plait::Mode::commute);

  const auto add_cost = [&engine](const std::string& name, auto time, int size) {
    add("cases/" + name + "/" + std::to_string(size), [&engine, time,
                                                       size](benchmark::State& state) {
      report_cost(state, [&] { return time(engine, size); });
    })->Iterations(3);
  };
  for (const int size : {600, 60'000}) add_cost("ended_readers", time_after_readers, size);
  for (const int size : {2'000, 20'000}) add_cost("leases", time_leases, size);
  for (const int size : {600, 60'000}) add_cost("polls", time_polls, size);

  add("cases/owning_closures", [&engine](benchmark::State& state) {
    report_cost(state, [&] { return time_owning_closures(engine); });
  })->Iterations(1);
}

}  // namespace bench
