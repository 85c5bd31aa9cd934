#pragma once

#include <cstddef>

#include "plait/engine/pusher.h"
#include "plait/engine/var.h"

namespace plait {

class Engine;

struct ScopeOptions {
  /// A push waits while this many of the scope's operations are pending. 0 means no limit. A push
  /// counts, but never waits, if it comes from one of those operations or from a compute body.
  std::size_t limit = 0;
};

/// One job's operations. It has the engine's `push`, `push_async` and `submit`, and never ends
/// before what it has pushed, so bodies may refer to whatever outlives it.
///
/// Once an operation has failed, later pushes throw as `wait` does, except those with `always`.
/// Any thread may call any member, operations too.
class Scope : public detail::Pusher {
 public:
  /// Throws `Error` in a compute body, or wherever else a wait would.
  explicit Scope(Engine& engine, const ScopeOptions& options = {});
  /// Waits, having cancelled first if an exception is in flight. Unless the scope has thrown, it
  /// leaves its failures for `Engine::wait_all`.
  ~Scope();

  /// Waits for its operations, and for those that they push to it. Throws the `OpError` of the
  /// earliest that failed, or else of the earliest that was cancelled.
  void wait();

  /// Its operations that have not started, later ones too, fail with `Cancelled`. Those with
  /// `always` still run. Bodies see it in `Context::stop_requested`. Never waits.
  void cancel() noexcept;

 private:
  friend struct detail::Internals;

  Var var_;  // Owns its state, and is read by each of its operations.
  int exceptions_;
};

}  // namespace plait
