// What plait/_future.py and plait/_submit.py need of the engine, beside a body.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <array>
#include <optional>
#include <vector>

#include "bindings.h"
#include "interpreter.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/in_place.h"

namespace plait::python {
namespace {

// Another thread's `cancel` ends no operation, so the wait asks the future too.
bool has_ended(const Var& var, std::optional<double> seconds, nb::handle is_done) {
  return detail::wait_for_writers(var, seconds, "result", [is_done] {
    const Locked locked;
    return is_done().is(Py_True);
  });
}

// For a caller that has the exception by another way.
void take_failure(const Var& var) {
  default_engine().push({reads(var)}, [](Context& context) { context.take_failure(); },
                        {.name = "(report)", .always = true}, {});
}

// Has later writers of `x` wait for the operation that gives `result`.
void hold(const Array& x, const Var& result) {
  default_engine().push({reads(x), reads(result)}, [] {}, {.name = "(hold)", .always = true}, {});
}

void borrow(const nb::list& arrays) {
  std::vector<Access> accesses;
  for (const nb::handle x : arrays) accesses.push_back(reads(nb::cast<const Array&>(x)));
  detail::borrow(default_engine(), accesses);
}

bool may_read(const Array& x) {
  const std::array access = {reads(x)};
  return static_cast<bool>(detail::InPlace(default_engine(), access));
}

}  // namespace

void bind_futures(nb::module_& module) {
  module.def("_has_ended", has_ended, nb::arg(), nb::arg().none(), nb::arg());
  module.def("_take_failure", take_failure);
  module.def("_is_fresh", [](const Array& x) { return detail::is_fresh(x); });
  module.def("_hold", hold);
  module.def("_borrow", borrow);
  module.def("_may_read", may_read);
}

}  // namespace plait::python
