#pragma once

#include <cstdint>

#include "plait/ops/array.h"

namespace plait {

namespace detail {
struct RngState;
}

struct UniformOptions {
  double low = 0;
  double high = 1;
  DType dtype = DType::float32;
  /// Where the values are drawn. They are the same on every device.
  Device device = {};
};

struct NormalOptions {
  double mean = 0;
  double stddev = 1;
  DType dtype = DType::float32;
};

/// A stream of random numbers (Philox4x32-10). Each draw takes its part of the stream at the call,
/// so values depend on the seed and the order of calls alone. A copy repeats what the original will
/// draw. One thread at a time may use it.
///
/// A compute body may use a generator that it has made, or that its operation names in `writes`.
/// Any other use there throws `Error`. Elsewhere, a use waits for the operations that name it.
class Rng {
 public:
  /// Its arrays live on `engine`.
  explicit Rng(std::uint64_t seed, Engine& engine = default_engine())
      : var_(engine.var()), seed_(seed) {}

  /// A copy is another generator, which no operation has named.
  Rng(const Rng& other);
  Rng(Rng&&) noexcept = default;
  Rng& operator=(const Rng& other);
  Rng& operator=(Rng&&) noexcept = default;
  ~Rng() = default;

  /// For `writes`, `wait` and `clear_failure`.
  operator const Var&() const noexcept { return var_; }

  /// Starts again from `seed`. Draws that are still queued are not affected.
  void seed(std::uint64_t seed);

  /// Values in [low, high), also after rounding. Throws `TypeError` unless the dtype is a real
  /// floating-point one, and `ValueError` unless the bounds are finite in it and `low <= high`.
  [[nodiscard]] Array uniform(const Shape& shape, const UniformOptions& options = {});

  /// Normally distributed values. Throws `TypeError` unless the dtype is a real floating-point one,
  /// and `ValueError` unless both parameters are finite and `stddev` is not negative.
  [[nodiscard]] Array normal(const Shape& shape, const NormalOptions& options = {});

  /// Integers in [low, high). Throws `TypeError` unless the dtype is an integer one, and
  /// `ValueError` if the range is empty or the dtype cannot hold it.
  [[nodiscard]] Array integers(const Shape& shape, std::int64_t low, std::int64_t high,
                               DType dtype = DType::int64);

 private:
  friend struct detail::RngState;

  void await_turn(const char* caller) const;

  template <class Distribution>
  Array draw(const char* name, const Shape& shape, DType dtype, const Distribution& distribution,
             Device device = {});

  Var var_;  // Leads to the engine, and stays safe to use after that has ended.
  std::uint64_t seed_ = 0;
  std::uint64_t next_block_ = 0;
};

}  // namespace plait
