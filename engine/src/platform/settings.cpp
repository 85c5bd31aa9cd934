#include "platform/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <string>
#include <string_view>

#include "base/text.h"
#include "base/tsan.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/error.h"
#include "platform/machine.h"

namespace plait::detail {
namespace {

constexpr int max_threads = 1024;

[[noreturn]] void refuse(const char* name, std::string_view wanted) {
  throw Error(name + (" is " + quote(environment(name))) + ", but must be " + std::string(wanted));
}

template <class Number>
std::optional<Number> parse(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

int thread_count(int option, int cores) {
  if (option < 0 || option > max_threads) {
    throw Error("Engine: threads is " + std::to_string(option) + ", but must be from 0 to 1024");
  }
  if (option != 0) return option;
  if (environment("PLAIT_THREADS").empty()) return std::min(cores, max_threads);
  const int threads = parse<int>(environment("PLAIT_THREADS")).value_or(0);
  if (threads < 1 || threads > max_threads)
    refuse("PLAIT_THREADS", "a whole number from 1 to 1024");
  return threads;
}

void read_schedule(Settings& settings) {
  constexpr std::string_view shuffle = "shuffle:";
  const std::string_view text = environment("PLAIT_SCHEDULE");
  const auto seed =
      text.starts_with(shuffle) ? parse<std::uint64_t>(text.substr(shuffle.size())) : std::nullopt;
  if (seed) {
    settings.schedule = Schedule::shuffle;
    settings.seed = *seed;
  } else if (text == "serial") {
    settings.schedule = Schedule::serial;
  } else if (text == "check") {
    settings.schedule = Schedule::check;
  } else if (!text.empty() && text != "parallel") {
    refuse("PLAIT_SCHEDULE",
           "parallel, serial, check or shuffle:SEED, with a whole number for SEED");
  }
}

cpu_set_t resolve(const Binding& binding, std::size_t device, const cpu_set_t& allowed) {
  const std::string prefix = "Engine: bindings[" + std::to_string(device) + "] names ";
  cpu_set_t set{};
  const auto add = [&](int core) {
    const auto index = static_cast<std::size_t>(core);
    if (core < 0 || !CPU_ISSET(index, &allowed)) return false;
    CPU_SET(index, &set);
    return true;
  };
  for (const int core : binding.cores) {
    if (!add(core))
      throw Error(prefix + "core " + std::to_string(core) + ", which this thread may not use");
  }
  if (binding.numa_node &&
      std::ranges::count_if(cores_of_numa_node(*binding.numa_node), add) == 0) {
    throw Error(prefix + "NUMA node " + std::to_string(*binding.numa_node) +
                ", which has no core that this thread may use");
  }
  return set;
}

}  // namespace

Settings::Settings(const EngineOptions& options)
    : affinity(program_affinity()),
      cores(CPU_COUNT(&affinity)),
      blocking_threads(options.blocking_threads),
      max_pending(options.max_pending == 0 ? 65'536 : options.max_pending),
      seed(options.seed),
      pusher_helps(options.pusher_helps),
      trace_file(environment("PLAIT_TRACE")),
      on_main_thread_ready(options.on_main_thread_ready) {
  (void)std::fegetenv(&float_modes);
  cores = std::min(cores, cpu_quota("").value_or(cores));
  threads = thread_count(options.threads, cores);
  if (blocking_threads < 1) {
    throw Error("Engine: blocking_threads is " + std::to_string(blocking_threads) +
                ", but must be at least 1");
  }
  if (options.schedule) {
    schedule = *options.schedule;
  } else {
    read_schedule(*this);
  }
  checks = schedule == Schedule::check;
  if (checks) schedule = Schedule::serial;
  if (checks && !tsan::must_tell()) {
    throw Error(
        "Engine: the check schedule needs ThreadSanitizer in the program, but not in Plait; "
        "compile and link the program with -fsanitize=thread, and leave PLAIT_SANITIZE unset");
  }

  if (options.bindings.size() > Device::max_cpus) {
    throw Error("Engine: there are " + std::to_string(options.bindings.size()) +
                " bindings, but only 64 CPU devices");
  }
  for (const Binding& binding : options.bindings)
    bindings.push_back(resolve(binding, bindings.size(), affinity));

  if (const std::string_view text = environment("PLAIT_WATCHDOG"); !text.empty()) {
    const double seconds = parse<double>(text).value_or(0);
    if (!(seconds >= 0.001 && seconds <= 1e9))
      refuse("PLAIT_WATCHDOG", "a number of seconds, at least 0.001");
    watchdog = std::chrono::nanoseconds(std::llround(seconds * 1e9));
  }
  if (!trace_file.empty()) {
    trace_file = std::filesystem::absolute(trace_file);  // The program may change directory.
    if (!std::ofstream(trace_file, std::ios::app))
      refuse("PLAIT_TRACE", "a file that can be written");
  }
}

}  // namespace plait::detail
