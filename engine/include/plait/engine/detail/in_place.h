#pragma once

// Work that a body does there and then, on its own variables: those that its operation names, and
// those that it has made. It is not part of the supported interface.

#include <cstddef>
#include <optional>
#include <source_location>
#include <string_view>

#include "plait/engine.h"

namespace plait::detail {

/// How the running operation named `var`, if it did.
[[nodiscard]] std::optional<Mode> declared(const Context& context, const Var& var);

/// How some accesses stand to the body that the calling thread is in.
struct Standing {
  /// Whether the body may make them all. A variable that it has made is its own until a conflicting
  /// operation is pushed on that. A body on a stream may make none.
  bool in_place = false;
  /// Whether one is declared, or holds a result of work in place on such a one.
  bool entangled = false;
  /// The index of the first that is not its own.
  std::optional<std::size_t> stranger;
};
[[nodiscard]] Standing standing_of(const Engine& engine, AccessList accesses);

struct InPlaceOptions {
  std::string_view name = {};
  std::source_location site = {};
  /// Whether it is worth letting go of the interpreter's lock.
  bool lengthy = false;
};

/// Calls `work` as if it were an operation whose turn has come. The accesses must be `in_place`. A
/// failure goes to the outputs if the body has made them all, and is otherwise thrown as `OpError`.
void run_in_place(const Engine& engine, AccessList accesses, FunctionRef<void(Context&)> work,
                  const InPlaceOptions& options = {});

/// Prints a warning about the body that the calling thread is in, once for each place that pushes.
void warn_about_body(const Engine& engine, FunctionRef<std::string()> text);

}  // namespace plait::detail
