#include "elementwise.h"

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <utility>
#include <vector>

#include "conversions.h"
#include "fallback.h"
#include "memory_order.h"
#include "numbers.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::Elementwise;
using detail::Kind;
using Inputs = std::span<const ArrayOrScalar>;

constexpr std::size_t most_inputs = 3;

DType dtype_in(const ArrayOrScalar& input) {
  return input.array() != nullptr ? input.array()->dtype() : input.scalar().dtype();
}

Kind kind_in(const ArrayOrScalar& input) { return detail::info(dtype_in(input)).kind; }

// For the others, NumPy has its own rules about infinite parts, and is no slower.
bool is_plain_for_complex(Elementwise id, Inputs inputs) {
  using enum Elementwise;
  if (id == pow && inputs[1].array() == nullptr) {
    std::complex<double> exponent;
    detail::store(inputs[1].scalar(), &exponent, DType::complex128, "pow");
    return exponent == 2.0 || exponent == 3.0;
  }
  constexpr std::array plain = {add,      subtract, multiply, divide, square,
                                negative, positive, conj,     equal,  not_equal,
                                where,    real,     imag,     abs,    exp};
  return std::ranges::count(plain, id) != 0;
}

// Whether NumPy would give another value or dtype, or raise at the call where we would not.
bool numpy_differs(Elementwise id, Inputs inputs) {
  Kind highest = Kind::boolean;
  for (const ArrayOrScalar& input : inputs) highest = std::max(highest, kind_in(input));
  if (highest == Kind::complex && !is_plain_for_complex(id, inputs)) return true;
  const auto is_huge = [](const ArrayOrScalar& input) {
    return input.array() == nullptr && input.scalar().dtype() == DType::uint64;
  };
  if (std::ranges::any_of(inputs, is_huge)) return true;
  const auto differ = [&](std::size_t a, std::size_t b) {
    return inputs[a].array() != nullptr && inputs[b].array() != nullptr &&
           dtype_in(inputs[a]) != dtype_in(inputs[b]);
  };
  if (id == Elementwise::clip) return differ(0, 1) || differ(0, 2) || differ(1, 2);
  if (highest >= Kind::real) return false;
  switch (id) {
    case Elementwise::reciprocal:
    case Elementwise::round:
      return true;
    case Elementwise::conj:
    case Elementwise::positive:
      return highest == Kind::boolean;
    case Elementwise::pow:  // A negative power of an integer is an error.
      if (kind_in(inputs[0]) == Kind::boolean) return true;
      return inputs[1].array() != nullptr ? kind_in(inputs[1]) == Kind::signed_integer
                                          : !detail::fits(inputs[1].scalar(), DType::uint64);
    default:  // NumPy finds a floating-point dtype for each input, and only then promotes them.
      return inputs.size() == 2 &&
             detail::elementwise_table.at(static_cast<std::size_t>(id)).rule == detail::Rule::real;
  }
}

bool has_matrices(const Array& x) {
  return x.rank() >= 2 && x.shape()[x.rank() - 2] > 1 && x.shape().back() > 1 && x.contiguous();
}

// NumPy lays a result out as its inputs are, which decides whether a later `reshape` is a view.
[[gnu::noinline]] Array map_in_order(Elementwise id, Inputs inputs) {
  const std::vector<int> order = iteration_order(inputs);
  if (order.empty()) return detail::map(id, inputs);
  Shape shape;
  for (const ArrayOrScalar& input : inputs) {
    if (input.array() == nullptr) continue;
    const std::optional<Shape> joint = detail::joint_shape(shape, input.array()->shape());
    if (!joint) return detail::map(id, inputs);  // It has the error.
    shape = *joint;
  }
  std::array<Array, most_inputs> views;
  std::vector permuted(inputs.begin(), inputs.end());
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k].array() == nullptr) continue;
    views.at(k) = permute_dims(broadcast_to(*inputs[k].array(), shape), order);
    permuted[k] = views.at(k);
  }
  return unpermuted(detail::map(id, permuted), order);
}

// The array that decides where the call runs, and whether its dtype takes part in promotion.
struct Leader {
  const Array* array = nullptr;  // Null if there is none, or an object is NumPy's job.
  bool promotes = false;
};

// The first `untyped` objects take no part in promotion, and `out` none unless it is an input.
Leader leader_of(std::span<PyObject* const> objects, std::size_t untyped, PyObject* out,
                 std::forward_list<Array>& copies) {
  Leader leader;
  for (std::size_t k = 0; k < objects.size(); ++k) {
    const Array* const x = array_in(objects[k]);
    if (x == nullptr && !is_plain_operand(objects[k])) return {};
    if (x != nullptr && (leader.array == nullptr || leader.array->rank() == 0))
      leader = {x, k >= untyped};
  }
  if (out != nullptr)
    return {array_in(out), std::ranges::count(objects.subspan(untyped), out) != 0};
  if (leader.array != nullptr) return leader;
  const auto tensor = std::ranges::find_if(objects, is_tensor);
  return {tensor == objects.end() ? nullptr : &copies.emplace_front(copy_of(*tensor))};
}

// With a known number of objects, the compiler unrolls all the loops over them.
template <std::size_t count>
[[gnu::flatten]] nb::object map_objects(Elementwise id, std::span<PyObject* const, count> objects,
                                        PyObject* out) {
  std::forward_list<Array> copies;
  const auto [leader, promotes] = leader_of(objects, id == Elementwise::where ? 1 : 0, out, copies);
  if (leader == nullptr) return {};
  const Array* const beside = promotes ? leader : nullptr;
  const auto operand = [&](std::size_t k) -> ArrayOrScalar {
    return k < count ? operand_from(objects[k], copies, beside) : false;
  };
  const std::array<ArrayOrScalar, most_inputs> values = {operand(0), operand(1), operand(2)};
  const Inputs inputs = std::span(values).first(count);
  if ((numpy_differs(id, inputs) || errors_are_watched()) && !beyond_numpy(objects)) return {};
  if (out != nullptr) {
    detail::map(id, inputs, *leader);
    return nb::borrow(out);
  }
  const auto is_plain = [](const ArrayOrScalar& input) {
    return input.array() == nullptr || input.array()->contiguous() || input.array()->rank() == 1;
  };
  Array result =
      std::ranges::all_of(inputs, is_plain) ? detail::map(id, inputs) : map_in_order(id, inputs);
  const auto is_standard = [](const ArrayOrScalar& input) {
    return input.array() != nullptr && is_standard_result(*input.array());
  };
  if (result.rank() == 0 && std::ranges::any_of(inputs, is_standard))
    return wrap_standard_result(std::move(result));
  return id == Elementwise::where ? wrap(std::move(result)) : wrap_result(std::move(result));
}

}  // namespace

nb::object try_map(Elementwise id, std::span<PyObject* const> inputs, PyObject* out) {
  const auto attempt = [&] {
    if (inputs.size() == 1) return map_objects(id, inputs.first<1>(), out);
    if (inputs.size() == 2) return map_objects(id, inputs.first<2>(), out);
    return map_objects(id, inputs.first<most_inputs>(), out);
  };
  return unless_refused(attempt, [&] { return beyond_numpy(inputs); });
}

nb::object try_matmul(nb::handle a, nb::handle b) {
  const std::array objects = {a.ptr(), b.ptr()};
  const auto attempt = [&]() -> nb::object {
    std::forward_list<Array> copies;
    const Array* const x = array_in(a);
    const Array* const y = array_in(b);
    if ((x == nullptr || y == nullptr) && leader_of(objects, 0, nullptr, copies).array == nullptr)
      return {};
    const Array& left = x != nullptr ? *x : copies.emplace_front(copy_of(a));
    const Array& right = y != nullptr ? *y : copies.emplace_front(copy_of(b));
    const bool complex = kind_letter(left.dtype()) == 'c' || kind_letter(right.dtype()) == 'c';
    const bool no_axes = left.rank() == 0 || right.rank() == 0;
    // NumPy gives infinite parts other values where it does not use BLAS's product of matrices.
    const bool differs = (complex && !(has_matrices(left) && has_matrices(right))) ||
                         !has_row_major_batch(left) || !has_row_major_batch(right);
    if ((differs || no_axes || errors_are_watched()) && !beyond_numpy(objects)) return {};
    return wrap_result(matmul(left, right));
  };
  return unless_refused(attempt, [&] { return beyond_numpy(objects); });
}

Array cast_as_numpy(const Array& x, DType dtype) {
  if (!numpy_can_view(x) || dtype == DType::bfloat16 || x.dtype() == dtype) return astype(x, dtype);
  if (errors_are_watched()) detail::fail<TypeError>("astype", "only NumPy heeds errstate");
  if (!is_integral(dtype) || detail::info(x.dtype()).kind != Kind::real) return astype(x, dtype);
  if (std::optional<Array> whole = detail::truncated_as_hardware(x, dtype))
    return std::move(*whole);
  detail::fail<TypeError>("astype", "only NumPy knows what it makes of ", x.dtype(), " as ", dtype);
}

}  // namespace plait::python
