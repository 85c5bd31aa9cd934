#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <source_location>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/engine.h"
#include "plait/mpi/value.h"
#include "plait/mpi/watched.h"

namespace plait::detail::mpi {

struct Place {
  int rank;
};

template <class Item>
concept IsNamed = requires { typename std::remove_cvref_t<Item>::Type; };

/// What `submit` needs to know of something that follows the body.
template <class Item>
struct Traits {
  static constexpr bool places = std::same_as<Item, Place>;
  static constexpr bool waits = false;
  static constexpr bool is_range = false;
};
template <IsNamed Item>
struct Traits<Item> {
  static constexpr bool places = true;
  static constexpr bool waits = needs<typename Item::Type>() == Needs::waits;
  static constexpr bool is_range = Item::is_range;
};

// An item as the engine takes it. These are two steps, since an access borrows its value.
template <class Item>
auto local_of(const Item& item) {
  if constexpr (IsNamed<Item>) {
    return item.local();
  } else {
    return nullptr;
  }
}
template <class Item>
decltype(auto) access_to(const Item& item, const auto& local) {
  if constexpr (IsNamed<Item>) {
    return item.how(local);
  } else if constexpr (std::same_as<Item, Place>) {
    return std::source_location();
  } else {
    return item;
  }
}

template <class T>
T result_type(const Value<T>&);

}  // namespace plait::detail::mpi

namespace plait::mpi {

/// Among the accesses of `Cluster::submit`, it names the rank that runs the operation.
[[nodiscard]] constexpr detail::mpi::Place on(int rank) noexcept { return {rank}; }

struct ClusterOptions {
  /// How many copies a rank keeps of one other rank's values. The least recently used goes first.
  std::size_t copies = 256;
};

/// Runs one sequential program on many ranks, with the result of running it on one.
///
/// Every rank makes the same calls, and those of `Value::get`, in the same order and from the
/// thread that made the cluster. Any other thread or body gets an `Error`. If ranks diverge, later
/// operations are left out, and every wait throws an `OpError` that names the two lines.
class Cluster {
  using Site = std::source_location;

 public:
  /// Duplicates `host`, an `MPI_Comm`, on the terms of `Communicator`. `engine` runs this rank's
  /// operations, and must outlast the cluster.
  template <class MpiComm>
  explicit Cluster(MpiComm host, Engine& engine = default_engine(),
                   const ClusterOptions& options = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  /// Waits for this rank's operations and transfers. Whatever other ranks need of it later fails.
  ~Cluster();

  /// This process's rank, from 0 to `size() - 1`.
  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;

  /// Makes a value that lives on `owner`. There alone, an operation calls `make()` for its data.
  /// Throws `IndexError` if there is no such rank.
  template <class F>
  [[nodiscard]] auto value(int owner, F&& make, Site site = Site::current()) {
    constexpr bool callable = detail::SyncBody<F>;
    static_assert(callable,
                  "plait: a cluster's value takes a function that makes the data, as in "
                  "cluster.value(0, [] { return 42; })");
    if constexpr (callable) return push("value", {}, std::forward<F>(make), on(owner), site);
  }

  /// Submits `body` to the engine of one rank: that of `on(rank)`, or else the owner of the first
  /// value that it writes, or else reads, or else reduces. The result lives there. Copies of the
  /// other values travel there, and back if it modifies them. Other accesses apply on that rank
  /// alone.
  ///
  /// It never waits, but for backpressure. It throws `Error` for an empty or foreign value, and
  /// `IndexError` for a rank out of range. If the engine's `submit` throws, this rank leaves.
  template <class F, class A = Site, class B = Site, class C = Site, class D = Site, class E = Site,
            class G = Site, class... More>
  auto submit(const PushOptions& options, F&& body, const A& a = Site::current(),
              const B& b = Site::current(), const C& c = Site::current(),
              const D& d = Site::current(), const E& e = Site::current(),
              const G& g = Site::current(), const More&... more) {
    return push("submit", options, std::forward<F>(body), a, b, c, d, e, g, more...);
  }
  template <class F, class A = Site, class B = Site, class C = Site, class D = Site, class E = Site,
            class G = Site, class... More>
    requires(!std::same_as<std::remove_cvref_t<F>, PushOptions>)
  auto submit(F&& body, const A& a = Site::current(), const B& b = Site::current(),
              const C& c = Site::current(), const D& d = Site::current(),
              const E& e = Site::current(), const G& g = Site::current(), const More&... more) {
    return push("submit", {}, std::forward<F>(body), a, b, c, d, e, g, more...);
  }

  /// Waits as `Engine::wait_all` does, and then for the other ranks. If any has a failure to
  /// report, all throw `OpError`.
  void wait_all(Site site = Site::current());

 private:
  template <class F, class... Items>
  auto push(const char* caller, const PushOptions& options, F&& body, const Items&... items) {
    namespace own = detail::mpi;
    static_assert((own::Traits<Items>::places || ...),
                  "plait: this operation names none of the cluster's values, so name its rank with "
                  "plait::mpi::on(rank)");
    // The engine's `submit` also explains a body that does not fit its accesses.
    using Result = decltype(own::result_type(std::declval<Engine&>().submit(
        options, std::forward<F>(body), own::access_to(items, own::local_of(items))...)));

    constexpr bool grows = (own::Traits<Items>::is_range || ...);
    constexpr std::size_t most = (std::size_t{own::IsNamed<Items>} + ...);
    std::conditional_t<grows, std::vector<own::Operand>, std::array<own::Operand, most>> operands;
    std::size_t count = 0;
    own::Push request = {caller, own::type_of<Result>()};
    const auto describe = [&]<class Item>(const Item& item) {
      if constexpr (own::IsNamed<Item>) {
        item.list([&](own::Operand operand) {
          if constexpr (grows) operands.emplace_back();
          operands[count++] = operand;
        });
      } else if constexpr (std::same_as<Item, own::Place>) {
        request.rank = item.rank;
      } else if constexpr (std::same_as<Item, Site>) {
        if (request.site.line() == 0) request.site = item;
      }
    };
    (describe(items), ...);
    request.operands = operands;

    using Uses =
        std::conditional_t<grows, std::vector<own::VarUse>, std::array<own::VarUse, most + 1>>;
    const auto submit_here = [&](const own::PushTarget& target, const PushOptions& chosen) {
      Uses uses;
      if constexpr (grows) uses.resize(count + 1);
      for (std::size_t i = 0; const auto& [value, use] : operands)
        uses[i++] = {(*value)->local.var, use};
      return own::submit_watched(target, std::move(uses), chosen, std::forward<F>(body),
                                 own::access_to(items, own::local_of(items))...);
    };
    const auto run = [&](const own::PushTarget& target) {
      // A compute body may use only the arrays that it declares.
      constexpr bool waits =
          own::needs<Result>() == own::Needs::waits || (own::Traits<Items>::waits || ...);
      if (!waits || options.lane != Lane::compute) return submit_here(target, options);
      PushOptions blocking = options;
      blocking.lane = Lane::blocking;
      return submit_here(target, blocking);
    };
    return own::Handles::make<Result>(own::submit(flow_, request, run));
  }

  std::shared_ptr<detail::mpi::Flow> flow_;
};

}  // namespace plait::mpi
