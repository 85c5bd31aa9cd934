// The class `Tiles`.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>
#include <numeric>

#include "bindings.h"
#include "conversions.h"

namespace plait::python {

void bind_tiles(nb::module_& module) {
  using namespace nb::literals;
  using Handle = nb::pointer_and_handle<Tiles>;
  const auto count = [](const Tiles& self) {
    return std::reduce(self.grid().begin(), self.grid().end(), std::int64_t{1}, std::multiplies());
  };
  using Views = nb::typed<nb::iterator, Array>;
  const auto all = [](Handle self) {
    nb::list views;
    for (const nb::handle indices : numpy().attr("ndindex")(self.h.attr("grid")))
      views.append((*self.p)(ShapeLike{{indices}}));
    return views;
  };
  nb::class_<Tiles>(module, "Tiles", nb::is_final(),
                    "An array's tiling. Until it is closed or dropped, a view of the array depends "
                    "on just the tiles that it touches.")
      .def_prop_ro(
          "grid",
          [](const Tiles& self) {
            return nb::borrow<nb::typed<nb::tuple, int, nb::ellipsis>>(tuple_of(self.grid()));
          },
          "The number of tiles on each axis.")
      .def(
          "__getitem__", [](const Tiles& self, ShapeLike indices) { return self(indices); },
          "indices"_a)
      .def(
          "__setitem__",
          [](Handle self, nb::handle indices, nb::handle value) {
            self.h[indices][nb::ellipsis()] = value;
          },
          "indices"_a, "value"_a)
      .def("__len__", count)
      .def("__iter__", [all](Handle self) { return nb::borrow<Views>(nb::iter(all(self))); })
      .def("__reversed__",
           [all](Handle self) { return nb::borrow<Views>(all(self).attr("__reversed__")()); })
      .def(
          "__repr__",
          [](const Tiles& self) { return nb::str("Tiles(grid={})").format(tuple_of(self.grid())); })
      .def("close", &Tiles::close, nb::lock_self(),
           "Ends the tiling, unless another handle has it too. It still gives views.")
      .def("__enter__",
           [](Handle self) { return nb::borrow<nb::typed<nb::object, Tiles>>(self.h); })
      .def("__exit__", [](Tiles& self, const nb::args&) { self.close(); }, nb::lock_self());
  module.def(
      "tiles", [](const Array& x, ShapeLike shape) { return tiles(x, shape); }, "x"_a,
      "tile_shape"_a,
      "Divides x into tiles of this shape, without copying or waiting. Use it in a with "
      "statement.");
}

}  // namespace plait::python
