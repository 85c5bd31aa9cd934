#include "harness.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <utility>

namespace bench {

benchmark::internal::Benchmark* add(const std::string& name,
                                    std::function<void(benchmark::State&)> function) {
  return benchmark::RegisterBenchmark(name.c_str(), std::move(function))
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double rank = std::ceil(fraction * static_cast<double>(samples.size()));
  return samples.at(static_cast<std::size_t>(rank) - 1);
}

int cores() {
  cpu_set_t mask;
  check(sched_getaffinity(0, sizeof mask, &mask) == 0, "the affinity mask cannot be read");
  return CPU_COUNT(&mask);
}

double peak_megabytes() {
  // getrusage would count the memory of the process that started this one.
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kilobytes = 0;
  status >> kilobytes;
  check(kilobytes > 0, "/proc/self/status has no VmHWM");
  return kilobytes / 1024;
}

void check(bool right, const char* what) {
  if (right) return;
  std::cerr << "benchmark failed: " << what << '\n';
  std::_Exit(1);  // Other threads may still be running bodies.
}

std::string_view initialize(int argc, char** argv,
                            std::initializer_list<std::string_view> configurations) {
  // A short default, which the command line can override.
  std::string min_time = "--benchmark_min_time=0.1";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, min_time.data());
  int count = argc + 1;
  benchmark::Initialize(&count, arguments.data());

  if (count == 1) return *configurations.begin();
  for (const std::string_view configuration : configurations) {
    if (count == 2 && configuration == arguments[1]) return configuration;
  }
  std::cerr << "usage: " << argv[0] << " [CONFIGURATION] [--benchmark_...]\nconfigurations:";
  for (const std::string_view configuration : configurations) std::cerr << ' ' << configuration;
  std::cerr << '\n';
  std::_Exit(2);
}

int run() { return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 2; }

}  // namespace bench
