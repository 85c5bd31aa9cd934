#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plait::detail {

/// Greedy matching of one row-major matrix, without sorting.
///
/// A cell that is the best of both its row and its column, among the free ones, is in the greedy
/// matching whatever the other cells are. Going from a row to its best column, from there to that
/// column's best row and so on reaches such a cell, since each step improves. Once it is taken, the
/// rest of the path is still good. So every row and column joins the path at most once and there
/// are O(N) scans of a row and O(M) of a column.
template <class T, bool ascending>
class GreedyMatcher {
 public:
  /// The elements of scratch that `match` needs.
  static std::int64_t scratch_size(std::int64_t rows, std::int64_t cols) {
    return 2 * std::min(rows, cols) + 1;
  }

  GreedyMatcher(const T* scores, std::span<std::int64_t> rows, std::span<std::int64_t> cols,
                T threshold)
      : scores_(scores), rows_(rows), cols_(cols), threshold_(threshold) {}

  void match(std::int64_t topk, std::span<std::int64_t> scratch) const {
    std::ranges::fill(rows_, -1);
    std::ranges::fill(cols_, -1);
    for (std::int64_t row = 0; row < std::ssize(rows_); ++row) {
      if (rows_[row] < 0) follow(row, scratch.data());
    }
    if (topk > 0) keep_best(topk, scratch.data());
  }

 private:
  static bool better(T a, T b) { return ascending ? a < b : a > b; }

  // The first best of the scores at `line`, `step` apart, whose partner is free; or -1.
  std::int64_t best_free(const T* line, std::int64_t step, std::span<std::int64_t> partners) const {
    std::int64_t best = -1;
    T bar = threshold_;
    for (std::int64_t i = 0; i < std::ssize(partners); ++i) {
      if (better(line[i * step], bar) && partners[i] < 0) [[unlikely]] {
        bar = line[i * step];
        best = i;
      }
    }
    return best;
  }

  // Rows stand at the even places of `path`, and columns at the odd ones.
  void follow(std::int64_t start, std::int64_t* path) const {
    const std::int64_t width = std::ssize(cols_);
    path[0] = start;
    for (std::int64_t last = 0; last >= 0;) {
      const bool at_row = last % 2 == 0;
      const std::int64_t here = path[last];
      const std::int64_t next = at_row ? best_free(scores_ + here * width, 1, cols_)
                                       : best_free(scores_ + here, width, rows_);
      if (next < 0) return;  // Only the start can lack a partner: the others have a predecessor.
      if (last > 0 && next == path[last - 1]) {
        (at_row ? rows_ : cols_)[here] = next;
        (at_row ? cols_ : rows_)[next] = here;
        last -= 2;
      } else if (last == 2 * std::min(std::ssize(rows_), width)) {
        return;  // Reached only if foreign code changes the scores meanwhile.
      } else {
        path[++last] = next;
      }
    }
  }

  // A greedy pass that stops after `count` matches has taken the best `count` of a full pass.
  void keep_best(std::int64_t count, std::int64_t* matched) const {
    std::int64_t* end = matched;
    for (std::int64_t row = 0; row < std::ssize(rows_); ++row) {
      if (rows_[row] >= 0) *end++ = row;
    }
    if (end - matched <= count) return;
    const auto score = [&](std::int64_t row) {
      return scores_[row * std::ssize(cols_) + rows_[row]];
    };
    std::nth_element(matched, matched + count, end, [&](std::int64_t a, std::int64_t b) {
      return score(a) == score(b) ? a < b : better(score(a), score(b));
    });
    for (const std::int64_t row : std::span(matched + count, end)) {
      cols_[rows_[row]] = -1;
      rows_[row] = -1;
    }
  }

  const T* scores_;
  std::span<std::int64_t> rows_;
  std::span<std::int64_t> cols_;
  T threshold_;
};

}  // namespace plait::detail
