#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "portable/box.h"

namespace plait::detail {

/// Non-maximum suppression of one row-major matrix of boxes.
template <class T>
class Suppressor {
 public:
  struct Candidate {
    Box<T> box;
    T score;
    T id;
    std::int64_t row;
  };

  /// `valid` is the score threshold, rounded.
  Suppressor(const NmsOptions& options, T valid, std::int64_t width)
      : options_(options), valid_(valid), width_(width) {}

  /// `scratch` has a place for each row.
  void run(T* result, const T* boxes, std::span<Candidate> scratch) const {
    const std::span<Candidate> ranked = best_first(boxes, scratch);
    const auto limit = static_cast<T>(options_.overlap_thresh);
    T* next = result;
    auto kept = ranked.begin();
    for (const Candidate& candidate : ranked) {
      const auto suppresses = [&](const Candidate& better) {
        return (options_.force_suppress || better.id == candidate.id) &&
               iou(better.box, candidate.box) > limit;
      };
      if (std::any_of(ranked.begin(), kept, suppresses)) continue;
      std::copy_n(boxes + candidate.row * width_, width_, next);
      if (options_.out_format != options_.in_format) {
        candidate.box.write(next + options_.coord_start, options_.out_format);
      }
      next += width_;
      *kept++ = candidate;
    }
    std::fill(next, result + std::ssize(scratch) * width_, -1);
  }

 private:
  std::span<Candidate> best_first(const T* boxes, std::span<Candidate> scratch) const {
    const bool classes = options_.id_index >= 0;
    auto end = scratch.begin();
    for (std::int64_t row = 0; row < std::ssize(scratch); ++row) {
      const T* fields = boxes + row * width_;
      const T score = fields[options_.score_index];
      const T id = classes ? std::trunc(fields[options_.id_index]) : 0;
      if (score > valid_ && !(classes && id == static_cast<T>(options_.background_id))) {
        *end++ = {Box<T>::at(fields + options_.coord_start, options_.in_format), score, id, row};
      }
    }
    const auto before = [](const Candidate& a, const Candidate& b) {
      return a.score == b.score ? a.row < b.row : a.score > b.score;
    };
    if (options_.topk > 0 && options_.topk < end - scratch.begin()) {
      std::nth_element(scratch.begin(), scratch.begin() + options_.topk, end, before);
      end = scratch.begin() + options_.topk;
    }
    std::sort(scratch.begin(), end, before);
    return {scratch.begin(), end};
  }

  NmsOptions options_;
  T valid_;
  std::int64_t width_;
};

}  // namespace plait::detail
