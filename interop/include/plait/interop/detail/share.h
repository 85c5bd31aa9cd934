#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>

#include "plait/storage/buffer.h"

namespace plait::detail {

/// Foreign code's use of a buffer, in some mode. While this lives, operators that could conflict
/// with that use finish before they return.
class Share {
 public:
  Share(Buffer buffer, Mode mode);
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share();

  /// Lets `buffer_around` find the buffer, whose memory must have been allocated.
  void publish();

  /// A published buffer on the CPU that has these bytes, and is shared for writing unless `mode` is
  /// `read`. An empty handle if there is none.
  [[nodiscard]] static Buffer buffer_around(std::span<const std::byte> bytes, Mode mode);

 private:
  using ByAddress = std::multimap<const std::byte*, const Share*>;
  struct Published;
  [[nodiscard]] static Published& published();

  Buffer buffer_;
  Mode mode_;
  std::optional<ByAddress::iterator> entry_;
};

}  // namespace plait::detail
