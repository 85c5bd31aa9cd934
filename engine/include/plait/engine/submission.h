#pragma once

// Turns a body, and the accesses that give it arguments, into one closure for the engine to run. It
// is not part of the supported interface.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/engine/body.h"
#include "plait/engine/ranges.h"
#include "plait/engine/signature.h"
#include "plait/engine/task.h"
#include "plait/engine/value.h"

namespace plait::detail {

class Pusher;

/// How often the engine calls a closure.
enum class Calls : std::uint8_t {
  once,
  body_then_combine,  ///< The second time once the variables that it reduces are its own.
  until_done,         ///< Again whenever its `Coroutine` is woken.
};

void push_closure(Pusher& pusher, AccessList accesses, Body body, Calls calls,
                  const PushOptions& options, std::source_location site);

[[nodiscard]] Var make_named_var(Pusher& pusher, std::string_view name,
                                 std::unique_ptr<Resource> resource);

template <class T>
[[nodiscard]] Value<T> make_empty_value(Pusher& pusher, std::string_view name) {
  if constexpr (std::is_void_v<T>) {
    return Values::make<void>(make_named_var(pusher, name, nullptr), nullptr);
  } else {
    auto cell = std::make_unique<Cell<T>>();
    Cell<T>* const kept = cell.get();
    return Values::make(make_named_var(pusher, name, std::move(cell)), kept);
  }
}

// What a closure keeps for each argument.

template <class T, Mode mode>
struct Whole {
  static constexpr bool is_part = false, is_range = false;
  using Reference = std::conditional_t<mode == Mode::read, const T&, T&>;

  [[nodiscard]] Reference get(const Context& context) const {
    if (cell->data) return *cell->data;
    if constexpr (mode == Mode::overwrite && std::default_initializable<T>) {
      return cell->data.emplace();
    } else {
      if (const std::exception_ptr failure = context.failure()) std::rethrow_exception(failure);
      return cell->contents();
    }
  }
  void merge() const noexcept {}

  Cell<T>* cell;
};

template <class T, class Combine>
struct Part {
  static constexpr bool is_part = true, is_range = false;
  using Reference = T&;

  [[nodiscard]] T& get(const Context& /*context*/) noexcept { return part; }
  void merge() {
    using Left = std::conditional_t<std::invocable<Combine&, T, T>, T&&, T&>;
    static_assert(std::invocable<Combine&, Left, T>,
                  "plait: a combiner takes the value and a part, both of the value's type");
    T& whole = cell->contents();
    if constexpr (std::is_void_v<std::invoke_result_t<Combine&, Left, T>>) {
      std::invoke(combine, static_cast<Left>(whole), std::move(part));
    } else {
      T combined = static_cast<T>(std::invoke(combine, static_cast<Left>(whole), std::move(part)));
      whole = std::move(combined);
    }
  }

  Cell<T>* cell;
  Combine combine;
  T part;
};

template <class Each>
struct Many {
  static constexpr bool is_part = Each::is_part, is_range = true;
  using Element = std::remove_reference_t<typename Each::Reference>;
  using Reference = Elements<Element>&;

  [[nodiscard]] Reference get(const Context& context) {
    pointers.reserve(each.size());
    for (Each& one : each) pointers.push_back(std::addressof(one.get(context)));
    elements = Elements<Element>(pointers);
    return elements;
  }
  void merge() {
    for (Each& one : each) one.merge();
  }

  std::vector<Each> each = {};
  std::vector<Element*> pointers = {};
  Elements<Element> elements = {};  ///< Here, since a `Task` refers to it after the call.
};

template <class Item>
std::tuple<> argument_of(const Item& /*item*/) noexcept {
  return {};
}
template <class T, Mode mode>
auto argument_of(ValueAccess<T, mode> access) noexcept {
  return std::tuple(Whole<T, mode>{access.cell});
}
template <class T, class Combine>
auto argument_of(ReducingAccess<T, Combine> access) {
  return std::tuple(
      Part<T, Combine>{access.cell, std::move(access.combine), std::move(access.identity)});
}
template <class Typed>
  requires(!std::same_as<Typed, Access>)
auto argument_of(const AccessRange<Typed>& range) {
  Many<std::tuple_element_t<0, decltype(argument_of(std::declval<Typed>()))>> many;
  many.each.reserve(range.typed.size());
  for (const Typed& access : range.typed) many.each.push_back(std::get<0>(argument_of(access)));
  return std::tuple(std::move(many));
}

/// Brings what a body returns to its result, which may be null.
template <class Returned>
class Outcome {
 public:
  using Result = std::remove_cvref_t<Returned>;
  explicit Outcome(const Value<Result>& result) noexcept : cell_(Values::cell(result)) {}

  void store(const auto& compute) {
    if constexpr (std::is_void_v<Result>) {
      compute();
    } else if (cell_ == nullptr) {
      (void)compute();
    } else {
      cell_->data.emplace(compute());
    }
  }

 private:
  Cell<Result>* cell_;
};

template <class T>
class Outcome<plait::Task<T>> {
 public:
  using Result = T;
  /// It keeps the handle, or dropping that would add a pending release for each suspended task.
  explicit Outcome(const Value<T>& result) noexcept : result_(result) {}

  /// Returns whether the task has ended.
  bool advance(Context& context, const auto& call) {
    if (!coroutine_) {
      coroutine_ = std::make_unique<Coroutine>(context);
      task_.emplace(call(coroutine_->context())).start(*coroutine_, nullptr);
    }
    if (!coroutine_->resume()) return false;
    Outcome<T>(result_).store([&] { return task_->result(); });
    return true;
  }

 private:
  Value<T> result_;
  std::unique_ptr<Coroutine> coroutine_;
  std::optional<plait::Task<T>> task_;
};

/// How a body of type `F` is called with a tuple of kept arguments.
template <class F, class Arguments>
struct BodyCall;

template <class F, class... Arguments>
struct BodyCall<F, std::tuple<Arguments...>> {
  static constexpr bool plain = std::invocable<F&, typename Arguments::Reference...>;
  static constexpr bool with_context = [] {
    if constexpr (plain) {
      return false;  // Without a try, which a generic body might not survive.
    } else {
      return std::invocable<F&, Context&, typename Arguments::Reference...>;
    }
  }();
  static constexpr Diagnosis diagnosis = diagnose_body<F, plain || with_context, Arguments...>();
  static constexpr bool reduces = (Arguments::is_part || ...);

  static decltype(auto) call(F& body, Context& context, Arguments&... arguments) {
    if constexpr (plain) {
      return std::invoke(body, arguments.get(context)...);
    } else if constexpr (with_context) {
      return std::invoke(body, context, arguments.get(context)...);
    }
  }
  using Returned =
      decltype(call(std::declval<F&>(), std::declval<Context&>(), std::declval<Arguments&>()...));
};

template <class... Items>
using ArgumentsOf = decltype(std::tuple_cat(argument_of(std::declval<Items>())...));

template <class F, class... Items>
constexpr Diagnosis diagnose() {
  constexpr Diagnosis found = diagnose_items<std::decay_t<F>, std::remove_cvref_t<Items>...>();
  if constexpr (found.mistake != Mistake::none) {
    return found;
  } else {
    return BodyCall<std::decay_t<F>, ArgumentsOf<Items...>>::diagnosis;
  }
}

template <class F, class Arguments>
struct Closure {
  using Call = BodyCall<F, Arguments>;
  using Returned = typename Call::Returned;
  static constexpr Calls calls = is_task<Returned> ? Calls::until_done
                                 : Call::reduces   ? Calls::body_then_combine
                                                   : Calls::once;

  void operator()(Context& context) {
    const auto call = [&](Context& given) -> decltype(auto) {
      return std::apply(
          [&](auto&... each) -> decltype(auto) { return Call::call(body, given, each...); },
          arguments);
    };
    if constexpr (calls == Calls::until_done) {
      if (!outcome.advance(context, call)) return;
    } else if (calls == Calls::once || !std::exchange(called, true)) {
      return outcome.store([&]() -> decltype(auto) { return call(context); });
    }
    std::apply([](auto&... each) { (each.merge(), ...); }, arguments);
  }

  F body;
  Arguments arguments;
  Outcome<Returned> outcome;  // A task's frame goes before the body that it refers to.
  bool called = false;
};

template <class F, class Arguments>
void push_closure(Pusher& pusher, AccessList accesses, Closure<F, Arguments>&& closure,
                  const PushOptions& options, std::source_location site) {
  if constexpr (std::is_pointer_v<F>) {
    if (closure.body == nullptr) throw Error("push: the body is a null function pointer");
  }
  with_body<false>(std::move(closure), [&](Body erased) {
    push_closure(pusher, accesses, erased, Closure<F, Arguments>::calls, options, site);
  });
}

/// Pushes a body that returns a `Task`, whose result nobody gets.
template <class F>
void push_task(Pusher& pusher, AccessList accesses, F&& body, const PushOptions& options,
               std::source_location site) {
  using Made = Closure<std::decay_t<F>, std::tuple<>>;
  using Returned = typename Made::Returned;
  const Value<typename Outcome<Returned>::Result> nobody;
  push_closure(pusher, accesses, Made{std::forward<F>(body), {}, Outcome<Returned>(nobody)},
               options, site);
}

/// The access list of a submission, and its site.
template <class... Items>
class Listed {
 public:
  explicit Listed(const Access& result, const Items&... items) {
    (add(items), ...);
    add(result);
  }

  [[nodiscard]] AccessList accesses() const noexcept { return std::span(list_.data(), size_); }
  [[nodiscard]] std::source_location site() const noexcept { return site_; }

 private:
  static constexpr bool grows = (std::convertible_to<const Items&, std::span<const Access>> || ...);

  void add(std::source_location site) noexcept {
    if (site_.line() == 0) site_ = site;
  }
  void add(std::span<const Access> accesses) {
    for (const Access& access : accesses) add(access);
  }
  void add(const Access& access) {
    if constexpr (grows) list_.emplace_back();
    list_[size_++] = access;
  }

  std::conditional_t<grows, std::vector<Access>, std::array<Access, sizeof...(Items) + 1>> list_;
  std::size_t size_ = 0;
  std::source_location site_;
};

template <class F, class... Items>
auto submit(Pusher& pusher, const PushOptions& options, F&& body, Items&&... items) {
  using Made = Closure<std::decay_t<F>, ArgumentsOf<Items...>>;
  using Returned = typename Made::Returned;
  refuse_foreign_coroutine<Returned>();
  auto result = make_empty_value<typename Outcome<Returned>::Result>(pusher, options.name.view());
  const Listed<std::remove_cvref_t<Items>...> listed(overwrites(result.var()), items...);
  push_closure(
      pusher, listed.accesses(),
      Made{std::forward<F>(body), std::tuple_cat(argument_of(std::forward<Items>(items))...),
           Outcome<Returned>(result)},
      options, listed.site());
  return result;
}

}  // namespace plait::detail
