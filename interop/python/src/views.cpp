#include "views.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "bindings.h"
#include "numbers.h"
#include "numpy_memory.h"
#include "plait/engine/detail/caller.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/interop/detail/share.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

// What a view's `base` holds.
class Exposure {
 public:
  explicit Exposure(Array array) : array_(std::move(array)) {}

  [[nodiscard]] const Array& array() const noexcept { return array_; }

  // Returns whether NumPy may write.
  bool share(Mode mode) {
    const bool writable = !array_.read_only();
    if (writable && is_bodys(Mode::write)) return true;
    // A blocking body can wait for the readers that it has pushed on an array that it has made.
    const bool waits = writable && detail::may_wait() && detail::is_fresh(array_);
    if (!waits && is_bodys(Mode::read)) return false;
    // A read-only view still needs writes to finish before they return, and nothing more.
    if (!writable) mode = Mode::read;
    // Shared before the wait, or an operator that another thread calls meanwhile would be queued.
    begin_share(mode);
    if (!detail::use_if_ready(array_, mode, [] {}))
      array_.engine().acquire({access_of(array_, mode)}, {}).release();
    note_read(array_);
    return writable;
  }

  void publish() {
    if (writing_ || reading_) (writing_ ? writing_ : reading_)->publish();
  }

  // Where the buffer's memory starts, as NumPy sees it.
  [[nodiscard]] std::byte* start() {
    if (array_.device().is_cpu()) return detail::memory_of(array_.buffer()).data();
    // Pages that nothing touches cost nothing, and a debugger that shows the view does no harm.
    if (!stand_in_) stand_in_ = std::make_unique_for_overwrite<std::byte[]>(array_.buffer().size());
    return stand_in_.get();
  }

 private:
  bool is_bodys(Mode mode) {
    const std::array access = {access_of(array_, mode)};
    detail::InlineExecution own(array_.engine(), access);
    if (!own) return false;
    if (const std::exception_ptr failure = own.failure(true)) std::rethrow_exception(failure);
    own.give_up();
    // The body's operation orders what it has declared, but not what it has made.
    if (detail::is_fresh(array_)) begin_share(mode);
    return true;
  }

  void begin_share(Mode mode) {
    std::optional<detail::Share>& share = mode == Mode::read ? reading_ : writing_;
    if (!share) share.emplace(array_.buffer(), mode);
  }

  Array array_;
  std::optional<detail::Share> reading_, writing_;
  std::unique_ptr<std::byte[]> stand_in_;
};

constexpr const char* capsule_name = "plait.view";

Exposure& exposure_of(nb::handle view) {
  PyObject* const base = PyArray_BASE(as_ndarray(view));
  return *static_cast<Exposure*>(PyCapsule_GetPointer(base, capsule_name));
}

nb::object view_of(std::unique_ptr<Exposure> exposure, bool writable) {
  const Array& x = exposure->array();
  const std::int64_t size = item_size(x.dtype());
  Shape strides = x.strides();
  for (std::int64_t& stride : strides) stride *= size;
  std::byte* const first = exposure->start() + x.offset() * size;
  Py_INCREF(descr_of(x.dtype()));
  nb::object view = checked(PyArray_NewFromDescr(&PyArray_Type, descr_of(x.dtype()), x.rank(),
                                                 x.shape().data(), strides.data(), first,
                                                 writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  nb::object base = checked(PyCapsule_New(exposure.get(), capsule_name, [](PyObject* self) {
    delete static_cast<Exposure*>(PyCapsule_GetPointer(self, capsule_name));
  }));
  (void)exposure.release();  // NOLINT(bugprone-unused-return-value): the capsule has it.
  if (PyArray_SetBaseObject(as_ndarray(view), base.release().ptr()) < 0) nb::raise_python_error();
  return view;
}

struct Owner final : detail::Resource {
  explicit Owner(nb::handle owner) : array(share(nb::borrow(owner))) {}
  SharedObject array;
};

}  // namespace

nb::object shared_view(const Array& x, Mode mode) {
  auto exposure = std::make_unique<Exposure>(x);
  const bool writable = exposure->share(mode);
  nb::object view = view_of(std::move(exposure), writable);
  if (mode != Mode::read) exposure_of(view).publish();
  return view;
}

nb::object layout_view(const Array& x) {
  return view_of(std::make_unique<Exposure>(x), !x.read_only());
}

void share_fully(nb::handle view) {
  Exposure& exposure = exposure_of(view);
  if (!numpy_can_view(exposure.array())) {
    detail::fail<TypeError>("view", "NumPy cannot reach this array's memory, and Plait cannot ",
                            "describe the view; use a copy from numpy()");
  }
  exposure.share(Mode::write);
  exposure.publish();
}

std::optional<Array> array_within(nb::handle view, nb::handle found) {
  Exposure& exposure = exposure_of(view);
  const Array& x = exposure.array();
  std::optional<Array> result = array_over(x.buffer(), exposure.start(), found);
  if (!result) return {};
  const bool disguised = x.dtype() == DType::bfloat16 && result->dtype() == DType::float16;
  // A view that a body may only read is not read-only to the rest of the program.
  const bool lent = PyArray_ISWRITEABLE(as_ndarray(view)) == 0 && !x.read_only();
  if (!disguised && !lent) return result;
  const bool read_only =
      lent ? detail::may_repeat(result->shape(), result->strides()) : result->read_only();
  return detail::ArrayMaker::over(x.buffer(), disguised ? x.dtype() : result->dtype(),
                                  result->shape(), result->strides(), result->offset(), read_only);
}

Buffer adopt_memory(nb::handle owner) {
  PyArrayObject* const array = as_ndarray(owner);
  const std::span bytes(static_cast<std::byte*>(PyArray_DATA(array)),
                        static_cast<std::size_t>(PyArray_NBYTES(array)));
  dispose_pending();  // So that a loop frees what it has adopted as fast as it adopts.
  const std::size_t charge = is_from_pool(owner) ? 0 : bytes.size();
  return detail::make_buffer(default_engine(), bytes.size(), [&] {
    return detail::Memory::borrow(bytes, {}, charge, false, std::make_unique<Owner>(owner));
  });
}

std::optional<Array> array_over(const Buffer& buffer, const void* start, nb::handle found) {
  PyArrayObject* const array = as_ndarray(found);
  const std::optional<DType> dtype = dtype_described(PyArray_DESCR(array));
  if (!dtype || PyArray_NDIM(array) > max_rank || PyArray_ISALIGNED(array) == 0) return {};
  const std::int64_t size = item_size(*dtype);
  const std::int64_t distance =
      reinterpret_cast<std::intptr_t>(PyArray_DATA(array)) - reinterpret_cast<std::intptr_t>(start);
  const auto bytes = static_cast<std::int64_t>(buffer.size());
  if (distance < 0 || distance > bytes || distance % size != 0) return {};
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    const bool steps = PyArray_DIM(array, axis) > 1 && PyArray_NBYTES(array) != 0;
    const std::int64_t stride = steps ? PyArray_STRIDE(array, axis) : size;
    if (stride % size != 0 || stride > bytes + size || stride < -bytes) return {};
    shape.push_back(PyArray_DIM(array, axis));
    strides.push_back(stride / size);
  }
  const bool read_only = (PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE) == 0;
  Array result =
      detail::ArrayMaker::over(buffer, *dtype, shape, strides, distance / size, read_only);
  if (result.size() == 0) return result;
  const auto [low, high] = detail::byte_range(result);
  // No operator may write an element twice.
  const bool repeats = !result.read_only() && detail::may_repeat(result.shape(), result.strides());
  if (low < 0 || high > bytes || repeats) return {};
  return result;
}

}  // namespace plait::python
