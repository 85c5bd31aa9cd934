#pragma once

// Operators for detection and tracking. They take any real dtype, and treat booleans and integers
// as float64. A complex dtype throws `TypeError`, and a wrong shape `ValueError`.

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>

#include "plait/ops/array.h"

namespace plait {

namespace detail {
/// A number in an option struct that must be given: leaving it out does not compile.
class RequiredNumber {
 public:
  template <std::convertible_to<double> T>
  constexpr RequiredNumber(T value) noexcept : value_(static_cast<double>(value)) {}
  constexpr operator double() const noexcept { return value_; }

 private:
  double value_;
};
}  // namespace detail

enum class BoxFormat : std::uint8_t {
  corner,  ///< x1, y1, x2, y2
  center,  ///< x, y, width, height
};

/// The intersection over union of every box of `a` with every box of `b`, and 0 where there is no
/// overlap or no area. Boxes lie along the last axis, and the result has the other axes of `a`,
/// then those of `b`.
[[nodiscard]] Array box_iou(const Array& a, const Array& b, BoxFormat format = BoxFormat::corner);

/// The intersections over union within each batch: `(..., N, 4)` and `(..., M, 4)` give `(..., N,
/// M)`. The other axes broadcast.
[[nodiscard]] Array batched_box_iou(const Array& a, const Array& b,
                                    BoxFormat format = BoxFormat::corner);

struct BoxCoding {
  /// What the four offsets are divided by.
  std::array<double, 4> stds = {1, 1, 1, 1};
  BoxFormat format = BoxFormat::corner;
  /// Unset means `format`.
  std::optional<BoxFormat> anchor_format = {};
  /// In decoding, the most that the logarithm of a box's size over its anchor's may be.
  std::optional<double> clip = {};
};

/// The offsets of boxes from their anchors, as detectors predict them: the centre's shift over the
/// anchor's size, and the logarithms of the ratios of sizes. Both are `(..., 4)`, and broadcast.
[[nodiscard]] Array box_encode(const Array& boxes, const Array& anchors,
                               const BoxCoding& coding = {});
/// The boxes that such offsets stand for.
[[nodiscard]] Array box_decode(const Array& offsets, const Array& anchors,
                               const BoxCoding& coding = {});

/// MXNet's arguments and defaults. Both thresholds are strict.
struct NmsOptions {
  /// A box is suppressed by a better one if their IoU is above this.
  double overlap_thresh = 0.5;
  /// A box is a candidate if its score is above this, once this is rounded to the boxes' dtype.
  double valid_thresh = 0;
  /// If positive, only this many of the best candidates are considered.
  std::int64_t topk = -1;
  /// The column of the first of the four coordinates.
  int coord_start = 2;
  int score_index = 1;
  /// The column of the class, or -1 if there is none.
  int id_index = -1;
  /// Boxes of this class are not candidates.
  int background_id = -1;
  /// Whether boxes of different classes suppress each other too.
  bool force_suppress = false;
  BoxFormat in_format = BoxFormat::corner;
  BoxFormat out_format = BoxFormat::corner;
};

/// Non-maximum suppression in each `(N, K)` matrix of `boxes`, which has a box to a row. The result
/// has the same shape: the survivors by falling score, ties in input order, and then rows of -1.
[[nodiscard]] Array box_nms(const Array& boxes, const NmsOptions& options = {});

/// The int64 `(..., N)` rows of `boxes` that `box_nms` keeps, in its order, and then -1.
[[nodiscard]] Array box_nms_indices(const Array& boxes, const NmsOptions& options = {});

struct MatchingOptions {
  /// A score must be strictly better than this, once this is rounded to the scores' dtype.
  detail::RequiredNumber threshold;
  /// Whether lower scores are better.
  bool ascending = false;
  /// If positive, the most matches in each matrix.
  std::int64_t topk = -1;
};

/// int64 indices, and -1 where there is no match.
struct Matching {
  Array rows;  ///< `(..., N)`: the column that each row is matched to.
  Array cols;  ///< `(..., M)`: the row that each column is matched to.
};

/// Matches rows to columns in each `(N, M)` matrix of `scores`, greedily: best cell first, ties in
/// row-major order, taking a cell if its row and column are free. NaN never matches. It takes time
/// in proportion to the number of cells.
[[nodiscard]] Matching bipartite_matching(const Array& scores, const MatchingOptions& options);

}  // namespace plait
