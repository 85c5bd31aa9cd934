#pragma once

// Indexing by one mask or index array that chooses whole, packed rows. It needs no array of
// offsets.

#include <optional>

#include "cpu/mask.h"
#include "plait/ops/array.h"

namespace plait::detail {

/// Waits for the mask.
[[nodiscard]] MaskBits bits_of(const Array& mask, const char* caller);

/// `x[mask]`. Unset, with no effect, for other layouts and devices, and for a mask that may not
/// fit.
[[nodiscard]] std::optional<Array> read_marked(const Array& x, const Array& mask,
                                               const char* caller);

/// `x[mask] = source`. False, with no effect, where `read_marked` would be unset, and if the source
/// needs converting, broadcasting or copying.
[[nodiscard]] bool write_marked(const Array& x, const Array& mask, const Array& source,
                                const char* caller);

/// `x[indices]`. It waits for the indices, and throws `IndexError` for one that is out of range.
/// Unset, with no effect, for other layouts, dtypes and devices.
[[nodiscard]] std::optional<Array> read_listed(const Array& x, const Array& indices,
                                               const char* caller);

/// Sets the listed rows, and waits and throws as `read_listed` does. Returns false, having done
/// nothing, unless `source` is packed and has just their shape and dtype.
[[nodiscard]] bool write_listed(const Array& x, const Array& indices, const Array& source,
                                const char* caller);

}  // namespace plait::detail
