#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace plait::detail {

/// A borrowed callable, for parameters.
template <class Signature>
class FunctionRef;

template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
    requires(std::invocable<const F&, Args...> && !std::same_as<F, FunctionRef>)
  FunctionRef(const F& callable) noexcept
      : callable_(static_cast<const void*>(std::addressof(callable))),
        call_([](const void* target, Args... args) -> Result {
          return (*static_cast<const F*>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace plait::detail
