#pragma once

// Inline execution: work that a body does at the call, on variables that its operation names or
// that it has made. It is not part of the supported interface.

#include <cstddef>
#include <exception>
#include <optional>
#include <source_location>
#include <span>
#include <string_view>

#include "plait/engine.h"

namespace plait::detail {

/// How the running operation named all that the access is to, if it did.
[[nodiscard]] std::optional<Mode> declared(const Context& context, const Access& access);

/// Whether the body that the calling thread is in has made `var`, and no write to it was pushed.
[[nodiscard]] bool is_fresh(const Var& var) noexcept;

/// False in a compute or copy body.
[[nodiscard]] bool may_wait() noexcept;

/// Has the calling body count as having declared these too. The caller must see to their order, and
/// keep their variables alive. Call it once, as the body starts.
void borrow(const Engine& engine, AccessList accesses);

/// Lets every body that is pushed from now on read `var` without declaring it. It must hold its
/// last value. A call from a compute or copy body has no effect, since its place in the order
/// depends on time.
void mark_constant(const Var& var) noexcept;

/// Calls `callback`, which a body runs on behalf of other code. Its operators may leave the body.
void run_callback(const Engine& engine, FunctionRef<void()> callback);

struct InlineOptions {
  std::string_view name = {};
  std::source_location site = {};
  /// Whether it is worth letting go of the interpreter's lock.
  bool lengthy = false;
};

/// An attempt at some accesses, by the body that the calling thread is in. It succeeds if they are
/// all the body's own, and then no other thread can push a conflicting operation while it lives.
///
/// A variable that a body has made is its own until such an operation is pushed. A body on a stream
/// has none.
class InlineExecution {
 public:
  /// `accesses` must outlast the object.
  InlineExecution(const Engine& engine, AccessList accesses);
  InlineExecution(const InlineExecution&) = delete;
  InlineExecution& operator=(const InlineExecution&) = delete;
  ~InlineExecution() { give_up(); }

  explicit operator bool() const noexcept { return body_ != nullptr; }
  void give_up() noexcept {
    if (body_ != nullptr) leave(accesses_.size());
  }

  /// Whether it would be wrong to push these accesses instead. At the end of the order, a declared
  /// variable may have later values. And only a blocking body may use one that it neither declared
  /// nor made.
  [[nodiscard]] bool forbids_push() const noexcept { return forbids_push_; }
  /// The index of the first access that the operation should have declared.
  [[nodiscard]] std::optional<std::size_t> undeclared() const noexcept { return undeclared_; }

  // These members need the attempt to have succeeded.

  /// The `OpError` of a failed input, or null. If `taken`, that counts as reported.
  [[nodiscard]] std::exception_ptr failure(bool taken) const;
  /// Calls `work` as if it were an operation whose turn has come. A failure goes to the outputs if
  /// the body has made them all, and is otherwise thrown as `OpError`.
  void run(FunctionRef<void(Context&)> work, const InlineOptions& options) const;

 private:
  void leave(std::size_t count) noexcept;

  Runtime& runtime_;
  std::span<const Access> accesses_;
  Operation* body_;
  bool forbids_push_ = false;
  std::optional<std::size_t> undeclared_;
};

}  // namespace plait::detail
