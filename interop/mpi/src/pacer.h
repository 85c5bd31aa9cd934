#pragma once

// Keeps a cluster's thread from pushing far ahead of its rank's work. A rank often has no core to
// spare for pushing, so other ranks would wait for its first results meanwhile, and its operations'
// records would have left the cache by the time that they run.

#include <array>
#include <cstddef>
#include <cstdint>

#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/polling.h"

namespace plait::detail::mpi {

/// Pushes an operation that only joins its variables' histories, on no thread of its own.
inline void push_link(Engine& engine, AccessList accesses, const char* name) {
  with_body<false>([] {},
                   [&](Body nothing) {
                     push_direct(engine, accesses, nothing, {.name = name, .always = true}, {});
                   });
}

class Pacer {
 public:
  explicit Pacer(Engine& engine)
      : engine_(engine), stride_(stride_per_thread * static_cast<std::uint64_t>(engine.threads())) {
    for (Var& marker : markers_) marker = engine.var();
  }

  /// Takes the result of each operation. Now and then it waits for one from a few strides ago.
  void follow(const Var& result) {
    if (++count_ % stride_ != 0) return;
    const Var& marker = markers_.at(count_ / stride_ % markers_.size());
    (void)wait_for_writers(marker, longest_wait, "submit", [] { return false; });
    push_link(engine_, {reads(result), overwrites(marker)}, "pace");
  }

 private:
  static constexpr std::uint64_t stride_per_thread = 128;
  /// In seconds. Slower work loses nothing to a long lead, and may be waiting for a later push.
  static constexpr double longest_wait = 0.002;

  Engine& engine_;
  std::uint64_t stride_;
  std::uint64_t count_ = 0;
  std::array<Var, 4> markers_;
};

}  // namespace plait::detail::mpi
