// The class `Rng`.

#include <nanobind/nanobind.h>

#include <cstdint>

#include "bindings.h"
#include "conversions.h"
#include "plait/ops/detail/rng_state.h"

namespace plait::python {
namespace {

using namespace nb::literals;

nb::object reduce_rng(nb::pointer_and_handle<Rng> self, nb::handle protocol) {
  const nb::handle type = self.h.type();
  const nb::object base = nb::builtins()["object"];
  // A subclass that restores itself does so from an instance that has not been initialised.
  if (nb::hasattr(type, "__setstate__") || !type.attr("__reduce__").is(base.attr("__reduce__"))) {
    return call(base.attr("__reduce_ex__"), self.h, protocol);
  }
  const auto [seed, next_block] = detail::RngState::of(*self.p);
  const nb::handle subclass = type.is(nb::type<Rng>()) ? nb::handle(Py_None) : type;
  const nb::object state = nb::hasattr(type, "__getstate__")
                               ? call(self.h.attr("__getstate__"))
                               : nb::getattr(self.h, "__dict__", nb::none());
  return nb::make_tuple(nb::module_::import_("plait").attr("_unpickle_rng"),
                        nb::make_tuple(seed, next_block, subclass), state);
}

}  // namespace

void bind_random(nb::module_& module) {
  const auto dtype = "dtype"_a = nb::none();
  nb::class_<Rng>(module, "Rng",
                  "Random numbers that depend on the seed and the order of calls alone. A copy or "
                  "a pickle repeats what the original will draw.")
      .def(nb::init<std::uint64_t>(), "seed"_a)
      .def("seed", &Rng::seed, "seed"_a, nb::lock_self(),
           "Starts again. Queued draws are not affected.")
      .def("__reduce_ex__", reduce_rng, nb::lock_self(),
           nb::sig("def __reduce_ex__(self, protocol: typing.SupportsIndex, /) -> typing.Any"))
      .def("_restore",
           [](Rng& rng, std::uint64_t seed, std::uint64_t next_block) {
             detail::RngState{seed, next_block}.restore(rng);
           })
      .def(
          "uniform",
          [](Rng& rng, ShapeLike shape, double low, double high, DTypeLike type,
             DeviceLike device) {
            return rng.uniform(shape, {low, high, type.value_or(DType::float32), device});
          },
          nb::lock_self(), "shape"_a, nb::kw_only(), "low"_a = 0.0, "high"_a = 1.0, dtype,
          "device"_a = nb::none(), "Values in [low, high), by default float32.")
      .def(
          "normal",
          [](Rng& rng, ShapeLike shape, double mean, double stddev, DTypeLike type) {
            return rng.normal(shape, {mean, stddev, type.value_or(DType::float32)});
          },
          nb::lock_self(), "shape"_a, nb::kw_only(), "mean"_a = 0.0, "stddev"_a = 1.0, dtype,
          "Normally distributed values, by default float32.")
      .def(
          "integers",
          [](Rng& rng, ShapeLike shape, std::int64_t low, std::int64_t high, DTypeLike type) {
            return rng.integers(shape, low, high, type.value_or(DType::int64));
          },
          nb::lock_self(), "shape"_a, nb::kw_only(), "low"_a, "high"_a, dtype,
          "Integers in [low, high), by default int64.");
}

}  // namespace plait::python
