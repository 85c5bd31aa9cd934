#pragma once

// The frame loop and the pipeline of examples/, for any runtime.

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <ctime>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "frames.h"
#include "harness.h"
#include "pack.h"

namespace bench {

/// `with_frame(world, play)` records a frame, and gives `play` a function that runs it.
void add_frame_loop(const auto& with_frame) {
  add("frames", [with_frame](benchmark::State& state) {
    constexpr std::chrono::milliseconds period(5);
    std::vector<double> samples(400);
    while (state.KeepRunning()) {
      frames::World world;
      with_frame(world, [&](const auto& frame) {
        const std::clock_t first_tick = std::clock();
        const double wall = seconds([&] {
          for (auto next = std::chrono::steady_clock::now(); double& sample : samples) {
            std::this_thread::sleep_until(next += period);
            sample = seconds(frame);
          }
        });
        const double busy = static_cast<double>(std::clock() - first_tick) / CLOCKS_PER_SEC;
        state.counters["% of a core"] = 100 * busy / wall;
      });
      frames::World expected;
      for (std::size_t i = 0; i != samples.size(); ++i) {
        for (const frames::System& system : frames::systems) expected.run(system);
      }
      check(world == expected, "the world differs from the serial loop's");
      state.SetIterationTime(quantile(samples, 0.5));
    }
    state.counters["p50 us"] = quantile(samples, 0.5) * 1e6;
    state.counters["p99 us"] = quantile(samples, 0.99) * 1e6;
  })->Iterations(1);
}

/// What peers are told of a frame, since they take edges and not accesses.
struct FramePlan {
  FramePlan() {
    const auto reads = [](const frames::System& system, frames::Component component) {
      return system.reads[0] == component || system.reads[1] == component;
    };
    std::vector<std::vector<bool>> follows(size, std::vector<bool>(size));
    for (std::size_t i = 0; i != size; ++i) {
      const frames::System& later = frames::systems[i];
      for (std::size_t k = i; k-- != 0;) {
        const frames::System& earlier = frames::systems[k];
        if (follows[i][k] || !(later.writes == earlier.writes || reads(later, earlier.writes) ||
                               reads(earlier, later.writes))) {
          continue;
        }
        predecessors[i].push_back(k);
        for (std::size_t j = 0; j != k; ++j) follows[i][j] = follows[i][j] || follows[k][j];
        const bool next = earlier.on_main_thread && !later.on_main_thread;
        phase[i] = std::max(phase[i], phase[k] + (next ? 1 : 0));
      }
      phases = std::max(phases, phase[i] + 1);
    }
  }

  /// For a frame in phases: a graph for the workers, and then the main thread's systems.
  void run_in_phases(frames::World& world, const auto& run_graph) const {
    for (std::size_t current = 0; current != phases; ++current) {
      run_graph(current);
      for (std::size_t i = 0; i != size; ++i) {
        if (phase[i] == current && frames::systems[i].on_main_thread) world.run(frames::systems[i]);
      }
    }
  }

  static constexpr std::size_t size = frames::systems.size();
  std::vector<std::vector<std::size_t>> predecessors{size};  ///< None that others imply.
  std::vector<std::size_t> phase = std::vector<std::size_t>(size);
  std::size_t phases = 0;
};

/// For a frame as one graph, whose nodes post the main thread's systems to it.
class MainQueue {
 public:
  void post(std::function<void()> work) {
    {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(work));
    }
    posted_.notify_one();
  }
  void serve_one_frame() {
    for (const frames::System& system : frames::systems) {
      if (system.on_main_thread) take()();
    }
  }

 private:
  std::function<void()> take() {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return !queue_.empty(); });
    std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    return work;
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> queue_;
};

/// Files that a pipeline may hold at once.
inline constexpr std::size_t files_in_flight = 16;

/// `pipeline(paths, transform, archive)` reads and transforms in parallel, and appends in order.
void add_pipelines(const auto& pipeline) {
  for (const bool compresses : {true, false}) {
    add(compresses ? "pack/compress" : "pack/hash", [=](benchmark::State& state) {
      const pack::Paths paths = pack::files_in("/usr/include");
      std::vector<double> samples(compresses ? 1 : 7);
      pack::Archive archive;
      while (state.KeepRunning()) {
        for (double& sample : samples) {
          archive = {};
          sample = seconds(
              [&] { pipeline(paths, compresses ? pack::hash_and_compress : pack::hash, archive); });
        }
        state.SetIterationTime(quantile(samples, 0.5));
      }
      check(archive.files == paths.size(), "a file was lost");
      state.SetLabel(std::to_string(archive.digest) + ' ' + std::to_string(archive.bytes));
      state.counters["ms"] = quantile(samples, 0.5) * 1e3;
      state.counters["MB"] = peak_megabytes();
    })->Iterations(1);
  }
}

}  // namespace bench
