#pragma once

// The one way in which an operator reaches the engine.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <utility>

#include "plait/engine/detail/built_in.h"
#include "plait/ops/array.h"
#include "plait/storage/detail/memory.h"

namespace plait::detail {

struct Step;

/// What an operator does. Its second argument has the first element of each operand.
using Kernel = std::function<void(Context&, std::byte* const*)>;

/// An array and what a kernel does with it.
struct Operand {
  const Array* array;
  Mode mode;
};

[[nodiscard]] inline Operand input(const Array& array) { return {&array, Mode::read}; }
/// The kernel sets every element.
[[nodiscard]] inline Operand output(const Array& array) { return {&array, Mode::overwrite}; }
/// The kernel reads the old elements, or sets only some.
[[nodiscard]] inline Operand updated(const Array& array) { return {&array, Mode::write}; }

/// Where an operand starts. The access list keeps the memory alive, so a closure needs no handle.
struct Place {
  [[nodiscard]] std::byte* first(const Context& context) const {
    return memory->data(&context) + byte_offset;
  }

  Memory* memory;
  std::int64_t byte_offset;
};

struct LaunchOptions {
  /// The user's call, if known.
  std::source_location site = {};
  /// The operands must be there too, unless this is a transfer on the copy lane.
  Device device = {};
  Lane lane = Lane::compute;
  /// Roughly the nanoseconds that it takes for each element of its largest operand.
  double cost = 64;
  /// Whether some data makes it fail. A `site` says so too.
  bool may_fail = false;
};

/// Some work in nanoseconds, kept small enough to be added up.
[[nodiscard]] inline std::chrono::nanoseconds duration_of(double work) noexcept {
  constexpr double day = 1e14;
  return std::chrono::nanoseconds(static_cast<std::int64_t>(std::min(work, day)));
}

/// Whether operators fuse, and small ones run at the call. It is what `PLAIT_FUSE` says unless set.
/// Throws `Error` for a bad value there.
[[nodiscard]] bool fusion_is_on();
void set_fusion(bool on) noexcept;

/// The nanoseconds of work up to which an operation would cost about as much as the work itself.
inline constexpr double brief_work = 4000;

/// Runs a kernel of at most `brief_work` at once, if the operands are ready and need no check.
/// Otherwise it returns false, and a `Launch` must follow. The first operand is the only result.
[[nodiscard]] bool run_briefly(std::span<const Operand> operands,
                               FunctionRef<void(std::byte* const*)> kernel);

/// One call of an operator. It borrows its arguments. The first operand must be one that is
/// written.
class Launch {
 public:
  static constexpr std::size_t max_operands = 4;

  /// Checks the operands.
  Launch(const char* name, std::span<const Operand> operands, const LaunchOptions& options);

  [[nodiscard]] const char* name() const noexcept { return name_; }
  [[nodiscard]] double cost() const noexcept { return options_.cost; }
  /// The elements of its largest operand.
  [[nodiscard]] std::int64_t largest() const noexcept { return largest_; }
  [[nodiscard]] AccessList accesses() const noexcept {
    return std::span(accesses_).first(operands_.size());
  }
  [[nodiscard]] std::span<const Place> places() const noexcept {
    return std::span(places_).first(operands_.size());
  }

  /// Runs the kernel in a body that owns all the operands, or else at once if it is small and they
  /// are ready. Otherwise it calls `later`, which must queue it. If foreign code shares an operand
  /// and could conflict, this is also a wait.
  void run_or_queue(FunctionRef<void(Context&, std::byte* const*)> kernel,
                    FunctionRef<void()> later) const;
  /// Adds the operator to the calling thread's tape, or pushes it if it cannot wait there.
  void queue(std::unique_ptr<Step> step) const;
  void queue(Kernel kernel) const;

 private:
  [[nodiscard]] BuiltInOptions built_in_options() const noexcept;
  [[nodiscard]] bool is_built_in() const noexcept {
    return options_.device.is_cpu() && options_.lane == Lane::compute;
  }
  [[nodiscard]] bool may_fail() const noexcept {
    return options_.may_fail || options_.site.line() != 0;
  }
  [[nodiscard]] bool shared() const noexcept;

  const char* name_;
  std::span<const Operand> operands_;
  const LaunchOptions& options_;
  Engine& engine_;
  std::array<Access, max_operands> accesses_;
  std::array<Place, max_operands> places_;
  std::int64_t largest_ = 0, bytes_ = 0;  // Of an operand.
  bool shared_ = false;
};

/// Has `kernel(context, data)` run in its turn, where `data[i]` points at the first element of
/// `operands[i]`.
template <std::size_t count, class AnyKernel>
  requires(count <= Launch::max_operands)
void launch(const char* name, const Operand (&operands)[count], AnyKernel kernel,
            const LaunchOptions& options = {}) {
  const Launch call(name, operands, options);
  call.run_or_queue(kernel, [&] { call.queue(std::move(kernel)); });
}

}  // namespace plait::detail
