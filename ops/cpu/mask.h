#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "plait/engine/context.h"

namespace plait::detail {

/// A copy of a mask, with a bit for each element. Foreign code may change the mask itself after it
/// has been counted.
class MaskBits {
 public:
  MaskBits() = default;
  /// Any byte but 0 marks its element.
  MaskBits(const std::byte* flags, std::int64_t size);

  /// How many elements are marked.
  [[nodiscard]] std::int64_t count() const noexcept { return count_; }

  /// Calls `visit` with each marked position, in rising order.
  void for_each(const auto& visit) const {
    for (std::int64_t i = 0; i < std::ssize(words_); ++i) {
      for (std::uint64_t word = words_[i]; word != 0; word &= word - 1)
        visit(64 * i + std::countr_zero(word));
    }
  }

  enum class Direction : std::uint8_t { to_packed, to_spread };
  /// Copies between the marked items of `spread` and those of `packed`, which has no others.
  /// Without a context, it works on this thread.
  void copy(const Context* context, Direction direction, std::byte* packed, std::byte* spread,
            std::int64_t item_bytes) const;

 private:
  std::vector<std::uint64_t> words_;
  std::vector<std::int64_t> counts_;  // Of the marks before each parallel piece but the first.
  std::int64_t count_ = 0;
};

}  // namespace plait::detail
