#pragma once

// A variable with parts, which operations can name separately. It is not part of the supported
// interface.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "plait/engine.h"

namespace plait::detail {

struct Parts;

/// One way to divide a variable. The engine knows only the parts' numbers.
///
/// A failure belongs to the parts that were written. While the partition is *held*, so does the
/// order; otherwise an access to parts is ordered as one to the whole. Once another partition has
/// taken its place, such an access means the whole in all respects.
class Partition {
 public:
  explicit Partition(std::size_t count) noexcept : count_(count) {}
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  virtual ~Partition() = default;

  [[nodiscard]] std::size_t size() const noexcept { return count_; }
  /// An access to some parts, `first` among them. `for_each` interprets the 48 bits of `extent`.
  [[nodiscard]] Access access(std::size_t first, std::uint64_t extent, Mode mode) const noexcept;

  // These may be called under a lock of the engine's.

  [[nodiscard]] virtual bool same_as(const Partition& other) const noexcept = 0;
  /// Visits each part of an access, and says whether an overwrite covers it.
  virtual void for_each(std::size_t first, std::uint64_t extent,
                        FunctionRef<void(std::size_t, bool)> visit) const = 0;
  /// Visits its parts that overlap one of an older partition.
  virtual void for_each_overlap(const Partition& older, std::size_t part,
                                FunctionRef<void(std::size_t)> visit) const noexcept = 0;

 private:
  friend struct Internals;
  std::size_t count_;
  Parts* parts_ = nullptr;
};

/// Divides `var`, in push order, and holds the partition. The variable keeps that, or the same one
/// from before, for life. Returns null if a different one is held. Throws as a push does.
[[nodiscard]] const Partition* hold_partition(const Var& var, std::unique_ptr<Partition> partition);
void release_partition(const Partition& partition) noexcept;

/// The latest partition of the access's variable, or null. In a body that has named parts of it, or
/// if there is a `context` of one, it is theirs.
[[nodiscard]] const Partition* partition_of(const Access& access,
                                            const Context* context = nullptr) noexcept;

}  // namespace plait::detail
