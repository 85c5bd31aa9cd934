#pragma once

// What the engine's tests share.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <plait/engine.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <latch>
#include <memory>
#include <mutex>
#include <numeric>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "support/gates.h"

namespace plait::testing {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

inline const std::vector<std::string> schedules = {"threads1", "threads2", "threads8", "serial",
                                                   "shuffle"};

inline EngineOptions options_for(const std::string& name) {
  if (name == "serial") return {.schedule = Schedule::serial};
  if (name == "shuffle") return {.schedule = Schedule::shuffle, .seed = 7};
  return {.threads = name.back() - '0', .schedule = Schedule::parallel};
}

/// Runs a test at several worker counts and under each schedule.
class Swept : public ::testing::TestWithParam<std::string> {
 protected:
  Engine engine{options_for(GetParam())};
  Var a = engine.var("a");
  Var b = engine.var("b");
  Var c = engine.var("c");
};

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a name.
#define PLAIT_SWEEP(Suite)                                          \
  using Suite = Swept;                                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(schedules), \
                           [](const auto& test) { return test.param; })
// NOLINTEND(bugprone-macro-parentheses)

/// Calls `work(index)` on `count` new threads at once.
inline void on_threads(int count, const auto& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

/// Sets an environment variable while it lives. No other thread may be reading the environment.
class Setting {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe)
  Setting(const char* name, const std::string& value) : name_(name) {
    setenv(name, value.c_str(), 1);
  }
  Setting(const Setting&) = delete;
  ~Setting() { unsetenv(name_); }
  // NOLINTEND(concurrency-mt-unsafe)

 private:
  const char* name_;
};

}  // namespace plait::testing
