// Python functions as bodies. plait/_pusher.py puts the public calls on top.

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <source_location>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "backlog.h"
#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/memory.h"
#include "site.h"
#include "targets.h"
#include "views.h"

namespace plait::python {
namespace {

using detail::fail;
using namespace nb::literals;

// `target` is something that can be named like a variable.
bool is_future(nb::handle target) {
  return array_in(target) == nullptr && !nb::isinstance<Var>(target) &&
         !nb::isinstance<Rng>(target);
}

Access array_access(const Array& array, Mode mode) {
  if (mode == Mode::read) return reads(array);
  if (mode == Mode::write) return writes(array);
  if (mode == Mode::overwrite) return overwrites(array);
  return commutes(array);
}

// An access list, from the lists of what is read, written, overwritten, commuted on and spared.
class Accesses {
 public:
  Accesses(const char* caller, const nb::tuple& lists) {
    for (const nb::handle target : members(caller, lists[4])) spared_.insert(VarLike{{target}});
    for (const Mode mode : {Mode::read, Mode::write, Mode::overwrite, Mode::commute}) {
      for (const nb::handle target : members(caller, lists[static_cast<std::size_t>(mode)]))
        add(target, mode);
    }
    if (spared_.size() != modified_.size())
      fail<ValueError>(caller, "what if_run names must also be in writes, overwrites or commutes");
  }

  void add(nb::handle target, Mode mode) {
    const VarLike named = {{target}};
    const Var& var = named;
    // Every use of a generator needs a writer's turn.
    Access access(var, nb::isinstance<Rng>(target) && mode == Mode::read ? Mode::write : mode);
    if (const Array* array = array_in(target)) {
      access = array_access(*array, mode);
      if (array->device().is_cpu() && detail::memory_of(array->buffer()).conflicts(mode))
        shared_ = true;
    }
    if (mode != Mode::read && spared_.contains(var)) {
      modified_.insert(var);
      access = if_run(access);
    }
    list.push_back(access);
    if (mode == Mode::read && is_future(target)) add_lender(target);
  }

  // Whether the push must finish before it returns, as an operator does on memory that foreign code
  // shares. A compute body cannot wait for that, and no body can for what it has declared.
  [[nodiscard]] bool must_finish(const PushOptions& options) const {
    return shared_ && options.lane == Lane::compute && options.device.is_cpu() &&
           detail::may_wait() && !detail::InlineExecution(default_engine(), list).forbids_push();
  }

  // Has the body borrow the arrays that the futures give.
  void lend_to(nb::handle callable) const {
    if (lenders_) callable.attr("lenders") = lenders_;
  }
  [[nodiscard]] bool has_lenders() const noexcept { return lenders_.is_valid(); }
  // Call once the operation, which writes `result`, has been pushed.
  void join_borrowers(const Var& result) const {
    if (!lenders_) return;
    const nb::object borrower = nb::cast(result);
    for (const nb::handle future : lenders_) call(future.attr("_add_borrower"), borrower);
  }

  std::vector<Access> list;

 private:
  // The arrays that the future has made already are simply declared.
  void add_lender(nb::handle future) {
    if (!lenders_) lenders_ = nb::list();
    nb::borrow<nb::list>(lenders_).append(future);
    for (const nb::handle x : members("submit", nb::object(future.attr("_lent"))))
      add(x, Mode::read);
  }

  nb::tuple members(const char* caller, nb::handle targets) {
    if (array_in(targets) != nullptr || nb::isinstance<Var>(targets))
      fail<TypeError>(caller, "expected lists of variables and arrays, as in writes=[x]");
    nb::tuple all(targets);
    if (!all.empty()) kept_.push_back(all);  // An access only borrows its variable.
    return all;
  }

  std::vector<nb::tuple> kept_;
  nb::object lenders_;
  std::unordered_set<Var> spared_, modified_;
  bool shared_ = false;  // Whether an access conflicts with foreign code's use of an array.
};

Lane lane_named(std::string_view name, const char* caller) {
  if (name == "compute") return Lane::compute;
  if (name == "copy") return Lane::copy;
  if (name == "blocking") return Lane::blocking;
  if (name == "main_thread") return Lane::main_thread;
  fail<ValueError>(caller, "the lane is 'compute', 'copy', 'blocking' or 'main_thread', not '",
                   name, "'");
}

// A scope whose destructor does not wait. Python's bodies keep what they refer to, and the garbage
// collector may drop a scope anywhere. So only a `with` block joins it.
struct DetachedScope : Scope {
  explicit DetachedScope(std::size_t limit) : Scope(default_engine(), {.limit = limit}) {}
  DetachedScope(const DetachedScope&) = delete;
  DetachedScope& operator=(const DetachedScope&) = delete;
  ~DetachedScope() { detail::detach(*this); }
};

detail::Pusher& pusher_for(DetachedScope* scope) {
  if (scope != nullptr) return *scope;
  return default_engine();
}

// Python's `Context`, which may outlive the real one.
struct BodyContext {
  const Context* context;

  [[nodiscard]] const Context& get() const {
    if (context == nullptr) fail<Error>("context", "it ended when its body returned");
    return *context;
  }

  [[nodiscard]] bool only_reads(const Array& x, const char* caller) const {
    const std::optional<Mode> mode = detail::declared_mode(get(), x);
    if (!mode)
      fail<Error>(caller,
                  "the operation did not declare this array, or every tile that it touches; add it "
                  "to its lists or, if the body made it, copy it with numpy()");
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
  // These refuse an array on a device, and bfloat16.
  (void)detail::first_element(x);
  (void)numpy_dtype(x.dtype());
  return layout_view(detail::with_read_only(x, read_only));
}

// The name and the line of an operation, for the note on its exception.
struct Origin {
  std::string name;
  std::source_location site;

  // A `plait._failure.Failure`.
  [[nodiscard]] nb::object failure(nb::handle exception) const {
    return nb::module_::import_("plait._failure")
        .attr("Failure")(exception, name, nb::bytes(site.file_name()), site.line());
  }
  [[nodiscard]] nb::object failure(const nb::python_error& error) const {
    if (error.matches(PyExc_KeyboardInterrupt)) repeat_interrupt();
    return failure(error.value());
  }
};

// The exception that the engine keeps for a `plait._failure.Failure`.
std::exception_ptr as_cause(nb::handle failure) {
  if (failure.attr("holds_arrays").is(Py_True)) end_thread_state_after_body();
  if (failure.attr("is_cancellation").is(Py_True)) return std::make_exception_ptr(Cancelled());
  return std::make_exception_ptr(
      Raised(nb::cast<std::string>(failure.attr("message")), share(failure.attr("take"))));
}

// Python's `Completion`.
struct Done {
  Completion completion;
  Origin origin;
};

// Calls the Python object, and lets go of it while this thread still has the GIL.
void run(QueuedBody& queued, std::source_location site, Context& context,
         std::optional<Completion> completion) {
  queued.handover.await();
  const GilAcquire acquired;
  const nb::object callable = queued.take();
  const Origin origin = {std::string(context.name()), site};
  const nb::object handle = nb::cast(BodyContext{&context});
  const nb::object done = completion ? nb::cast(Done{std::move(*completion), origin}) : nb::none();
  const nb::object result =
      nb::steal(PyObject_CallFunctionObjArgs(callable.ptr(), handle.ptr(), done.ptr(), nullptr));
  nb::inst_ptr<BodyContext>(handle)->context = nullptr;
  if (result.is_valid()) return;
  const std::exception_ptr cause = as_cause(origin.failure(nb::python_error()));
  std::rethrow_exception(cause);
}

// Waits for the writer of `var`, and leaves its failure for a later wait to raise.
void finish_writer_of(const Var& var, const char* caller) {
  (void)detail::wait_for_writers(var, {}, caller, [] { return false; });
}

void push(nb::object callable, bool asynchronous, const nb::tuple& lists, std::string_view name,
          DeviceLike device, int priority, std::string_view lane, DetachedScope* scope) {
  require_interpreter("push");
  dispose_pending();
  Accesses accesses("push", lists);
  accesses.lend_to(callable);
  apply_backpressure();
  const PushOptions options = {
      .name = name, .device = device, .priority = priority, .lane = lane_named(lane, "push")};
  const std::source_location site = caller_site();
  const bool finishes = !asynchronous && accesses.must_finish(options);
  const Var ended = finishes || accesses.has_lenders() ? default_engine().var() : Var();
  if (ended) accesses.list.push_back(if_run(overwrites(ended)));
  if (asynchronous) {
    auto body = [queued = QueuedBody(std::move(callable)), site](Context& context,
                                                                 Completion done) mutable {
      run(queued, site, context, std::move(done));
    };
    pusher_for(scope).push_async(accesses.list, std::move(body), options, site);
  } else {
    auto body = [queued = QueuedBody(std::move(callable)), site](Context& context) mutable {
      run(queued, site, context, {});
    };
    pusher_for(scope).push(accesses.list, std::move(body), options, site);
  }
  accesses.join_borrowers(ended);
  if (finishes) finish_writer_of(ended, "push");
}

// A submitted operation always runs, so that its future hears of an input's failure.
void run_call(QueuedBody& queued, std::source_location site, Context& context) {
  queued.handover.await();
  const GilAcquire acquired;
  const nb::object callable = queued.take();
  if (context.stop_requested()) call(callable.attr("future").attr("cancel"));
  if (const std::exception_ptr failure = context.failure()) {
    call(callable.attr("skip"), exception_for(failure));
    detail::count_as_skipped(context);
    std::rethrow_exception(failure);
  }
  const nb::object ran = nb::steal(PyObject_CallNoArgs(callable.ptr()));
  if (ran.ptr() == Py_True) return;
  if (ran.is_valid()) {
    detail::count_as_skipped(context);
    throw Cancelled();
  }
  const nb::python_error error;
  const nb::object failure = Origin{std::string(context.name()), site}.failure(error);
  call(callable.attr("fail"), error.value(), failure);
  std::rethrow_exception(as_cause(failure));
}

void submit(nb::object callable, const Var& result, const nb::list& inputs, const nb::tuple& lists,
            int priority, std::string_view lane, DetachedScope* scope) {
  require_interpreter("submit");
  dispose_pending();
  Accesses accesses("submit", lists);
  for (const nb::handle input : inputs) accesses.add(input, Mode::read);
  accesses.lend_to(callable);
  accesses.list.push_back(overwrites(result));
  if (scope != nullptr) detail::require_healthy(*scope);
  apply_backpressure();
  const PushOptions options = {.name = result.name(),
                               .priority = priority,
                               .lane = lane_named(lane, "submit"),
                               .always = true};
  const std::source_location site = caller_site();
  auto body = [queued = QueuedBody(std::move(callable)), site](Context& context) mutable {
    run_call(queued, site, context);
  };
  pusher_for(scope).push(accesses.list, std::move(body), options, site);
  accesses.join_borrowers(result);
  if (accesses.must_finish(options)) finish_writer_of(result, "submit");
}

}  // namespace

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
      .def_prop_ro(
          "stop_requested", [](const BodyContext& self) { return self.get().stop_requested(); },
          "Whether the operation's scope has been cancelled.")
      .def_prop_ro(
          "worker", [](const BodyContext& self) { return self.get().worker(); },
          "In a compute body, a small index that no other running body has, on any device.")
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
          "__call__", [](Done& self) { Completion(std::move(self.completion))(); }, nb::lock_self(),
          "Reports success.")
      .def(
          "fail",
          [](Done& self, nb::handle error) {
            if (!PyExceptionInstance_Check(error.ptr())) {
              fail<TypeError>("fail", "expected an exception, not ", nb::inst_name(error).c_str());
            }
            const std::exception_ptr cause = as_cause(self.origin.failure(error));
            Completion(std::move(self.completion)).fail(cause);
          },
          "error"_a, nb::lock_self(), nb::sig("def fail(self, error: BaseException) -> None"),
          "Reports failure, with the exception for waits to raise.");

  nb::class_<DetachedScope>(module, "_Scope")
      .def(nb::init<std::size_t>())
      .def("cancel", [](DetachedScope& self) { self.cancel(); })
      .def("join",
           [](DetachedScope& self) {
             detail::join(self);
             dispose_pending();
           })
      .def("wait", [](DetachedScope& self) { self.wait(); });

  module.def("_submit", submit, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(),
             nb::sig("def _submit(callable: object, result: Var, inputs: object, lists: object, "
                     "priority: int, lane: str, scope: _Scope | None, /) -> None"));
  module.def("_push", push, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none(),
             nb::sig("def _push(callable: object, asynchronous: bool, lists: object, name: str, "
                     "device: str, priority: int, lane: str, scope: _Scope | None, /) -> None"));
}

}  // namespace plait::python
