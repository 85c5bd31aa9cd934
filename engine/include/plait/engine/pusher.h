#pragma once

#include <concepts>
#include <source_location>
#include <type_traits>
#include <utility>

#include "plait/engine/body.h"
#include "plait/engine/options.h"
#include "plait/engine/signature.h"
#include "plait/engine/submission.h"
#include "plait/engine/var.h"

namespace plait::detail {

class ScopeState;

template <class F>
concept NotOptions = !std::same_as<std::remove_cvref_t<F>, PushOptions>;

/// The members with which an `Engine` or a `Scope` takes operations.
class Pusher {
 protected:
  using Site = std::source_location;

 public:
  Pusher(const Pusher&) = delete;
  Pusher& operator=(const Pusher&) = delete;

  /// Appends an operation whose body is `body()` or `body(Context&)`, and may return a `Task`. If
  /// it throws (`Error` for an empty or foreign variable or a bad option, or `std::bad_alloc`),
  /// nothing was pushed.
  template <SyncBody F>
  void push(AccessList accesses, F&& body, const PushOptions& options = {},
            Site site = Site::current()) {
    if constexpr (ReturnsTask<F>) {
      push_task(*this, accesses, std::forward<F>(body), options, site);
    } else {
      append<false>(accesses, std::forward<F>(body), options, site);
    }
  }

  /// Pushes a body that is `body(Completion)` or `body(Context&, Completion)`. The operation ends
  /// once the body has returned and the completion has fired or been dropped.
  template <AsyncBody F>
  void push_async(AccessList accesses, F&& body, const PushOptions& options = {},
                  Site site = Site::current()) {
    static_assert(!ReturnsTask<F, Completion>,
                  "plait: a body that returns a Task needs no Completion; use push or submit");
    append<true>(accesses, std::forward<F>(body), options, site);
  }

  /// `submit(options, body, accesses...)` is `push` with data. The options may be left out, and an
  /// access may be a span of them. The body gets an optional `Context&`, and then an argument for
  /// each access of a `Value` or of a range of them. What it returns, or its `Task` does, becomes
  /// the result.
  ///
  /// The default arguments only learn the caller's line, which takes at most five accesses.
  template <class F, class A = Site, class B = Site, class C = Site, class D = Site, class E = Site,
            class G = Site, class... More>
  auto submit(const PushOptions& options, F&& body, A&& a = Site::current(),
              B&& b = Site::current(), C&& c = Site::current(), D&& d = Site::current(),
              E&& e = Site::current(), G&& g = Site::current(), More&&... more) {
    if constexpr (constexpr Diagnosis found = diagnose<F, A, B, C, D, E, G, More...>();
                  found.mistake != Mistake::none) {
      return Refused<found.mistake, found.place>();
    } else {
      return detail::submit(*this, options, std::forward<F>(body), std::forward<A>(a),
                            std::forward<B>(b), std::forward<C>(c), std::forward<D>(d),
                            std::forward<E>(e), std::forward<G>(g), std::forward<More>(more)...);
    }
  }
  template <NotOptions F, class A = Site, class B = Site, class C = Site, class D = Site,
            class E = Site, class G = Site, class... More>
  auto submit(F&& body, A&& a = Site::current(), B&& b = Site::current(), C&& c = Site::current(),
              D&& d = Site::current(), E&& e = Site::current(), G&& g = Site::current(),
              More&&... more) {
    if constexpr (constexpr Diagnosis found = diagnose<F, A, B, C, D, E, G, More...>();
                  found.mistake != Mistake::none) {
      return Refused<found.mistake, found.place>();
    } else {
      return detail::submit(*this, {}, std::forward<F>(body), std::forward<A>(a),
                            std::forward<B>(b), std::forward<C>(c), std::forward<D>(d),
                            std::forward<E>(e), std::forward<G>(g), std::forward<More>(more)...);
    }
  }

  // These two only explain braces in the places where `push` has them. Being const, they lose to
  // the others.
  template <NotOptions F, class A = PushOptions, class B = PushOptions, class C = PushOptions,
            class D = PushOptions, class E = PushOptions, class G = PushOptions>
  auto submit(F&&, A&& = {}, B&& = {}, C&& = {}, D&& = {}, E&& = {}, G&& = {}) const {
    return Refused<Mistake::late_options, 0, F>();
  }
  template <class F>
  auto submit(AccessList, F&&, const PushOptions& = {}) const {
    return Refused<Mistake::late_body, 0, F>();
  }

 protected:
  Pusher() noexcept = default;
  ~Pusher() = default;

  friend struct Internals;
  Runtime* runtime_ = nullptr;
  ScopeState* scope_ = nullptr;  ///< Null in an engine.

 private:
  template <bool async, class F>
  void append(AccessList accesses, F&& body, const PushOptions& options, Site site) {
    with_body<async>(std::forward<F>(body), [&](Body erased) {
      push_closure(*this, accesses, erased, Calls::once, options, site);
    });
  }
};

}  // namespace plait::detail
