// A function for each operator of plait/interop/detail/operators.h.

#include "plait/interop/detail/operators.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <functional>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "bindings.h"
#include "conversions.h"
#include "numbers.h"

namespace nanobind::detail {

// A result with two parts, as the named tuple of that name.
template <class Parts>
struct NamedTupleCaster {
  static handle from_cpp(const Parts& parts, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    const auto& [first, second] = parts;
    const object type = module_::import_("plait._results")
                            .attr(std::same_as<Parts, plait::TopK> ? "TopK" : "Matching");
    return type(plait::Array(first), plait::Array(second)).release();
  }
};

// NOLINTBEGIN(readability-identifier-naming): nanobind's name.
template <>
struct type_caster<plait::TopK> : NamedTupleCaster<plait::TopK> {
  static constexpr auto Name = const_name("plait._results.TopK");
};
template <>
struct type_caster<plait::Matching> : NamedTupleCaster<plait::Matching> {
  static constexpr auto Name = const_name("plait._results.Matching");
};
// NOLINTEND(readability-identifier-naming)

}  // namespace nanobind::detail

namespace plait::python {
namespace {

struct FormatLike : Argument {
  static constexpr auto name = nb::detail::const_name("typing.Literal['corner', 'center']");

  operator BoxFormat() const {
    std::string_view text;
    if (nb::try_cast(object, text) && text == "corner") return BoxFormat::corner;
    if (text == "center") return BoxFormat::center;
    detail::fail<ValueError>("format", "expected 'corner' or 'center', not ",
                             nb::repr(object).c_str());
  }
};

struct IndicesLike : ArrayLike {
  operator detail::Indices() const { return {*this, array_in(object) == nullptr}; }
};

struct ArraysLike : Argument {
  static constexpr auto name =
      nb::detail::const_name("collections.abc.Sequence[Array | ArrayLike] | Array");

  operator std::vector<Array>() const {
    if (PySequence_Check(object.ptr()) == 0)
      detail::fail<TypeError>("arrays", "expected a sequence, not ", nb::inst_name(object).c_str());
    std::vector<Array> arrays;
    for (const nb::handle item : object) arrays.push_back(ArrayLike{{item}});
    return arrays;
  }
};

struct NothingLike : Argument {
  static constexpr auto name = nb::detail::const_name("typing.NoReturn");

  operator std::nullopt_t() const {
    if (!object.is_none())
      detail::fail<TypeError>("out", "only elementwise functions take it; assign the result");
    return std::nullopt;
  }
};

// What Python passes for a parameter of type `T`.
// clang-format off
template <class T> struct Passed                 { using Type = T; };
template <> struct Passed<Array>                 { using Type = ArrayLike; };
template <> struct Passed<std::vector<Array>>    { using Type = ArraysLike; };
template <> struct Passed<detail::Indices>       { using Type = IndicesLike; };
template <> struct Passed<Shape>                 { using Type = ShapeLike; };
template <> struct Passed<Axes>                  { using Type = AxesLike; };
template <> struct Passed<DType>                 { using Type = DTypeLike; };
template <> struct Passed<Device>                { using Type = DeviceLike; };
template <> struct Passed<BoxFormat>             { using Type = FormatLike; };
template <> struct Passed<std::nullopt_t>        { using Type = NothingLike; };
template <class T> struct Passed<std::optional<T>> { using Type = std::optional<typename Passed<T>::Type>; };
// clang-format on

template <class T>
T received(const typename Passed<T>::Type& given) {
  if constexpr (requires { given.has_value(); }) {
    return given ? T(received<typename T::value_type>(*given)) : std::nullopt;
  } else if constexpr (std::derived_from<typename Passed<T>::Type, Argument>) {
    return given.operator T();
  } else {
    return given;
  }
}

template <class Default>
auto annotation(const detail::Parameter<Default>& parameter) {
  const nb::arg name(parameter.name);
  if constexpr (std::same_as<Default, detail::Required>) {
    return name;
  } else if constexpr (std::same_as<Default, std::nullopt_t>) {
    return nb::arg(name) = nb::none();
  } else if constexpr (std::same_as<Default, BoxFormat>) {
    return nb::arg(name) = parameter.default_value == BoxFormat::corner ? "corner" : "center";
  } else {
    return nb::arg(name) = parameter.default_value;
  }
}

template <class Value, class... Types>
auto for_python(std::function<Value(Types...)>* /*type*/, auto function, bool gives_numbers) {
  return [=](typename Passed<std::decay_t<Types>>::Type... given) {
    Value result = function(received<std::decay_t<Types>>(given)...);
    if constexpr (std::same_as<Value, Array>) {
      return nb::borrow<nb::typed<nb::object, Array>>(gives_numbers ? wrap_result(std::move(result))
                                                                    : wrap(std::move(result)));
    } else {
      return result;
    }
  };
}

class Binder {
 public:
  explicit Binder(nb::module_& module) : module_(module) {}

  template <class Keywords = std::tuple<>>
  void operator()(const char* name, const char* description, auto function, auto positional,
                  Keywords keywords = {}) const {
    define(module_, name, description, function, positional, keywords);
  }

  // The package makes the methods, which have NumPy's arguments.
  void method(const auto&... description) const { (*this)(description...); }

 private:
  template <class... Positional, class... Keywords>
  static void define(auto& scope, const char* name, const char* description, auto function,
                     std::tuple<Positional...> positional, std::tuple<Keywords...> keywords) {
    // The package sees to the results of the functions that NumPy has too.
    const bool gives_numbers = std::string_view(name) == "box_iou";
    const auto wrapper = for_python(static_cast<decltype(std::function(function))*>(nullptr),
                                    function, gives_numbers);
    const auto annotate = [](auto... each) { return std::tuple(annotation(each)...); };
    const std::conditional_t<sizeof...(Keywords) == 0, std::tuple<>, std::tuple<nb::kw_only>> mark;
    std::apply(
        [&](const auto&... extra) { scope.def(name, wrapper, extra..., description); },
        std::tuple_cat(std::apply(annotate, positional), mark, std::apply(annotate, keywords)));
  }

  nb::module_& module_;
};

}  // namespace

void bind_operators(nb::module_& module) { detail::each_operator(Binder(module)); }

}  // namespace plait::python
