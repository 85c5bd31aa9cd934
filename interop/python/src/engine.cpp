// Variables, Python bodies and waits. plait/_engine.py puts the public `push` on top.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backlog.h"
#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/in_place.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/memory.h"

namespace plait::python {
namespace {

using detail::fail;
using namespace nb::literals;

struct VarLike : Argument {
  static constexpr auto name = nb::detail::const_name("Var | Array");

  operator const Var&() const {
    if (const Array* array = array_in(object)) return *array;
    if (nb::isinstance<Var>(object)) return nb::cast<const Var&>(object);
    fail<TypeError>("variable", "expected a Var or an Array, not ", nb::inst_name(object).c_str());
  }
};

Access access_to(nb::handle target, Mode mode) {
  const Array* array = array_in(target);
  if (array == nullptr || mode == Mode::read)
    return {static_cast<const Var&>(VarLike{{target}}), mode};
  if (mode == Mode::overwrite) return overwrites(*array);
  return mode == Mode::write ? writes(*array) : commutes(*array);
}

Lane lane_named(std::string_view name) {
  if (name == "compute") return Lane::compute;
  if (name == "copy") return Lane::copy;
  if (name == "blocking") return Lane::blocking;
  fail<ValueError>("push", "the lane is 'compute', 'copy' or 'blocking', not '", name, "'");
}

Schedule schedule_named(std::string_view name) {
  if (name == "parallel") return Schedule::parallel;
  if (name == "serial") return Schedule::serial;
  if (name == "shuffle") return Schedule::shuffle;
  fail<ValueError>("configure", "the schedule is 'parallel', 'serial' or 'shuffle', not '", name,
                   "'");
}

void configure(std::optional<int> threads, std::optional<std::int64_t> max_pending,
               int blocking_threads, std::optional<std::string_view> schedule, std::uint64_t seed) {
  const auto count = [](const char* name, auto value) {
    if (value && *value < 1)
      fail<ValueError>("configure", name, " is ", *value, ", but must be at least 1");
    return value.value_or(0);
  };
  const EngineOptions options{
      .threads = count("threads", threads),
      .max_pending = static_cast<std::size_t>(count("max_pending", max_pending)),
      .schedule = schedule ? std::optional(schedule_named(*schedule)) : std::nullopt,
      .seed = seed,
      .blocking_threads = count("blocking_threads", std::optional(blocking_threads))};
  if (!detail::start_default_engine(options))
    fail<Error>("configure", "the engine has started; call it once, before any array or push");
}

// Python's `Context`, which may outlive the real one.
struct BodyContext {
  const Context* context;

  [[nodiscard]] const Context& get() const {
    if (context == nullptr) fail<Error>("context", "it ended when its body returned");
    return *context;
  }

  [[nodiscard]] bool only_reads(const Array& x, const char* caller) const {
    const std::optional<Mode> mode = detail::declared(get(), x);
    if (!mode) fail<Error>(caller, "the operation did not declare this array; add it to its lists");
    return mode == Mode::read;
  }
};

std::uintptr_t address(const BodyContext& self, const Array& x) {
  (void)self.only_reads(x, "address");
  return reinterpret_cast<std::uintptr_t>(detail::memory_of(x.buffer()).data(&self.get()) +
                                          x.offset() * item_size(x.dtype()));
}

// The view keeps the array alive, so one that is kept too long is a race but never dangles.
nb::object view(const BodyContext& self, const Array& x) {
  const bool read_only = self.only_reads(x, "view") || x.read_only();
  Shape byte_strides = x.strides();
  for (std::int64_t& stride : byte_strides) stride *= item_size(x.dtype());
  nb::dict layout;
  layout["version"] = 3;
  layout["typestr"] = numpy_dtype(x.dtype()).attr("str");
  layout["shape"] = tuple_of(x.shape());
  layout["strides"] = tuple_of(byte_strides);
  layout["data"] =
      nb::make_tuple(reinterpret_cast<std::uintptr_t>(detail::first_element(x)), read_only);
  const nb::object holder = nb::module_::import_("types").attr("SimpleNamespace");
  return numpy().attr("asarray")(holder("__array_interface__"_a = layout, "array"_a = Array(x)));
}

// `origin` says which operation it is.
Raised raised_in(nb::handle origin, nb::handle exception) {
  const nb::object failure =
      nb::module_::import_("plait._failure").attr("Failure")(exception, origin);
  return {nb::cast<std::string>(failure.attr("message")), share(failure.attr("take"))};
}

// Python's `Completion`.
struct Done {
  Completion completion;
  nb::object origin;
};

// Calls the task, and lets go of it while this thread still has the GIL.
void run(QueuedTask& queued, Context& context, std::optional<Completion> completion) {
  const Locked locked;
  const nb::object task = queued.take();
  const nb::object handle = nb::cast(BodyContext{&context});
  const nb::object done =
      completion ? nb::cast(Done{std::move(*completion), task.attr("origin")}) : nb::none();
  const nb::object result =
      nb::steal(PyObject_CallFunctionObjArgs(task.ptr(), handle.ptr(), done.ptr(), nullptr));
  nb::inst_ptr<BodyContext>(handle)->context = nullptr;
  if (result.is_valid()) return;

  const nb::python_error error;
  if (error.matches(PyExc_KeyboardInterrupt)) repeat_interrupt();
  throw raised_in(task.attr("origin"), error.value());
}

void push(nb::object task, bool asynchronous, const nb::tuple& lists, std::string_view name,
          DeviceLike device, int priority, std::string_view lane) {
  require_interpreter("push");
  dispose_pending();
  std::vector<Access> accesses;
  for (const Mode mode : {Mode::read, Mode::write, Mode::overwrite, Mode::commute}) {
    for (const nb::handle target : nb::cast<nb::tuple>(lists[static_cast<std::size_t>(mode)])) {
      accesses.push_back(access_to(target, mode));
    }
  }
  await_room();
  const PushOptions options = {
      .name = name, .device = device, .priority = priority, .lane = lane_named(lane)};
  if (asynchronous) {
    auto body = [queued = QueuedTask(std::move(task))](Context& context, Completion done) mutable {
      run(queued, context, std::move(done));
    };
    default_engine().push_async(accesses, std::move(body), options, {});
  } else {
    auto body = [queued = QueuedTask(std::move(task))](Context& context) mutable {
      run(queued, context, {});
    };
    default_engine().push(accesses, std::move(body), options, {});
  }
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
  if (timeout) return default_engine().wait_for(x, std::chrono::duration<double>(*timeout));
  default_engine().wait(x);
  return true;
}

void wait_all() {
  const DisposeAfterwards dispose;
  default_engine().wait_all();
}

void bind_bodies(nb::module_& module) {
  nb::class_<BodyContext>(module, "Context",
                          "What a body knows of its operation, until it returns.")
      .def_prop_ro(
          "name", [](const BodyContext& self) { return self.get().name(); },
          "The name that the operation was pushed with.")
      .def_prop_ro(
          "stream",
          [](const BodyContext& self) {
            return reinterpret_cast<std::uintptr_t>(self.get().stream());
          },
          "On a CUDA device, the address of the stream that the body queues its work on.")
      .def(
          "address", address, "x"_a,
          "The address of the first element of an array that the operation declared, for a kernel.")
      .def("view", view, "x"_a, nb::sig("def view(self, x: Array) -> NDArray[typing.Any]"),
           "A NumPy view of an array that the operation declared, to use until the operation ends. "
           "It is read-only if the operation only reads the array.");

  nb::class_<Done>(module, "Completion",
                   "Ends an async operation, from any thread. Only its first use counts, and "
                   "dropping it unused fails the operation.")
      .def(
          "__call__", [](Done& self) { Completion(std::move(self.completion))(); },
          "Reports success.")
      .def(
          "fail",
          [](Done& self, nb::handle error) {
            if (!PyExceptionInstance_Check(error.ptr())) {
              fail<TypeError>("fail", "expected an exception, not ", nb::inst_name(error).c_str());
            }
            const auto cause = std::make_exception_ptr(raised_in(self.origin, error));
            Completion(std::move(self.completion)).fail(cause);
          },
          "error"_a, nb::sig("def fail(self, error: BaseException) -> None"),
          "Reports failure, with the exception for waits to raise.");

  module.def("_push", push,
             nb::sig("def _push(task: object, asynchronous: bool, lists: object, name: str, "
                     "device: str, priority: int, lane: str, /) -> None"));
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
        const Unlocked unlocked;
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
  bind_bodies(module);
  bind_memory(module);

  module.def("configure", configure, nb::kw_only(), "threads"_a = nb::none(),
             "max_pending"_a = nb::none(), "blocking_threads"_a = EngineOptions().blocking_threads,
             "schedule"_a = nb::none(), "seed"_a = 0,
             "Starts the engine with these options. Call it before making any array or pushing.");
  module.def("wait", wait, "x"_a, "timeout"_a = nb::none(),
             "Waits for every earlier operation that names x, and raises its failure if it has "
             "one. Returns False if timeout seconds pass first.");
  module.def("wait_all", wait_all,
             "Waits for every earlier operation and all that they push, and raises the earliest "
             "failure that no wait has reported.");
  module.def(
      "clear_failure", [](VarLike x) { default_engine().clear_failure(x, {}); }, "x"_a,
      "Heals x, in push order, keeping its contents.");
  module.def(
      "explain", [](VarLike x) { return default_engine().explain(x); }, "x"_a,
      "Says what x is waiting for, down to the running body or open completion.");
  module.def("_start_trace", [] { default_engine().start_trace(); });
  module.def("_save_trace",
             [](const std::filesystem::path& path) { default_engine().stop_trace().save(path); });
}

}  // namespace plait::python
