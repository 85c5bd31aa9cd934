#include "plait/ops/indexing.h"

#include <array>
#include <span>

#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/detail/walk.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using detail::Extents;

// `outer` with its entry for `axis` replaced by all of `inner`.
Shape spliced(Extents outer, int axis, Extents inner) {
  const auto at = static_cast<std::size_t>(axis);
  Shape result = outer.first(at);
  result.append(inner);
  result.append(outer.subspan(at + 1));
  return result;
}

// Operands: the result, the source at index 0 of the axis, and the indices.
struct TakeKernel {
  void operator()(Context& context, std::byte* const* data) const {
    for (const std::int64_t index : std::span(reinterpret_cast<const std::int64_t*>(data[2]),
                                              static_cast<std::size_t>(index_count))) {
      if (index < -length || index >= length) {
        detail::fail<IndexError>("take", "index ", index, " is out of range for axis ", axis,
                                 " of length ", length);
      }
    }
    walk.run(context, data, [&](std::byte* const* at, const std::int64_t* steps, std::int64_t n) {
      const std::int64_t run = steps[2] == 0 ? n : 1;  // Elements that share one index.
      for (std::int64_t i = 0; i < n; i += run) {
        const auto index = detail::load<std::int64_t>(at[2] + i * steps[2]);
        const std::array ends = {
            at[0] + i * steps[0],
            at[1] + i * steps[1] + (index < 0 ? index + length : index) * step};
        copy(ends.data(), steps, run);
      }
    });
  }

  detail::Walk walk;
  detail::Loop copy;
  std::int64_t index_count;
  std::int64_t length;
  std::int64_t step;
  int axis;
};

}  // namespace

Array take(const Array& x, const Array& indices, std::optional<int> axis,
           std::source_location site) {
  Engine& engine = detail::engine_of(x, "take");
  if (indices.dtype() == DType::bool_ || !detail::holds_exactly(DType::int64, indices.dtype())) {
    detail::fail<TypeError>("take", "indices must be integers that int64 holds, not ",
                            indices.dtype());
  }
  const Array source = axis ? x : reshape(x, {x.size()});
  const int along = detail::checked_axis(axis.value_or(0), source.rank(), "take");
  const Shape shape = spliced(source.shape(), along, indices.shape());
  Array result = detail::ArrayMaker::fresh(shape, x.dtype(), engine, "take");
  const Array positions = detail::packed(indices, DType::int64, "take");

  // Seen in the result's shape, the source stands still where the indices move, and the reverse.
  static constexpr std::array<std::int64_t, max_rank> still = {};
  const Shape source_strides =
      spliced(source.strides(), along, Extents(still).first(positions.shape().size()));
  const Shape index_strides =
      spliced(Extents(still).first(source.shape().size()), along, positions.strides());
  const std::int64_t size = item_size(x.dtype());
  detail::launch("take", {detail::output(result), detail::input(source), detail::input(positions)},
                 TakeKernel{.walk = {shape,
                                     {result,
                                      {shape, source_strides, size},
                                      {shape, index_strides, item_size(DType::int64)}}},
                            .copy = detail::cast_loop(x.dtype(), x.dtype(), "take"),
                            .index_count = positions.size(),
                            .length = source.shape()[along],
                            .step = source.strides()[along] * size,
                            .axis = along},
                 site);
  return result;
}

}  // namespace plait
