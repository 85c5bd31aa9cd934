// `box_encode` and `box_decode`, from other operators.

#include <cmath>

#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/detection.h"
#include "plait/ops/elementwise.h"
#include "plait/ops/joining.h"
#include "plait/ops/views.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

// Along the last axis: x and y of two things, such as a centre and a size.
struct Halves {
  Array first, second;
};

class BoxCoder {
 public:
  BoxCoder(const char* name, const Array& a, const Array& b, const BoxCoding& coding)
      : name_(name) {
    for (const Array* x : {&a, &b}) {
      detail::require_handle(*x, name);
      detail::refuse_complex(x->dtype(), name);
      if (x->rank() == 0 || x->shape().back() != 4)
        detail::fail<ValueError>(name, "boxes must have shape (..., 4), not ", x->shape());
    }
    (void)detail::broadcast_shapes(a.shape(), b.shape(), name);
    for (const double value : coding.stds) {
      if (value == 0 || !std::isfinite(value))
        detail::fail<ValueError>(name, "stds must be finite and not 0, but one is ", value);
    }
    dtype_ = result_type(a.dtype(), b.dtype());
    if (!detail::is_real(dtype_)) dtype_ = DType::float64;
    stds = split(array(coding.stds, detail::placement_of(a, name)));
    anchors = centred(b, coding.anchor_format.value_or(coding.format));
  }

  [[nodiscard]] Halves split(const Array& x) const {
    const Array values = detail::packed(x, detail::loop_dtype(dtype_), name_);
    return {slice(values, {0, 2}, -1), slice(values, {2, 4}, -1)};
  }

  [[nodiscard]] Halves centred(const Array& boxes, BoxFormat format) const {
    Halves given = split(boxes);
    if (format == BoxFormat::center) return given;
    const Array size = given.second - given.first;
    return {given.first + size / 2, size};
  }

  [[nodiscard]] Array joined(const Array& first, const Array& second) const {
    return detail::packed(concat({first, second}, -1), dtype_, name_);
  }

  Halves stds, anchors;

 private:
  const char* name_;
  DType dtype_;
};

}  // namespace

Array box_encode(const Array& boxes, const Array& anchors, const BoxCoding& coding) {
  const BoxCoder coder("box_encode", boxes, anchors, coding);
  const auto [centre, size] = coder.centred(boxes, coding.format);
  const auto& [anchor_centre, anchor_size] = coder.anchors;
  return coder.joined((centre - anchor_centre) / anchor_size / coder.stds.first,
                      log(size / anchor_size) / coder.stds.second);
}

Array box_decode(const Array& offsets, const Array& anchors, const BoxCoding& coding) {
  const BoxCoder coder("box_decode", offsets, anchors, coding);
  const auto [shift, log_ratio] = coder.split(offsets);
  const auto& [anchor_centre, anchor_size] = coder.anchors;
  const Array centre = shift * coder.stds.first * anchor_size + anchor_centre;
  const Array size =
      exp(minimum(log_ratio * coder.stds.second, coding.clip.value_or(INFINITY))) * anchor_size;
  if (coding.format == BoxFormat::center) return coder.joined(centre, size);
  return coder.joined(centre - size / 2, centre + size / 2);
}

}  // namespace plait
