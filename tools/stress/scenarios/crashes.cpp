// The three memory faults that MXNet's users reported, as programs that must run clean.

#include <dlpack/dlpack.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "checks.h"
#include "plait/interop/dlpack.h"
#include "plait/ops/creation.h"
#include "plait/ops/detection.h"
#include "plait/ops/indexing.h"
#include "plait/ops/random.h"
#include "plait/storage/budget.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

using Ints = std::vector<std::int64_t>;

/// Reuses and scribbles on whatever small blocks are free.
void churn_the_heap() {
  std::vector<Ints> blocks;
  for (std::size_t i = 0; i < 1000; ++i) {
    blocks.emplace_back(1 + i % 80, -1);
    (void)full({2}, -1);
  }
  default_engine().wait_all();
}

// MXNet kept an export's data alive but not its shape, and gave null strides.
template <class Managed>
void export_and_drop_every_handle(Managed* (*export_it)(const Array&, const ExportOptions&)) {
  for (const std::size_t rank : {1UL, 7UL, 32UL}) {
    Ints shape(rank, 1);
    shape[0] = 2;
    Managed* managed = nullptr;
    {
      const Array x = zeros(shape, DType::int64);
      for (int i = 0; i < 100; ++i) assign(x, i);  // So that the last write is still queued.
      assign(x, array<std::int64_t>({0, 5}, shape));
      managed = export_it(x, {});
    }
    churn_the_heap();
    const DLTensor& tensor = managed->dl_tensor;
    const auto* data = static_cast<const std::int64_t*>(tensor.data);
    require(Ints(tensor.shape, tensor.shape + tensor.ndim) == shape, "an export lost its shape");
    require(Ints(tensor.strides, tensor.strides + rank) == Ints(rank, 1),
            "an export lost its strides");
    require(data[0] == 0 && data[1] == 5, "an export lost its data");
    require(memory_stats().live_bytes == 16, "an export does not hold just its own buffer");
    managed->deleter(managed);
    default_engine().wait_all();
    require(memory_stats().live_bytes == 0, "an export's deleter did not free its buffer");
    count_operations(1);
  }
}

/// Greedy matching as it is defined: again and again, take the first best of the free cells.
void check_matching(const Array& scores, const Matching& matching, double threshold) {
  const std::vector cells = scores.to_vector<double>();
  Ints rows(scores.shape()[0], -1);
  Ints cols(scores.shape()[1], -1);
  const std::int64_t width = std::ssize(cols);
  for (std::size_t left = std::min(rows.size(), cols.size()); left != 0; --left) {
    std::int64_t best = -1;
    for (std::int64_t i = 0; i < std::ssize(cells); ++i) {
      const bool free = rows[i / width] < 0 && cols[i % width] < 0;
      if (free && cells[i] > (best < 0 ? threshold : cells[best])) best = i;
    }
    if (best < 0) break;
    rows[best / width] = best % width;
    cols[best % width] = best / width;
  }
  require(matching.rows.to_vector<std::int64_t>() == rows &&
              matching.cols.to_vector<std::int64_t>() == cols,
          "a matching differs from the plain reference");
  count_operations(1);
}

// MXNet's hand-sized scratch was 8 bytes short.
void match_without_waiting(Rng& rng, int rounds, const Shape& shape, DType dtype) {
  constexpr double threshold = 1e-12;
  std::vector<std::pair<Array, Matching>> samples;
  for (int round = 0; round < rounds; ++round) {
    const Array scores = rng.uniform(shape, {.dtype = dtype});
    const Matching matching = bipartite_matching(scores, {.threshold = threshold});
    if (round % (rounds / 10) == 0) samples.emplace_back(scores, matching);
    // Keeping 10,000 rounds would take 48 MB.
    require(memory_stats().live_bytes < 16'000'000, "memory is not flat in a loop without waits");
  }
  for (const auto& [scores, matching] : samples) check_matching(scores, matching, threshold);
}

// MXNet read before the buffer, on a worker.
void index_a_swapped_array() {
  Ints values(2 * 30 * 31);
  std::iota(values.begin(), values.end(), 0);
  const Array swapped = swapaxes(array(values, {2, 30, 31, 1, 1}), 1, 2);
  for (int i = 0; i < 2 * 31 * 30; ++i) values[i] = i / 930 * 930 + i % 30 * 31 + i / 30 % 31;

  const Array none = copy(slice(swapped, {1, -1}));
  require(none.shape() == Shape({0, 31, 30, 1, 1}) && none.to_vector<std::int64_t>().empty(),
          "the slice 1:-1 of two is not empty");
  const Array both = take(swapped, array<std::int64_t>({0, -1}), 0);
  require(both.shape() == swapped.shape() && both.to_vector<std::int64_t>() == values,
          "taking [0, -1] of two does not give both");
  require(array<float>({}).shape() == Shape{0}, "an empty list does not have shape (0)");
  for (const std::int64_t index : {2, -3}) {
    try {
      default_engine().wait(take(swapped, array({index}), 0));
      fail("an index out of range was not an error");
    } catch (const OpError&) {
      count_faults(1);
    }
  }
  count_operations(4);
}

}  // namespace

void play_crashes(const Round& round) {
  export_and_drop_every_handle(to_dlpack);
  export_and_drop_every_handle(to_dlpack_legacy);

  Rng rng(round.seed);
  match_without_waiting(rng, 10'000, {10, 100}, DType::float32);
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    for (const Shape& shape : {Shape{10, 10}, {1, 1}, {7, 13}, {33, 3}, {10, 100}}) {
      match_without_waiting(rng, 100, shape, dtype);
    }
  }

  index_a_swapped_array();
}

}  // namespace plait::stress
