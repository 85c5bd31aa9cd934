#pragma once

// What every benchmark program shares: registration, clocks, checks and `main`.

#include <benchmark/benchmark.h>

#include <chrono>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// Registers a benchmark that times itself with `SetIterationTime` and reports in counters.
benchmark::internal::Benchmark* add(const std::string& name,
                                    std::function<void(benchmark::State&)> function);

/// The wall time of `action()`, in seconds.
double seconds(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The sample that `fraction` of the samples do not exceed.
double quantile(std::vector<double> samples, double fraction);

/// The cores that this process may use.
int cores();

/// The most memory that this process has had resident.
double peak_megabytes();

/// Ends the program unless `right`: no figure may come from a wrong result.
void check(bool right, const char* what);

/// Takes Google Benchmark's flags, and returns the configuration that the one other argument
/// names, or else the first. Ends the program on any other argument.
std::string_view initialize(int argc, char** argv,
                            std::initializer_list<std::string_view> configurations = {"default"});

/// Runs the registered benchmarks that the filter selects, and returns the exit status.
int run();

}  // namespace bench
