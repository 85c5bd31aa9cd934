#pragma once

// Why a call of `submit` does not compile, in one message. It is not part of the supported
// interface.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <source_location>
#include <span>
#include <type_traits>
#include <utility>

#include "plait/engine/context.h"
#include "plait/engine/options.h"
#include "plait/engine/var.h"

namespace plait::detail {

enum class Mistake : std::uint8_t {
  none,
  late_options,
  late_body,
  not_an_access,
  missing_access,
  missing_argument,
  modifies_input,
  copies_output,
  needs_elements,
  wrong_type,
  unknown,  ///< A generic body cannot be asked what it takes.
};

struct Diagnosis {
  Mistake mistake = Mistake::none;
  std::size_t place = 0;  ///< Among the accesses or the body's arguments, from 1.
};

template <class Item>
concept AccessItem = std::derived_from<Item, Access> || std::same_as<Item, std::source_location> ||
                     std::convertible_to<const Item&, std::span<const Access>>;

template <class... Mistakes>
constexpr Diagnosis first_of(std::size_t place, Mistakes... mistakes) {
  for (const Mistake mistake : {mistakes..., Mistake::none}) {
    if (mistake != Mistake::none) return {mistake, place};
    ++place;
  }
  return {};
}

template <class F, class... Items>
constexpr Diagnosis diagnose_items() {
  if ((std::same_as<Items, PushOptions> || ...)) return {Mistake::late_options};
  if (AccessItem<F>) return {Mistake::late_body};
  return first_of(1, (AccessItem<Items> ? Mistake::none : Mistake::not_an_access)...);
}

/// `Argument` is what a closure keeps for the parameter. Either is void if there is none.
template <class Parameter, class Argument>
constexpr Mistake mistake_in() {
  if constexpr (std::is_void_v<Argument>) {
    return Mistake::missing_access;
  } else if constexpr (std::is_void_v<Parameter>) {
    return Mistake::missing_argument;
  } else {
    using Given = typename Argument::Reference;
    if (std::same_as<Parameter, std::remove_reference_t<Given>> && !Argument::is_range)
      return Mistake::copies_output;
    if (std::convertible_to<Given, Parameter>) return Mistake::none;
    if (Argument::is_range) return Mistake::needs_elements;
    return std::convertible_to<std::remove_cvref_t<Given>&, Parameter> ? Mistake::modifies_input
                                                                       : Mistake::wrong_type;
  }
}

template <class... Types>
struct TypeList {
  using First = void;
  using Rest = TypeList;
  static constexpr bool empty = true;
};
template <class T, class... Types>
struct TypeList<T, Types...> {
  using First = T;
  using Rest = TypeList<Types...>;
  static constexpr bool empty = false;
};

template <class Parameters, class Arguments, std::size_t place>
constexpr Diagnosis compare() {
  using Parameter = typename Parameters::First;
  if constexpr (Parameters::empty && Arguments::empty) {
    return {};
  } else if constexpr (place == 1 && std::same_as<std::remove_cvref_t<Parameter>, Context>) {
    return compare<typename Parameters::Rest, Arguments, 2>();
  } else if constexpr (constexpr Mistake mistake =
                           mistake_in<Parameter, typename Arguments::First>();
                       mistake != Mistake::none) {
    return {mistake, place};
  } else {
    return compare<typename Parameters::Rest, typename Arguments::Rest, place + 1>();
  }
}

template <class F>
using FunctionFor = decltype(std::function(std::declval<F>()));
template <class R, class... Parameters>
TypeList<Parameters...> parameters_of(const std::function<R(Parameters...)>*);

/// For a body that is to be given `Arguments`, and is or is not `callable` with them.
template <class F, bool callable, class... Arguments>
constexpr Diagnosis diagnose_body() {
  if constexpr (requires { typename FunctionFor<F>; }) {
    using Parameters = decltype(parameters_of(static_cast<FunctionFor<F>*>(nullptr)));
    constexpr Diagnosis found = compare<Parameters, TypeList<Arguments...>, 1>();
    if (callable ? found.mistake == Mistake::copies_output : found.mistake != Mistake::none)
      return found;
  }
  return {callable ? Mistake::none : Mistake::unknown};
}

/// To make one stops the compiler. C++20 cannot compute a message, so one says where and another
/// why. It stands for the call's result, so that to use that adds no further error.
template <Mistake mistake, std::size_t place = 0, class... Dependent>
struct Refused {
  // In a class's own scope, Clang would report only the first assertion that fails.
  constexpr Refused() {
    constexpr std::size_t argument = mistake == Mistake::not_an_access ? 0 : place;
    constexpr std::size_t item = place - argument;
    static_assert(item != 1, "plait: item 1 after the body is wrong");
    static_assert(item != 2, "plait: item 2 after the body is wrong");
    static_assert(item != 3, "plait: item 3 after the body is wrong");
    static_assert(item < 4, "plait: item 4 or a later one after the body is wrong");
    static_assert(argument != 1, "plait: the body's argument 1 is wrong");
    static_assert(argument != 2, "plait: the body's argument 2 is wrong");
    static_assert(argument != 3, "plait: the body's argument 3 is wrong");
    static_assert(argument != 4, "plait: the body's argument 4 is wrong");
    static_assert(argument != 5, "plait: the body's argument 5 is wrong");
    static_assert(argument < 6, "plait: the body's argument 6 or a later one is wrong");

    static_assert(
        mistake != Mistake::missing_access,
        "plait: that argument has no access; add reads(value) or writes(value). A Var, an "
        "array and a Value<void> give no argument");
    static_assert(
        mistake != Mistake::missing_argument,
        "plait: that argument is missing, though an access names a Value for it; to order "
        "without one, name value.var()");
    static_assert(mistake != Mistake::modifies_input,
                  "plait: that argument must be const T& if it is only read; or else use writes");
    static_assert(mistake != Mistake::copies_output,
                  "plait: that argument would modify only a copy; take T&");
    static_assert(mistake != Mistake::needs_elements,
                  "plait: that argument is a range of Values; take const auto&, or "
                  "plait::Elements<T> with a const T if it is only read");
    static_assert(mistake != Mistake::wrong_type,
                  "plait: that argument is no reference to its Value's type; arguments follow the "
                  "order of the accesses");
    static_assert(
        mistake != Mistake::unknown,
        "plait: a body takes an optional Context&, and then an argument for each Value or "
        "range of them: const T& if it is only read, and T& otherwise");

    static_assert(mistake != Mistake::late_options,
                  "plait: the options come first: submit({options}, body, accesses...)");
    static_assert(mistake != Mistake::late_body,
                  "plait: the accesses follow the body, without braces: submit(body, accesses...)");
    static_assert(mistake != Mistake::not_an_access,
                  "plait: only accesses follow the body; wrap that item in reads() or writes()");
  }

  template <class T>
  operator T() const;
  [[nodiscard]] Refused get() const;
};

}  // namespace plait::detail
