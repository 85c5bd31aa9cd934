#include "by_name.h"

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tuple>

#include "attributes.h"
#include "plait/interop/detail/operators.h"

namespace plait::detail {
namespace {

using std::int64_t;
using Results = std::vector<Array>;

constexpr std::size_t any_count = SIZE_MAX;

void require_form(const Invocation& call, std::size_t inputs, std::size_t outputs,
                  std::string_view attributes) {
  if (inputs != any_count && call.inputs.size() != inputs) {
    fail<ValueError>(call.name, "expected ", inputs, " inputs, not ", call.inputs.size());
  }
  if (call.output_count != outputs) {
    fail<ValueError>(call.name, "expected ", outputs, " outputs, not ", call.output_count);
  }
  const auto spaced = [](std::string_view words) {
    return std::string(1, ' ').append(words) + ' ';
  };
  for (const plait_attribute& attribute : call.attributes) {
    const std::string_view name = attribute.name != nullptr ? attribute.name : "";
    if (name.empty() || name.find(' ') != std::string_view::npos ||
        spaced(attributes).find(spaced(name)) == std::string::npos) {
      fail<ValueError>(call.name, "there is no attribute '", name, "'; it takes ",
                       attributes.empty() ? "none" : attributes);
    }
  }
}

Results listed(const Array& result) { return {result}; }
Results listed(const TopK& best) { return {best.values, best.indices}; }
Results listed(const Matching& matching) { return {matching.rows, matching.cols}; }

// Is called with every operator, and runs the operator that the call names. Its arrays are inputs,
// and its other parameters are attributes.
class Invoker {
 public:
  Invoker(const Invocation& call, std::optional<Results>& results)
      : call_(call), results_(results) {}

  template <class Function, class Keywords = std::tuple<>>
  void operator()(std::string_view name, const char* /*description*/, Function function,
                  auto positional, Keywords keywords = {}) const {
    if (name != call_.name) return;
    constexpr decltype(std::function(function))* type = nullptr;
    std::apply([&](auto... each) { run(type, function, each...); },
               std::tuple_cat(positional, keywords));
  }
  void method(const auto&... row) const { (*this)(row...); }

 private:
  template <class T>
  static constexpr bool is_input = std::same_as<T, Array> || std::same_as<T, Indices>;
  // C moves an array with `plait_array_to`.
  template <class T>
  static constexpr bool is_attribute =
      !is_input<T> && !std::same_as<T, Results> && !std::same_as<T, std::optional<Device>> &&
      !std::same_as<T, std::nullopt_t>;

  template <class T>
  static void list_attribute(const char* name, std::string& names) {
    if (!is_attribute<T>) return;
    if (!names.empty()) names += ' ';
    names += name;
  }

  template <class Result>
  static constexpr std::size_t output_count() {
    if (std::is_void_v<Result>) return 0;
    return std::same_as<Result, Array> ? 1 : 2;
  }

  template <class Result, class... Types>
  void run(std::function<Result(Types...)>* /*type*/, auto function, auto... parameters) const {
    std::string attributes;
    (list_attribute<std::decay_t<Types>>(parameters.name, attributes), ...);
    constexpr bool takes_list = (std::same_as<std::decay_t<Types>, Results> || ...);
    constexpr auto inputs = (std::size_t{is_input<std::decay_t<Types>>} + ...);
    require_form(call_, takes_list ? any_count : inputs, output_count<Result>(), attributes);
    std::size_t next_input = 0;
    const std::tuple<std::decay_t<Types>...> arguments = {
        read<std::decay_t<Types>>(parameters, next_input)...};
    if constexpr (std::is_void_v<Result>) {
      std::apply(function, arguments);
      results_.emplace();
    } else {
      results_ = listed(std::apply(function, arguments));
    }
  }

  template <class T, class Default>
  T read(const Parameter<Default>& parameter, std::size_t& next_input) const {
    if constexpr (is_input<T>) {
      return T{call_.inputs[next_input++]};
    } else if constexpr (std::same_as<T, Results>) {
      return call_.inputs;
    } else if constexpr (!is_attribute<T>) {
      return T(std::nullopt);
    } else {
      const Attributes attributes(call_);
      if constexpr (std::same_as<Default, std::nullopt_t>) {
        if (!attributes.has(parameter.name)) return {};
      } else if constexpr (!std::same_as<Default, Required>) {
        if (!attributes.has(parameter.name)) return T(parameter.default_value);
      }
      return attributes.get<T>(parameter.name);
    }
  }

  const Invocation& call_;
  std::optional<Results>& results_;
};

// Operators that only C calls by name. Python has syntax for `slice` and `assign`, and makes arrays
// from numbers that have a type.
void each_c_only_operator(const Invocation& call, const Invoker& bind) {
  using std::tuple;
  using Bound = std::optional<int64_t>;
  const auto engine = [&]() -> Engine& {
    return call.engine != nullptr ? *call.engine : default_engine();
  };
  // An integer array must get its values exactly.
  const auto exact = [&](const char* name, double value, DType dtype) {
    if (info(dtype).kind < Kind::real && std::abs(value) > 0x1p53)
      fail<ValueError>(call.name, name, " is ", value, ", but an integer may be up to 2^53");
    return value;
  };
  const auto rng = [&](int64_t seed) {
    if (seed < 0) fail<ValueError>(call.name, "the seed must not be negative, but is ", seed);
    return Rng(static_cast<std::uint64_t>(seed), engine());
  };
  constexpr auto none = std::nullopt;
  constexpr auto float64 = "dtype"_p = DType::float64;
  constexpr auto float32 = "dtype"_p = DType::float32;
  bind(
      "full", "",
      [&](const Shape& shape, double value, DType dtype) {
        return full(shape, exact("value", value, dtype), dtype, engine());
      },
      tuple("shape"_p, "value"_p, float64));
  bind(
      "arange", "",
      [&](double start, double stop, double step, DType dtype) {
        return arange(exact("start", start, dtype), exact("stop", stop, dtype),
                      exact("step", step, dtype), dtype, engine());
      },
      tuple("start"_p = 0, "stop"_p, "step"_p = 1, float64));
  bind(
      "linspace", "",
      [&](double start, double stop, int64_t num, bool endpoint, DType dtype) {
        return linspace(start, stop, num, {endpoint, dtype}, engine());
      },
      tuple("start"_p, "stop"_p, "num"_p, "endpoint"_p = true, float64));
  bind(
      "eye", "",
      [&](int64_t rows, Bound cols, int64_t k, DType dtype) {
        return eye(rows, {cols, k, dtype}, engine());
      },
      tuple("rows"_p, "cols"_p = none, "k"_p = 0, float64));
  bind(
      "uniform", "",
      [&](int64_t seed, const Shape& shape, double low, double high, DType dtype) {
        return rng(seed).uniform(shape, {low, high, dtype});
      },
      tuple("seed"_p, "shape"_p, "low"_p = 0, "high"_p = 1, float32));
  bind(
      "normal", "",
      [&](int64_t seed, const Shape& shape, double centre, double stddev, DType dtype) {
        return rng(seed).normal(shape, {centre, stddev, dtype});
      },
      tuple("seed"_p, "shape"_p, "mean"_p = 0, "stddev"_p = 1, float32));
  bind(
      "integers", "",
      [&](int64_t seed, const Shape& shape, int64_t low, int64_t high, DType dtype) {
        return rng(seed).integers(shape, low, high, dtype);
      },
      tuple("seed"_p, "shape"_p, "low"_p, "high"_p, "dtype"_p = DType::int64));
  bind(
      "slice", "",
      [](const Array& x, Bound start, Bound stop, int64_t step, int axis) {
        return slice(x, {start, stop, step}, axis);
      },
      tuple("x"_p, "start"_p = none, "stop"_p = none, "step"_p = 1, "axis"_p = 0));
  bind(
      "assign", "", [](const Array& target, const Array& source) { assign(target, source); },
      tuple("target"_p, "source"_p));
}

Results run_elementwise(Elementwise id, const Invocation& call) {
  const std::ptrdiff_t arity = elementwise_table.at(static_cast<std::size_t>(id)).arity;
  const bool in_place = call.output_count == 0;
  require_form(call, static_cast<std::size_t>(arity) + (in_place ? 1 : 0), in_place ? 0 : 1, "");
  const std::vector<ArrayOrScalar> inputs(call.inputs.begin(), call.inputs.begin() + arity);
  if (!in_place) return {map(id, inputs)};
  map(id, inputs, call.inputs.back());
  return {};
}

}  // namespace

Results invoke(const Invocation& call) {
  if (const auto id = find_elementwise(call.name)) return run_elementwise(*id, call);
  std::optional<Results> results;
  const Invoker invoker(call, results);
  each_operator(invoker);
  each_c_only_operator(call, invoker);
  if (!results) fail<ValueError>("plait_invoke", "there is no operator '", call.name, "'");
  return *results;
}

DType checked_dtype(int code, std::string_view caller) {
  static_assert(PLAIT_COMPLEX128 + 1 == dtype_table.size());
  if (code < 0 || code > PLAIT_COMPLEX128) fail<TypeError>(caller, code, " is not a plait_dtype");
  return static_cast<DType>(code);
}

}  // namespace plait::detail
