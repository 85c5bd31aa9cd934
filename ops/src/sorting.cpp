#include "plait/ops/sorting.h"

#include "cpu/sorter.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/views.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

using detail::input;
using detail::output;

// An array seen as packed lines along one axis, in a dtype that can be sorted.
class Lines {
 public:
  Lines(const Array& x, int axis, bool descending, const char* name)
      : name_(name),
        engine_(&detail::host_engine_of(x, name)),
        axis_(detail::checked_axis(axis, x.rank(), name)) {
    detail::refuse_complex(x.dtype(), name);
    const std::int64_t length = x.shape()[axis_];
    DType dtype = item_size(x.dtype()) == 1 ? DType::int32 : detail::loop_dtype(x.dtype());
    if (length >> 32 != 0) dtype = result_type(dtype, DType::uint32);  // 8 bytes wide.
    elements_ = detail::packed(swapaxes(x, axis_, -1), dtype, name);
    params_ = {dtype, descending, length == 0 ? 0 : x.size() / length, length, engine_->threads()};
  }

  [[nodiscard]] const Array& elements() const { return elements_; }
  [[nodiscard]] const detail::SortParams& params() const { return params_; }

  [[nodiscard]] detail::LaunchOptions options(bool with_indices) const {
    return {.cost = detail::sort_cost(params_.length,
                                      item_size(params_.dtype) * (with_indices ? 2 : 1))};
  }

  // A new array with as many lines, each of this length.
  [[nodiscard]] Array fresh(std::int64_t length, DType dtype) const {
    Shape shape = elements_.shape();
    shape[shape.size() - 1] = length;
    return detail::ArrayMaker::fresh(shape, dtype, *engine_, name_);
  }

  // Turns the lines of a `fresh` array back to lie along the axis.
  [[nodiscard]] Array restored(const Array& lines, DType dtype) const {
    return detail::packed(swapaxes(lines, axis_, -1), dtype, name_);
  }

 private:
  const char* name_;
  Engine* engine_;
  int axis_;
  Array elements_;
  detail::SortParams params_;
};

}  // namespace

Array sort(const Array& x, const SortOptions& options) {
  const Lines lines(x, options.axis, options.descending, "sort");
  const Array sorted = lines.fresh(lines.params().length, lines.params().dtype);
  detail::launch(
      "sort", {output(sorted), input(lines.elements())},
      [params = lines.params()](Context& context, std::byte* const* data) {
        sort_values(context, params, data[0], data[1]);
      },
      lines.options(false));
  return lines.restored(sorted, x.dtype());
}

Array argsort(const Array& x, const SortOptions& options) {
  const Lines lines(x, options.axis, options.descending, "argsort");
  const Array indices = lines.fresh(lines.params().length, DType::int64);
  detail::launch(
      "argsort", {output(indices), input(lines.elements())},
      [params = lines.params()](Context& context, std::byte* const* data) {
        sort_indices(context, params, params.length, reinterpret_cast<std::int64_t*>(data[0]),
                     nullptr, data[1]);
      },
      lines.options(true));
  return lines.restored(indices, DType::int64);
}

TopK topk(const Array& x, std::int64_t k, const TopKOptions& options) {
  const Lines lines(x, options.axis, options.largest, "topk");
  if (k < 0 || k > lines.params().length) {
    detail::fail<ValueError>("topk", "k is ", k, "; it must be from 0 to ", lines.params().length,
                             ", the length of axis ", options.axis);
  }
  const Array indices = lines.fresh(k, DType::int64);
  const Array values = lines.fresh(k, lines.params().dtype);
  detail::launch("topk", {output(indices), output(values), input(lines.elements())},
                 [params = lines.params(), k](Context& context, std::byte* const* data) {
                   sort_indices(context, params, k, reinterpret_cast<std::int64_t*>(data[0]),
                                data[1], data[2]);
                 });
  return {lines.restored(values, x.dtype()), lines.restored(indices, DType::int64)};
}

}  // namespace plait
