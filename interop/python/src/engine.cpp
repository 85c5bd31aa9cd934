// Variables, waits, the engine's options and its memory.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/message.h"
#include "targets.h"

namespace plait::python {
namespace {

using detail::fail;
using namespace nb::literals;

Schedule schedule_named(std::string_view name) {
  if (name == "parallel") return Schedule::parallel;
  if (name == "serial") return Schedule::serial;
  if (name == "shuffle") return Schedule::shuffle;
  if (name == "check") return Schedule::check;
  fail<ValueError>("configure", "the schedule is 'parallel', 'serial', 'shuffle' or 'check', not '",
                   name, "'");
}

std::function<void()> as_callback(const std::optional<nb::callable>& function) {
  if (!function) return nullptr;
  return [shared = share(*function)] {
    const GilAcquire acquired;
    try {
      call(nb::handle(shared.get()));
    } catch (nb::python_error& error) {
      if (error.matches(PyExc_KeyboardInterrupt)) {
        repeat_interrupt();
      } else {
        error.discard_as_unraisable(shared.get());
      }
    }
  };
}

void configure(std::optional<int> threads, std::optional<std::int64_t> max_pending,
               int blocking_threads, std::optional<std::string_view> schedule, std::uint64_t seed,
               const std::optional<nb::callable>& on_main_thread_ready) {
  const auto positive = [](const char* name, auto value) {
    if (value && *value < 1)
      fail<ValueError>("configure", name, " is ", *value, ", but must be at least 1");
    return value.value_or(0);
  };
  const EngineOptions options{
      .threads = positive("threads", threads),
      .max_pending = static_cast<std::size_t>(positive("max_pending", max_pending)),
      .schedule = schedule ? std::optional(schedule_named(*schedule)) : std::nullopt,
      .seed = seed,
      .blocking_threads = positive("blocking_threads", std::optional(blocking_threads)),
      .on_main_thread_ready = as_callback(on_main_thread_ready)};
  if (!detail::start_default_engine(options))
    fail<Error>("configure", "the engine has started; call it once, before any array or push");
}

// A wait promises that what its operations held is gone, also when it raises.
struct DisposeAfterwards {
  DisposeAfterwards() = default;
  DisposeAfterwards(const DisposeAfterwards&) = delete;
  DisposeAfterwards& operator=(const DisposeAfterwards&) = delete;
  ~DisposeAfterwards() { dispose_pending(); }
};

bool wait(VarLike x, std::optional<double> timeout) {
  const DisposeAfterwards dispose;
  if (timeout && std::isnan(*timeout)) fail<ValueError>("wait", "the timeout is NaN");
  return x.visit([&](const auto& target) {
    if (timeout) return default_engine().wait_for(target, std::chrono::duration<double>(*timeout));
    default_engine().wait(target);
    return true;
  });
}

std::optional<bool> wait_all(std::optional<double> timeout) {
  const DisposeAfterwards dispose;
  if (timeout && std::isnan(*timeout)) fail<ValueError>("wait_all", "the timeout is NaN");
  if (timeout) return default_engine().wait_all_for(std::chrono::duration<double>(*timeout));
  default_engine().wait_all();
  return std::nullopt;
}

void bind_memory(nb::module_& module) {
  nb::class_<MemoryStats>(module, "MemoryStats", "The process's use of memory, in bytes.")
      .def_ro("live_bytes", &MemoryStats::live_bytes, "Held by arrays and scratch; not imports.")
      .def_ro("cached_bytes", &MemoryStats::cached_bytes, "Freed, and kept for reuse.")
      .def_ro("peak_bytes", &MemoryStats::peak_bytes, "The highest that live_bytes has been.")
      .def_ro("reserved_bytes", &MemoryStats::reserved_bytes,
              "For arrays yet to be written, and deferred imports.")
      .def("__repr__", [](const MemoryStats& stats) {
        return nb::str(
                   "MemoryStats(live_bytes={}, cached_bytes={}, peak_bytes={}, reserved_bytes={})")
            .format(stats.live_bytes, stats.cached_bytes, stats.peak_bytes, stats.reserved_bytes);
      });
  module.def("memory_stats", memory_stats, "The memory in use now. Never waits.");
  module.def("cuda_device_count", cuda_device_count,
             "How many CUDA devices there are: 0 without a driver.");
  module.def(
      "trim_memory",
      [] {
        const GilRelease released;
        trim_memory();
      },
      "Returns all cached memory to the system.");
}

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<Var>(module, "Var", nb::is_weak_referenceable(),
                  "A token that operations name in order to be ordered.")
      .def(
          "__init__",
          [](Var* self, std::string_view name) { new (self) Var(default_engine().var(name)); },
          "name"_a = "")
      .def_prop_ro("name", &Var::name, "The name that it was made with.")
      .def("__repr__", [](const Var& self) { return nb::str("Var({!r})").format(self.name()); });
  bind_memory(module);

  module.def("configure", configure, nb::kw_only(), "threads"_a = nb::none(),
             "max_pending"_a = nb::none(), "blocking_threads"_a = EngineOptions().blocking_threads,
             "schedule"_a = nb::none(), "seed"_a = 0, "on_main_thread_ready"_a = nb::none(),
             "Starts the engine with these options. Call it before making any array or pushing.");
  module.def("wait", wait, "x"_a, "timeout"_a = nb::none(),
             "Waits for every earlier operation that names x, and raises its failure if it has "
             "one. Returns False if timeout seconds pass first.");
  module.def(
      "wait_all", wait_all, "timeout"_a = nb::none(),
      "Waits for every earlier operation and all that they push, and raises the earliest "
      "failure that no wait has reported. With a timeout, it returns whether they have ended.");
  module.def(
      "run_main_thread", [] { return default_engine().run_main_thread(); },
      "On the main thread, runs the operations of its lane that are ready. Returns how many.");
  module.def("_threads", [] { return default_engine().threads(); });
  module.def(
      "clear_failure",
      [](VarLike x) {
        x.visit([](const auto& target) { default_engine().clear_failure(target, {}); });
      },
      "x"_a, "Heals x, in push order, keeping its contents.");
  module.def(
      "explain", [](VarLike x) { return default_engine().explain(x); }, "x"_a,
      "Says what x is waiting for, down to the running body or open completion.");
  module.def("_start_trace", [] { default_engine().start_trace(); });
  module.def("_save_trace",
             [](const std::filesystem::path& path) { default_engine().stop_trace().save(path); });
}

}  // namespace plait::python
