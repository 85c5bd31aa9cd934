#include "plait/ops/elementwise.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/cost.h"
#include "cpu/elementwise_loops.h"
#include "cuda/operators.h"
#include "fusion/fuse.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "portable/dtypes.h"

namespace plait::detail {
namespace {

using Inputs = std::span<const ArrayOrScalar>;

constexpr std::size_t max_inputs = 3;

// Whether a power takes about one instruction.
bool is_simple_exponent(Scalar exponent) {
  if (is_complex(exponent.dtype())) return false;
  double value = 0;
  store(exponent, &value, DType::float64, "pow");
  return value == 2 || value == 3 || value == 0.5 || value == -1;
}

double cost_of(const ElementwiseInfo& op, DType dtype, Inputs inputs) {
  const bool by_constant = op.arity == 2 && inputs[1].array() == nullptr;
  const bool divides = op.rule == Rule::number && op.arity == 2 && op.id != Elementwise::pow;
  if (divides) return by_constant && is_integer(dtype) ? 0.5 : 2;
  const auto size = static_cast<double>(item_size(elementwise_dtype(dtype)));
  if (op.id == Elementwise::pow && !(by_constant && is_simple_exponent(inputs[1].scalar())))
    return (by_constant ? 0.1 : 0.2) * size;
  if (op.rule == Rule::real && op.id != Elementwise::sqrt) return 0.06 * size;
  const int inputs_read = by_constant ? 1 : std::min(op.arity, 2);
  return (inputs_read + (op.rule == Rule::predicate ? 0 : 1)) * byte_time * size;
}

// The inputs' dtype, and the result's, as the user sees them.
struct Typing {
  DType common;
  DType result;
};

// A number takes an array's dtype unless it is of a higher level.
int level(DType dtype) {
  return dtype == DType::bool_ ? 0 : is_integer(dtype) ? 1 : is_real(dtype) ? 2 : 3;
}

DType dtype_of_input(const ArrayOrScalar& input) {
  return input.array() ? input.array()->dtype() : input.scalar().dtype();
}

DType promoted(Inputs inputs) {
  DType arrays = DType::bool_;
  DType numbers = DType::bool_;
  for (const ArrayOrScalar& input : inputs) {
    const DType dtype = dtype_of_input(input);
    if (input.array()) {
      arrays = arrays == DType::bool_ || arrays == dtype ? dtype : result_type(arrays, dtype);
    } else {
      numbers = std::max(numbers, dtype);  // In the order bool, int64, uint64, float64, complex.
    }
  }
  if (level(numbers) <= level(arrays)) return arrays;
  return is_real(arrays) ? result_type(arrays, DType::complex64) : numbers;
}

// Comparisons of integers are exact, also with a number that the array's dtype cannot hold.
DType compared_in(DType common, Inputs inputs) {
  for (const ArrayOrScalar& input : inputs) {
    if (!input.array() && !fits(input.scalar(), common)) {
      common = result_type(common, input.scalar().dtype());
    }
  }
  return common;
}

Typing typing_of(const ElementwiseInfo& op, Inputs inputs) {
  DType dtype = promoted(op.rule == Rule::choice ? inputs.subspan(1) : inputs);
  if (is_complex(dtype) && op.rule != Rule::logical && elementwise_loop(op.id, dtype) == nullptr)
    refuse_complex(dtype, op.name);
  const bool floating = level(dtype) >= 2;
  switch (op.rule) {
    case Rule::part:
      return {dtype, part_dtype(dtype)};
    case Rule::common:
    case Rule::choice:
      break;
    case Rule::no_bool:
      if (dtype == DType::bool_) fail<TypeError>(op.name, "expected numbers, not bool");
      break;
    case Rule::bits:
    case Rule::integer:
      if (floating)
        fail<TypeError>(op.name, "expected integers, but the inputs promote to ", dtype);
      if (op.rule == Rule::bits) break;
      [[fallthrough]];
    case Rule::number:
      if (dtype == DType::bool_) dtype = DType::int8;
      break;
    case Rule::quotient:
      if (!floating) dtype = DType::float64;
      break;
    case Rule::real:
      if (!floating) dtype = result_type(dtype, DType::float16);
      // Its loop would give the neighbour in float32, which rounds back to the same number.
      if (op.id == Elementwise::nextafter && loop_dtype(dtype) != dtype)
        fail<TypeError>(op.name, "expected float32 or float64, but the inputs promote to ", dtype);
      break;
    case Rule::predicate:
      return {compared_in(dtype, inputs), DType::bool_};
    case Rule::logical:
      return {DType::bool_, DType::bool_};
  }
  return {dtype, dtype};
}

// Stores input `k` of an operator. A bound of `clip` that lies beyond the dtype's range, on the
// side where it can have no effect, becomes the end of that range.
void store_number(const ElementwiseInfo& op, std::size_t k, Scalar number, DType dtype,
                  std::byte* element) {
  if (op.id == Elementwise::clip && k > 0 && !fits(number, dtype)) {
    double bound = 0;
    store(number, &bound, DType::float64, op.name);
    if ((bound < 0) == (k == 1)) return convert_one(element, dtype, &bound, DType::float64);
  }
  store(number, element, dtype, op.name);
}

// An integer's power fails if it is negative.
bool may_fail(const ElementwiseInfo& op, Typing typing, Inputs inputs) {
  return op.id == Elementwise::pow && info(typing.common).kind == Kind::signed_integer &&
         (inputs[1].array() != nullptr || !fits(inputs[1].scalar(), DType::uint64));
}

// `out` has the result's dtype and overlaps no input, unless it is that input.
void compute(const ElementwiseInfo& op, Typing typing, Inputs inputs, const Array& out,
             Target target) {
  const auto dtype_for = [&](std::size_t k) {
    return op.rule == Rule::choice && k == 0 ? DType::bool_ : typing.common;
  };
  if (!out.device().is_cpu()) {
    return cuda::map(op, loop_dtype(typing.common), inputs, out,
                     [&](std::size_t k, std::byte* element) {
                       store_number(op, k, inputs[k].scalar(), dtype_for(k), element);
                       return dtype_for(k);
                     });
  }
  std::array<MapKernel::Operand, max_inputs + 1> operands;
  operands[0].array = &out;
  operands[0].in_loop = elementwise_dtype(typing.result);
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    const DType dtype = dtype_for(k);
    auto& [array, in_loop, number] = operands[k + 1];
    array = inputs[k].array();
    in_loop = elementwise_dtype(dtype);
    if (array != nullptr) continue;
    store_number(op, k, inputs[k].scalar(), dtype, number.data());
    if (in_loop != dtype) convert_one(number.data(), in_loop, Number(number).data(), dtype);
  }
  const Loop loop = elementwise_loop(op.id, elementwise_dtype(typing.common));
  launch_map(op.name, {.loop = loop, .cost = cost_of(op, typing.common, inputs), .id = op.id},
             std::span(operands).first(inputs.size() + 1), target, may_fail(op, typing, inputs));
}

// Whether these are integers that only float64 comes near to holding: a uint64 and a signed one.
bool mixes_signs(const ElementwiseInfo& op, Typing typing, Inputs inputs) {
  return op.rule == Rule::predicate && typing.common == DType::float64 &&
         std::ranges::all_of(inputs, is_integer, dtype_of_input);
}

// float64 orders them rightly if the signed one is negative, and uint64 does if it is not.
[[gnu::noinline]] Array compare_mixed(Elementwise id, Inputs inputs, Placement where) {
  const auto as_array = [&](const ArrayOrScalar& input) {
    return input.array() ? *input.array() : full({}, input.scalar(), {}, where);
  };
  const Array a = as_array(inputs[0]);
  const Array b = as_array(inputs[1]);
  const auto compared = [&](DType dtype) {
    return map(id, std::array<ArrayOrScalar, 2>{astype(a, dtype), astype(b, dtype)});
  };
  return plait::where((a.dtype() == DType::uint64 ? b : a) < 0, compared(DType::float64),
                      compared(DType::uint64));
}

// NumPy's "same_kind" rule: a result may lose width, but not its sign or its fraction.
bool may_receive(DType out, DType result) {
  const bool drops_sign =
      info(result).kind == Kind::signed_integer && info(out).kind == Kind::unsigned_integer;
  return level(out) >= level(result) && !drops_sign;
}

const ElementwiseInfo& checked_operator(Elementwise id, Inputs inputs) {
  const ElementwiseInfo& op = elementwise_table.at(static_cast<std::size_t>(id));
  if (std::ssize(inputs) != op.arity) {
    fail<TypeError>(op.name, "expected ", op.arity, " inputs, not ", inputs.size());
  }
  for (const ArrayOrScalar& input : inputs) {
    if (input.array()) require_handle(*input.array(), op.name);
  }
  return op;
}

// `spare` serves if all the inputs are numbers; if that is null too, the default engine does.
Array map_fresh(const ElementwiseInfo& op, Typing typing, Inputs inputs, const Array* spare) {
  Shape joined;
  const Shape* shape = &joined;
  const Array* first = nullptr;
  for (const ArrayOrScalar& input : inputs) {
    const Array* x = input.array();
    if (!x) continue;
    if (!first) {
      first = x;
      shape = &x->shape();
    } else if (x->shape() != *shape) {
      joined = broadcast_shapes(*shape, x->shape(), op.name);
      shape = &joined;
    }
  }
  if (!first) first = spare;
  const Placement where = first ? placement_of(*first, op.name) : default_engine();
  if (mixes_signs(op, typing, inputs)) return compare_mixed(op.id, inputs, where);
  Array result = ArrayMaker::fresh(*shape, typing.result, where, op.name);
  compute(op, typing, inputs, result, Target::fresh);
  return result;
}

bool overlaps(const ArrayOrScalar& input, const Array& out) {
  const Array* const x = input.array();
  return x != nullptr && x != &out && may_overlap(*x, out);
}

[[gnu::noinline]] void map_with_copies(const ElementwiseInfo& op, Typing typing, Inputs inputs,
                                       const Array& out) {
  if (out.dtype() != typing.result || mixes_signs(op, typing, inputs))
    return assign(out, map_fresh(op, typing, inputs, &out));
  std::array<Array, max_inputs> copies;
  std::array<ArrayOrScalar, max_inputs> safe = {false, false, false};
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    safe[k] = inputs[k];
    if (overlaps(inputs[k], out)) {
      copies[k] = unaliased(*inputs[k].array(), out, op.name);
      safe[k] = copies[k];
    }
  }
  compute(op, typing, std::span(safe).first(inputs.size()), out, Target::existing);
}

// With a known number of inputs, the compiler unrolls all the loops over them.
template <std::size_t count>
[[gnu::flatten, gnu::noinline]] Array map_flattened(Elementwise id,
                                                    std::span<const ArrayOrScalar, count> inputs) {
  const ElementwiseInfo& op = checked_operator(id, inputs);
  return map_fresh(op, typing_of(op, inputs), inputs, nullptr);
}

}  // namespace

std::optional<Elementwise> find_elementwise(std::string_view name) {
  for (const ElementwiseInfo& op : elementwise_table) {
    if (name == op.name) return op.id;
  }
  return std::nullopt;
}

Array map(Elementwise id, Inputs inputs) {
  if (inputs.size() == 1) return map_flattened(id, inputs.first<1>());
  if (inputs.size() == 2) return map_flattened(id, inputs.first<2>());
  return map_flattened(id, inputs);
}

[[gnu::flatten]] void map(Elementwise id, Inputs inputs, const Array& out) {
  const ElementwiseInfo& op = checked_operator(id, inputs);
  const Typing typing = typing_of(op, inputs);
  require_handle(out, op.name);
  require_writable(out, op.name);
  if (!may_receive(out.dtype(), typing.result)) {
    fail<TypeError>(op.name, "the result is ", typing.result, " and cannot go into an array of ",
                    out.dtype(), "; convert it with astype or assign");
  }
  for (const ArrayOrScalar& input : inputs) {
    if (input.array()) require_broadcast(input.array()->shape(), out.shape(), op.name);
  }
  const auto overlaps_out = [&](const ArrayOrScalar& input) { return overlaps(input, out); };
  if (out.dtype() != typing.result || mixes_signs(op, typing, inputs) ||
      std::ranges::any_of(inputs, overlaps_out)) {
    return map_with_copies(op, typing, inputs, out);
  }
  compute(op, typing, inputs, out, Target::existing);
}

}  // namespace plait::detail
