// What plait/_future.py and plait/_submit.py need of the engine, beside a body.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <unordered_set>
#include <utility>
#include <vector>

#include "bindings.h"
#include "interpreter.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/inline_execution.h"

namespace plait::python {
namespace {

// Another thread's `cancel` ends no operation, so the wait asks the future too.
bool has_ended(const Var& var, std::optional<double> seconds, nb::handle is_done) {
  return detail::wait_for_writers(var, seconds, "result", [is_done] {
    const GilAcquire acquired;
    return is_done().is(Py_True);
  });
}

// Counts the failure of `var` as reported, for a caller that got the exception from its future.
void take_failure(const Var& var) {
  default_engine().push({reads(var)}, [](Context& context) { context.take_failure(); },
                        {.name = "(report)", .always = true}, {});
}

std::vector<Access> reads_of(nb::handle arrays) {
  std::vector<Access> accesses;
  for (const nb::handle x : arrays) accesses.push_back(reads(nb::cast<const Array&>(x)));
  return accesses;
}

// Has later writers of the arrays wait for the operation that gives `result`.
void hold(nb::handle arrays, const Var& result) {
  std::vector<Access> accesses = reads_of(arrays);
  accesses.push_back(reads(result));
  default_engine().push(accesses, [] {}, {.name = "(hold)", .always = true}, {});
}

void borrow(const nb::list& lenders) {
  std::vector<Access> accesses;
  for (const nb::handle future : lenders)
    std::ranges::copy(reads_of(nb::object(future.attr("_lent"))), std::back_inserter(accesses));
  if (!accesses.empty()) detail::borrow(default_engine(), accesses);
}

// The instances of `types` among `root` and the values of its nested lists, tuples and dicts.
// It is native since `submit` may be given a list of a million numbers.
nb::list instances_in(nb::handle root, const nb::tuple& types) {
  nb::list found;
  std::vector<nb::object> containers;
  std::unordered_set<PyObject*> seen;
  const auto visit = [&](PyObject* value) {
    if (PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyUnicode_CheckExact(value))
      return;
    if (PyList_Check(value) || PyTuple_Check(value) || PyDict_Check(value)) {
      // Only a container with several owners can be met again.
      if (Py_REFCNT(value) == 1 || seen.insert(value).second)
        containers.push_back(nb::borrow(value));
      return;
    }
    for (const nb::handle type : types) {
      if (PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject*>(type.ptr()))) {
        found.append(nb::handle(value));
        return;
      }
    }
  };
  visit(root.ptr());
  while (!containers.empty()) {
    const nb::object next = std::move(containers.back());
    containers.pop_back();
    const nb::ft_object_guard guard(next);
    if (PyDict_Check(next.ptr())) {
      PyObject* value = nullptr;
      for (Py_ssize_t at = 0; PyDict_Next(next.ptr(), &at, nullptr, &value) != 0;) visit(value);
    } else {
      for (Py_ssize_t i = 0; i < Py_SIZE(next.ptr()); ++i)
        visit(PySequence_Fast_GET_ITEM(next.ptr(), i));
    }
  }
  return found;
}

bool may_read(const Array& x) {
  const std::array access = {reads(x)};
  return static_cast<bool>(detail::InlineExecution(default_engine(), access));
}

}  // namespace

void bind_futures(nb::module_& module) {
  module.def("_has_ended", has_ended, nb::arg(), nb::arg().none(), nb::arg());
  module.def("_take_failure", take_failure);
  module.def("_is_fresh", [](const Array& x) { return detail::is_fresh(x); });
  module.def("_hold", hold);
  module.def("_borrow", borrow);
  module.def("_instances_in", instances_in, nb::arg().none(), nb::arg());
  module.def("_run_callback", [](nb::handle callback, nb::handle future) {
    detail::run_callback(default_engine(), [&] { call(callback, future); });
  });
  module.def("_may_read", may_read);
}

}  // namespace plait::python
