#pragma once

#include <algorithm>
#include <cstdint>

#include "portable/portable.h"

namespace plait::detail {

/// The elements of scratch that one matrix needs.
[[nodiscard]] PLAIT_PORTABLE inline std::int64_t matching_scratch(std::int64_t n, std::int64_t m) {
  return 2 * std::min(n, m) + 1;
}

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
  PLAIT_PORTABLE GreedyMatcher(const T* scores, std::int64_t n, std::int64_t m, std::int64_t* rows,
                               std::int64_t* cols, T threshold)
      : scores_(scores), n_(n), m_(m), rows_(rows), cols_(cols), threshold_(threshold) {}

  PLAIT_PORTABLE void match(std::int64_t topk, std::int64_t* scratch) const {
    for (std::int64_t row = 0; row < n_; ++row) rows_[row] = -1;
    for (std::int64_t col = 0; col < m_; ++col) cols_[col] = -1;
    for (std::int64_t row = 0; row < n_; ++row) {
      if (rows_[row] < 0) follow(row, scratch);
    }
    if (topk > 0) keep_best(topk, scratch);
  }

 private:
  PLAIT_PORTABLE static bool better(T a, T b) { return ascending ? a < b : a > b; }

  // The first best of the `count` scores at `line`, `step` apart, whose partner is free; or -1.
  PLAIT_PORTABLE std::int64_t best_free(const T* line, std::int64_t step,
                                        const std::int64_t* partners, std::int64_t count) const {
    std::int64_t best = -1;
    T bar = threshold_;
    for (std::int64_t i = 0; i < count; ++i) {
      if (better(line[i * step], bar) && partners[i] < 0) [[unlikely]] {
        bar = line[i * step];
        best = i;
      }
    }
    return best;
  }

  // Rows stand at the even places of `path`, and columns at the odd ones.
  PLAIT_PORTABLE void follow(std::int64_t start, std::int64_t* path) const {
    path[0] = start;
    for (std::int64_t last = 0; last >= 0;) {
      const bool at_row = last % 2 == 0;
      const std::int64_t here = path[last];
      const std::int64_t next = at_row ? best_free(scores_ + here * m_, 1, cols_, m_)
                                       : best_free(scores_ + here, m_, rows_, n_);
      if (next < 0) return;  // Only the start can lack a partner: the others have a predecessor.
      if (last > 0 && next == path[last - 1]) {
        (at_row ? rows_ : cols_)[here] = next;
        (at_row ? cols_ : rows_)[next] = here;
        last -= 2;
      } else if (last + 1 == matching_scratch(n_, m_)) {
        return;  // Reached only if foreign code changes the scores meanwhile.
      } else {
        path[++last] = next;
      }
    }
  }

  // A greedy pass that stops after `count` matches has taken the best `count` of a full pass.
  // Picking them one by one takes fewer steps than the matrix has cells.
  PLAIT_PORTABLE void keep_best(std::int64_t count, std::int64_t* matched) const {
    std::int64_t left = 0;
    for (std::int64_t row = 0; row < n_; ++row) {
      if (rows_[row] >= 0) matched[left++] = row;
    }
    if (left <= count) return;
    for (; count > 0; --count) {
      std::int64_t best = 0;
      for (std::int64_t i = 1; i < left; ++i) {
        if (comes_before(matched[i], matched[best])) best = i;
      }
      matched[best] = matched[--left];
    }
    for (std::int64_t i = 0; i < left; ++i) {
      cols_[rows_[matched[i]]] = -1;
      rows_[matched[i]] = -1;
    }
  }

  // For two matched rows.
  [[nodiscard]] PLAIT_PORTABLE bool comes_before(std::int64_t a, std::int64_t b) const {
    const T first = scores_[a * m_ + rows_[a]];
    const T second = scores_[b * m_ + rows_[b]];
    return first == second ? a < b : better(first, second);
  }

  const T* scores_;
  std::int64_t n_;
  std::int64_t m_;
  std::int64_t* rows_;
  std::int64_t* cols_;
  T threshold_;
};

}  // namespace plait::detail
