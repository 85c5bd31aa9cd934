// `x[key]` and `x[key] = value`.

#include <nanobind/nanobind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "bindings.h"
#include "conversions.h"
#include "elementwise.h"
#include "fallback.h"
#include "memory_order.h"
#include "numbers.h"
#include "plait/engine/detail/caller.h"
#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "slots.h"

namespace plait::python {
namespace {

using detail::fail;
using Items = std::span<PyObject* const>;

Items parts_of_key(PyObject* const& key) {
  if (!PyTuple_Check(key)) return {&key, 1};
  return {PySequence_Fast_ITEMS(key), static_cast<std::size_t>(PyTuple_GET_SIZE(key))};
}

// Sets `value` if the object is an integer of Python's or NumPy's that int64 holds. It runs no
// Python code.
bool read_integer(PyObject* object, std::int64_t& value) noexcept {
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0;
  }
  if (Py_TYPE(object) != descr_of(DType::int64)->typeobj) return false;
  std::memcpy(&value, value_in(object), sizeof value);
  return true;
}

// The index counted from the start. Negative unless `read_integer` takes it, and it is in range.
std::int64_t position_of(PyObject* object, std::int64_t extent) noexcept {
  std::int64_t index = 0;
  if (!read_integer(object, index) || index >= extent) return -1;
  return index < 0 ? index + extent : index;
}

// Unset unless the object is a valid slice of integers that `read_integer` takes.
std::optional<detail::Range> range_of(PyObject* object, std::int64_t extent) {
  if (!PySlice_Check(object)) return {};
  const auto& given = *reinterpret_cast<PySliceObject*>(object);
  Slice slice;
  const bool plain = (given.start == Py_None || read_integer(given.start, slice.start.emplace())) &&
                     (given.stop == Py_None || read_integer(given.stop, slice.stop.emplace())) &&
                     (given.step == Py_None || read_integer(given.step, slice.step));
  if (!plain || slice.step == 0) return {};
  return detail::resolve(slice, extent);
}

// The view for the commonest keys: integers, slices and None that leave an axis. For any other key
// it is an empty handle, and `Key` finds the result or the error.
[[gnu::flatten]] Array plain_view(const Array& x, Items items) {
  if (x.rank() == 0) return {};
  Shape shape;
  Shape strides;
  std::int64_t offset = x.offset();
  int axis = 0;
  for (PyObject* const item : items) {
    if (item == Py_None) {
      shape.push_back(1);
      strides.push_back(0);
      continue;
    }
    if (axis == x.rank()) return {};
    const std::int64_t extent = x.shape()[axis];
    const std::int64_t stride = x.strides()[axis];
    ++axis;
    if (const std::optional<detail::Range> range = range_of(item, extent)) {
      offset += range->start * stride;
      shape.push_back(range->length);
      strides.push_back(range->step * stride);
    } else if (const std::int64_t position = position_of(item, extent); position >= 0) {
      offset += position * stride;
    } else {
      return {};
    }
  }
  shape.append(detail::Extents(x.shape()).subspan(axis));
  strides.append(detail::Extents(x.strides()).subspan(axis));
  if (shape.empty() || shape.size() > max_rank) return {};
  return detail::ArrayMaker::view(x, shape, strides, offset);
}

// Where in its buffer the element lies that a key of plain integers names, in bytes. Negative for
// any other key, and for one that is out of range.
[[gnu::flatten]] std::int64_t place_of(const Array& x, Items items) noexcept {
  if (std::ssize(items) != x.rank() || items.empty() || PySlice_Check(items.back())) return -1;
  std::int64_t offset = x.offset();
  for (std::size_t axis = 0; axis < items.size(); ++axis) {
    const std::int64_t index = position_of(items[axis], x.shape()[axis]);
    if (index < 0) return -1;
    offset += index * x.strides()[axis];
  }
  return offset * item_size(x.dtype());
}

// Copies between `element` and the array's memory, if that needs no wait and no operation.
template <Mode mode>
bool exchange_if_ready(const Array& x, std::int64_t place, Element& element) {
  std::byte* const start = detail::memory_of(x.buffer()).address();
  return start != nullptr && detail::use_if_ready(x, mode, [&] {
           if constexpr (mode == Mode::read) {
             copy_element(&element, start + place, x.dtype());
           } else {
             copy_element(start + place, &element, x.dtype());
           }
         });
}

// A key, as Plait's indices.
class Key {
 public:
  // Throws `TypeError` for one that is NumPy's to judge.
  Key(const Array& x, Items items) : device_(x.device()) {
    indices_.reserve(items.size());
    for (PyObject* item : items) indices_.push_back(index_from(item));
  }

  [[nodiscard]] const std::vector<Index>& indices() const noexcept { return indices_; }
  // Whether a result without axes is an array, and not a number.
  [[nodiscard]] bool has_ellipsis() const noexcept { return has_ellipsis_; }
  // The mask, if it is the only index and has this shape.
  [[nodiscard]] const Array* mask_of(const Shape& shape) const {
    const Array* const only =
        indices_.size() == 1 ? std::get_if<Array>(&detail::choice_of(indices_[0])) : nullptr;
    return only != nullptr && only->dtype() == DType::bool_ && only->shape() == shape ? only
                                                                                      : nullptr;
  }
  // Whether NumPy's result would be a copy that may not be row-major, as Plait's is. It puts the
  // index arrays' axes outermost, and keeps the order that the others have in memory.
  [[nodiscard]] bool reorders(const Array& x) const {
    bool picks = false;
    bool ordered = x.rank() <= 2 || is_row_major(x);
    bool after_range = false;
    for (const Index& index : indices_) {
      const auto& choice = detail::choice_of(index);
      if (const Array* const array = std::get_if<Array>(&choice)) {
        const Array& model = array->rank() == 0 ? x : *array;  // `x[True]` keeps all the axes.
        ordered = ordered && (picks || !after_range) && is_row_major(model);
        picks = true;
      } else if (!std::holds_alternative<std::int64_t>(choice)) {
        after_range = true;
      }
    }
    return picks && !ordered;
  }

 private:
  Index index_from(nb::handle item) {
    PyObject* const object = item.ptr();
    if (PyLong_CheckExact(object)) return integer_from(item, PyExc_IndexError);
    if (PySlice_Check(object)) {
      Py_ssize_t start = 0;
      Py_ssize_t stop = 0;
      Py_ssize_t step = 0;
      if (PySlice_Unpack(object, &start, &stop, &step) != 0) nb::raise_python_error();
      return Slice{start, stop, step};
    }
    if (item.is_none()) return newaxis;
    if (object == Py_Ellipsis) {
      has_ellipsis_ = true;
      return ellipsis;
    }
    const Array* const given = array_in(item);
    const bool is_integer =
        given != nullptr
            ? device_.is_cpu() && is_lazy_number(*given) && is_integral(given->dtype())
            : (PyLong_Check(object) && !PyBool_Check(object)) || PyArray_IsScalar(object, Integer);
    if (is_integer) return integer_from(item, PyExc_IndexError);
    if (given != nullptr || is_plain_operand(item)) {
      Array array = given != nullptr ? ArrayLike{{item}} : copy_of(item).to(device_);
      if (array.rank() == 0 && array.dtype() == DType::bool_ && is_tensor(item)) {
        // It is a mask to PyTorch, and an integer to NumPy.
        fail<IndexError>(
            "index", "a boolean ", nb::inst_name(item).c_str(),
            " without axes may mean a mask or an integer; convert it with bool or int");
      }
      if (detail::info(array.dtype()).kind < detail::Kind::real) return array;
      if (PyList_Check(object) && array.size() == 0) return astype(array, DType::int64);
    }
    fail<TypeError>("index", "expected an integer, a slice, ..., None, or an array of integers or ",
                    "booleans, not this ", nb::inst_name(item).c_str());
  }

  Device device_;
  std::vector<Index> indices_;
  bool has_ellipsis_ = false;
};

nb::object indexed(const Array& x, Items items) {
  if (items.empty() && x.rank() == 0) return wrap_result(copy(x));
  if (is_lazy_number(x) && numpy_can_view(x)) return {};
  const Key key(x, items);
  // NumPy would take a tensor of one element for an integer.
  const auto is_foreign = [](PyObject* item) { return is_tensor(item); };
  if (numpy_can_view(x) && key.reorders(x) && std::ranges::none_of(items, is_foreign)) return {};
  Array result = detail::index_checked(x, key.indices());
  if (result.rank() != 0 || key.has_ellipsis()) return wrap(std::move(result));
  const auto is_standard = [](PyObject* item) {
    return array_in(item) != nullptr && is_standard_result(*array_in(item));
  };
  if (std::ranges::any_of(items, is_standard)) return wrap_standard_result(std::move(result));
  return numpy_can_view(x) ? value_of(result) : wrap_result(copy(result));
}

// Python's own numbers and sequences must fit the dtype, while arrays are cast.
Array values_for(const Array& x, nb::handle value) {
  const bool listed = PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
  const Array values = listed ? copy_of(value, x.dtype()) : ArrayLike{{value}};
  if (values.dtype() == x.dtype())
    return array_in(value) != nullptr ? values : values.to(x.device());
  const bool rounds =
      detail::info(values.dtype()).kind == detail::Kind::real && is_integral(x.dtype());
  const Array cast = rounds || errors_are_watched() ? cast_as_numpy(values, x.dtype()) : values;
  return array_in(value) != nullptr ? cast : cast.to(x.device());
}

bool is_scalar(nb::handle value) { return is_number(value) || dtype_of_scalar(value); }

Scalar number_for(const Array& x, nb::handle value) {
  return x.dtype() == DType::bfloat16 ? Scalar(NumberLike{{value}})
                                      : scalar_of(packed(value, x.dtype()), x.dtype());
}

// Returns whether it has done the assignment, for a value that needs no conversion by NumPy's
// rules.
bool assigned_to_view(const Array& view, nb::handle value) {
  if (!view.valid() || view.read_only()) return false;
  const Array* const source = array_in(value);
  if (source == nullptr) {
    if (!is_scalar(value)) return false;
    assign(view, number_for(view, value));
    return true;
  }
  if (source->dtype() != view.dtype()) return false;
  // Python ends `x[key] += y` by assigning the view to itself.
  if (!detail::are_same_elements(*source, view)) assign(view, *source);
  return true;
}

// Returns whether it has done the assignment, rather than leave it to NumPy.
bool assigned(const Array& x, Items items, nb::handle value) {
  if (assigned_to_view(plain_view(x, items), value)) return true;
  const Array* const source = array_in(value);
  if (source == nullptr && !is_plain_operand(value)) return false;
  if (is_lazy_number(x))
    fail<TypeError>("assign", "a number cannot be written; copy it with asarray");
  const Key key(x, items);
  if (is_scalar(value)) {
    const Scalar number = number_for(x, value);
    if (const Array* const mask = key.mask_of(x.shape())) {
      where(*mask, number, x, x);  // It need not wait for the mask.
    } else {
      detail::assign_checked(x, key.indices(), number);
    }
    return true;
  }
  if (numpy_can_view(x) && !beyond_numpy(std::array{value.ptr()})) {
    // NumPy has rules of its own for a number that may not fit, and for what one element takes.
    const bool lazy = source != nullptr && is_lazy_number(*source);
    if (lazy && is_integral(x.dtype()) && result_type(source->dtype(), x.dtype()) != x.dtype())
      return false;
    if (source != nullptr && source->rank() > 1 && key.mask_of(x.shape()) != nullptr) return false;
    if ((source == nullptr || source->rank() != 0) && place_of(x, items) >= 0) return false;
  }
  detail::assign_checked(x, key.indices(), values_for(x, value));
  return true;
}

// Returns whether it has set the element: to a number that needs no wait, if `x` needs none. A lazy
// one must have the array's dtype.
[[gnu::flatten]] bool put_if_ready(const Array& x, std::int64_t place, nb::handle value) {
  Element element;
  if (const Array* const source = array_in(value)) {
    const bool fits =
        source->rank() == 0 && source->dtype() == x.dtype() && source->device().is_cpu();
    if (!fits ||
        !exchange_if_ready<Mode::read>(*source, source->offset() * item_size(x.dtype()), element))
      return false;
  } else if (is_scalar(value)) {
    element = packed(value, x.dtype());
  } else {
    return false;
  }
  return exchange_if_ready<Mode::write>(x, place, element);
}

// A loop of assignments that starts behind pending work would queue each element for good, since
// the one before is still pending. So now and then it gives the queue a moment to drain.
void let_queue_drain(const Array& x) {
  thread_local constinit unsigned queued = 0;
  constexpr unsigned period = 1024;
  constexpr double moment = 1e-3;
  ++queued;
  if (queued % period != 0 || !detail::may_wait()) return;
  (void)detail::wait_for_writers(x, moment, "assign", [] { return false; });
}

PyObject* get_items(PyObject* self, PyObject* key) {
  return guarded([&] {
    const Array& x = self_array(self);
    const Items items = parts_of_key(key);
    if (const std::int64_t place = numpy_can_view(x) ? place_of(x, items) : -1; place >= 0) {
      if (Element element; exchange_if_ready<Mode::read>(x, place, element))
        return numpy_scalar(element, x.dtype());
    }
    if (Array view = plain_view(x, items); view.valid()) return wrap(std::move(view));
    const auto final = [&] { return !numpy_can_view(x); };
    if (nb::object result = unless_refused([&] { return indexed(x, items); }, final)) return result;
    return call_numpy(nb::str("numpy.ndarray.__getitem__"), {std::array{self, key}.data(), 2}, {},
                      [](PyObject* const* given) { return PyObject_GetItem(given[0], given[1]); });
  });
}

int put_items(PyObject* self, PyObject* key, PyObject* value) {
  return guarded(-1, [&] {
    const Array& x = self_array(self);
    if (value == nullptr) fail<ValueError>("del", "an array's elements cannot be deleted");
    const Items items = parts_of_key(key);
    const bool direct = numpy_can_view(x) && !x.read_only();
    if (const std::int64_t place = direct ? place_of(x, items) : -1; place >= 0) {
      if (put_if_ready(x, place, value)) return 0;
      let_queue_drain(x);
    }
    const auto attempt = [&] { return assigned(x, items, value) ? nb::none() : nb::object(); };
    if (unless_refused(attempt, [&] { return !numpy_can_view(x) || is_lazy_number(x); })) return 0;
    (void)call_numpy(
        nb::str("numpy.ndarray.__setitem__"), {std::array{self, key, value}.data(), 3},
        {.in_place = 0}, [](PyObject* const* given) {
          return PyObject_SetItem(given[0], given[1], given[2]) < 0 ? nullptr : Py_NewRef(Py_None);
        });
    return 0;
  });
}

Py_ssize_t length(PyObject* self) {
  return guarded<Py_ssize_t>(-1, [&] {
    const Array& x = self_array(self);
    if (x.rank() == 0) fail<TypeError>("len", "the array has no axes");
    return x.shape()[0];
  });
}

PyObject* get_row(PyObject* self, Py_ssize_t index) {
  const nb::object key = nb::steal(PyLong_FromSsize_t(index));
  return key ? get_items(self, key.ptr()) : nullptr;
}

// Python's own iterator for sequences would take a failed array's `IndexError` for its end.
struct Rows {
  nb::object array;
  std::atomic<Py_ssize_t> next = 0;
};

PyObject* next_row(PyObject* self) {
  if (!nb::inst_ready(self)) return nullptr;
  Rows& rows = *nb::inst_ptr<Rows>(self);
  const Array& x = *nb::inst_ptr<Array>(rows.array);
  const Py_ssize_t index = rows.next.load(std::memory_order_relaxed);
  if (x.rank() == 0 || index >= x.shape()[0]) return nullptr;
  rows.next.store(index + 1, std::memory_order_relaxed);
  return get_row(rows.array.ptr(), index);
}

PyObject* iterate(PyObject* self) {
  if (length(self) < 0) return nullptr;
  return guarded([&] {
    nb::object rows = nb::inst_alloc(nb::type<Rows>());
    new (nb::inst_ptr<Rows>(rows)) Rows{nb::borrow(self)};
    nb::inst_mark_ready(rows);
    return rows;
  });
}

}  // namespace

void bind_rows(nb::module_& module) {
  const std::array slots = {slot(Py_tp_iter, PyObject_SelfIter), slot(Py_tp_iternext, next_row),
                            PyType_Slot{}};
  (void)nb::class_<Rows>(module, "_Rows", nb::is_final(), nb::type_slots(slots.data()));
  // Unlike that of indexing, NumPy's result of `take` is always row-major.
  module.def("_take", [](const Array& x, const Array& indices, std::size_t axis) {
    std::vector<Index> key(axis, Slice());
    key.emplace_back(indices);
    return detail::index_checked(x, key);
  });
}

void add_index_slots(std::vector<PyType_Slot>& slots) {
  slots.insert(slots.end(), {slot(Py_mp_subscript, get_items), slot(Py_mp_ass_subscript, put_items),
                             slot(Py_mp_length, length), slot(Py_sq_length, length),
                             slot(Py_sq_item, get_row), slot(Py_tp_iter, iterate)});
}

}  // namespace plait::python
