#pragma once

// Submits a cluster's body so that `Origins` learns how its operation ends. It is not part of the
// supported interface.

#include <cstdint>
#include <functional>
#include <span>
#include <type_traits>
#include <utility>

#include "plait/mpi/replica.h"

namespace plait::detail::mpi {

/// A variable, by its address, and whether an operation uses its value or changes it.
struct VarUse {
  VarUse() = default;
  VarUse(const Var& its_var, Operand::Use use) noexcept
      : var(std::hash<Var>()(its_var) & (UINT64_MAX >> 2U)),
        is_input(use != Operand::overwrites),
        is_output(use != Operand::reads) {}

  // Packed, so that a typical closure still fits in its operation's record.
  std::uint64_t var : 62 = 0;
  bool is_input : 1 = false;
  bool is_output : 1 = false;
};

/// How one operation has ended, as far as its closure can tell.
struct Ending {
  std::uint64_t push;
  bool always;
  bool returned = false;  ///< The closure has been called, and the last call did not throw.
};

void record(Origins& origins, const Ending& ending, std::span<const VarUse> uses) noexcept;

/// The engine destroys a closure, even one that it skips, before the operation's successors start.
template <class Inner, class Uses>
class Watched {
 public:
  Watched(Inner&& inner, Origins& origins, Ending ending, Uses uses)
      : inner_(std::move(inner)), origins_(&origins), ending_(ending), uses_(std::move(uses)) {}
  Watched(Watched&& other) noexcept(std::is_nothrow_move_constructible_v<Inner>)
      : inner_(std::move(other.inner_)),
        origins_(std::exchange(other.origins_, nullptr)),
        ending_(other.ending_),
        uses_(std::move(other.uses_)) {}
  ~Watched() {
    if (origins_ != nullptr) record(*origins_, ending_, uses_);
  }

  void operator()(Context& context) {
    ending_.returned = false;
    inner_(context);
    ending_.returned = true;
  }

 private:
  Inner inner_;
  Origins* origins_;
  Ending ending_;
  Uses uses_;
};

/// Does what `Engine::submit` does, with the closure in a `Watched`. The last of `uses` is left for
/// the result.
template <class Uses, class F, class... Items>
Local submit_watched(const PushTarget& target, Uses uses, const PushOptions& options, F&& body,
                     Items&&... items) {
  using Inner = Closure<std::decay_t<F>, ArgumentsOf<Items...>>;
  using Returned = typename Inner::Returned;
  const auto result =
      make_empty_value<typename Outcome<Returned>::Result>(target.engine, options.name.view());
  uses.back() = {result.var(), Operand::overwrites};
  const Listed<std::remove_cvref_t<Items>..., Access> listed(overwrites(result.var()), items...,
                                                             target.joined);
  Inner inner{std::forward<F>(body), std::tuple_cat(argument_of(std::forward<Items>(items))...),
              Outcome<Returned>(result)};
  if constexpr (std::is_pointer_v<std::decay_t<F>>) {
    if (inner.body == nullptr) throw Error("submit: the body is a null function pointer");
  }
  Watched<Inner, Uses> watched(std::move(inner), target.origins, {target.push, options.always},
                               std::move(uses));
  with_body<false>(std::move(watched), [&](Body erased) {
    push_closure(target.engine, listed.accesses(), erased, Inner::calls, options, listed.site());
  });
  return Local::of(result);
}

}  // namespace plait::detail::mpi
