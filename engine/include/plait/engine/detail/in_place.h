#pragma once

// Work that a body does there and then, on its own variables: those that its operation names, and
// those that it has made. It is not part of the supported interface.

#include <cstddef>
#include <exception>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <string_view>

#include "plait/engine.h"

namespace plait::detail {

/// How the running operation named all that the access is to, if it did.
[[nodiscard]] std::optional<Mode> declared(const Context& context, const Access& access);

/// Whether the body that the calling thread is in has made `var`, and nothing was pushed on that.
[[nodiscard]] bool is_fresh(const Var& var) noexcept;

/// Has that body count as having declared these too. The caller must see to their order, and keep
/// their variables alive. Call it once, as the body starts.
void borrow(const Engine& engine, AccessList accesses);

struct InPlaceOptions {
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
class InPlace {
 public:
  /// It borrows the list.
  InPlace(const Engine& engine, AccessList accesses);
  InPlace(const InPlace&) = delete;
  InPlace& operator=(const InPlace&) = delete;
  ~InPlace() { give_up(); }

  explicit operator bool() const noexcept { return body_ != nullptr; }
  void give_up() noexcept {
    if (body_ != nullptr) leave(accesses_.size());
  }

  /// Whether one is declared, or holds a result of work in place on such a one.
  [[nodiscard]] bool entangled() const noexcept { return entangled_; }
  struct Stranger {
    std::size_t index;
    bool made;  ///< By the body.
  };
  /// The first that is not the body's own.
  [[nodiscard]] std::optional<Stranger> stranger() const noexcept { return stranger_; }

  // These need it to have succeeded.

  /// The `OpError` of a failed input, or null. If `taken`, that counts as reported.
  [[nodiscard]] std::exception_ptr failure(bool taken) const;
  /// Calls `work` as if it were an operation whose turn has come. A failure goes to the outputs if
  /// the body has made them all, and is otherwise thrown as `OpError`.
  void run(FunctionRef<void(Context&)> work, const InPlaceOptions& options) const;

 private:
  void leave(std::size_t count) noexcept;

  Runtime& runtime_;
  std::span<const Access> accesses_;
  Operation* body_;
  bool entangled_ = false;
  std::optional<Stranger> stranger_;
};

/// Prints a warning about the body that the calling thread is in, once for each place in the
/// program.
void warn_about_body(const Engine& engine, FunctionRef<std::string()> text);

}  // namespace plait::detail
