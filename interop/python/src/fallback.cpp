#include "fallback.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <source_location>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "conversions.h"
#include "interpreter.h"
#include "numbers.h"
#include "numpy_memory.h"
#include "plait/engine/detail/caller.h"
#include "plait/ops/detail/layout.h"
#include "site.h"
#include "views.h"

namespace plait::python {
namespace {

constexpr int deepest = NPY_MAXDIMS;  // A list may hold itself.

std::span<PyObject*> items_of(PyObject* sequence) noexcept {
  return {PySequence_Fast_ITEMS(sequence),
          static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

std::array<PyObject*, 3> bounds_of(PyObject* slice) noexcept {
  const auto* const parts = reinterpret_cast<PySliceObject*>(slice);
  return {parts->start, parts->stop, parts->step};
}

bool holds_array(PyObject* object, int depth) noexcept {
  if (array_in(object) != nullptr) return true;
  const auto holds = [depth](PyObject* item) { return holds_array(item, depth + 1); };
  if (depth == deepest) return false;
  if (PySlice_Check(object)) return std::ranges::any_of(bounds_of(object), holds);
  if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return false;
  const nb::ft_object_guard guard(object);
  return std::ranges::any_of(items_of(object), holds);
}

// Calls `visit` on the place of each ndarray in a result, and in the lists and tuples that only the
// result refers to.
void for_each_ndarray(PyObject*& place, const auto& visit, int depth = 0) {
  if (PyArray_CheckExact(place)) return visit(place);
  if ((!PyTuple_Check(place) && !PyList_CheckExact(place)) || Py_REFCNT(place) != 1) return;
  if (depth == deepest) return;
  for (PyObject*& item : items_of(place)) for_each_ndarray(item, visit, depth + 1);
}

void for_each_ndarray(nb::object& result, const auto& visit) {
  PyObject* place = result.release().ptr();
  try {
    for_each_ndarray(place, visit);
  } catch (...) {
    Py_DECREF(place);
    throw;
  }
  result = nb::steal(place);
}

void replace(PyObject*& place, nb::object value) noexcept {
  Py_DECREF(std::exchange(place, value.release().ptr()));
}

// The end of its chain of bases, which may be no ndarray.
PyObject* root_of(PyObject* array) noexcept {
  while (PyArray_CheckExact(array) && PyArray_BASE(as_ndarray(array)) != nullptr)
    array = PyArray_BASE(as_ndarray(array));
  return array;
}

bool can_be_adopted(PyObject* root) noexcept {
  return PyArray_CheckExact(root) && PyArray_CHKFLAGS(as_ndarray(root), NPY_ARRAY_OWNDATA) != 0 &&
         PyArray_ISALIGNED(as_ndarray(root)) != 0 &&
         PyTypeNum_ISNUMBER(PyArray_TYPE(as_ndarray(root)));
}

// The ndarrays of a result that lie in one ndarray's memory.
struct Family {
  std::unordered_map<PyObject*, Py_ssize_t> references;  // From within the result.
  std::vector<PyObject**> places;
};

// All or none, since one that stayed NumPy's would share its memory unseen.
void adopt_together(PyObject* root, std::span<PyObject** const> places) {
  if (!std::ranges::all_of(places, [](PyObject** place) {
        return dtype_described(PyArray_DESCR(as_ndarray(*place))).has_value();
      })) {
    return;
  }
  const Buffer buffer = adopt_memory(root);
  std::vector<Array> arrays;
  for (PyObject** const place : places) {
    std::optional<Array> array = array_over(buffer, PyArray_DATA(as_ndarray(root)), *place);
    if (!array) return;
    arrays.push_back(std::move(*array));
  }
  for (std::size_t i = 0; i < places.size(); ++i) replace(*places[i], wrap(std::move(arrays[i])));
}

enum class Use : std::uint8_t { layout, read, write };

// The arrays among a call's arguments, and what NumPy gets for them.
class Converter {
 public:
  nb::object convert(PyObject* object, Use use, int depth = 0) {
    if (const Array* x = array_in(object)) return convert_array(object, *x, use);
    if (!holds_array(object, depth)) return nb::borrow(object);
    if (PySlice_Check(object)) {
      const auto [start, stop, step] = bounds_of(object);
      return checked(PySlice_New(convert(start, Use::read, depth + 1).ptr(),
                                 convert(stop, Use::read, depth + 1).ptr(),
                                 convert(step, Use::read, depth + 1).ptr()));
    }
    // NumPy reads the arrays in a list, to make one of them.
    const Use of_items = use == Use::layout ? Use::read : use;
    nb::list items;
    for (const nb::handle item : nb::tuple(nb::handle(object)))
      items.append(convert(item.ptr(), of_items, depth + 1));
    return PyList_Check(object) ? nb::object(items) : nb::tuple(items);
  }

  // Gives the result Plait's arrays in place of the views, and of views of them.
  void restore(nb::object& result) {
    for_each_ndarray(result, [&](PyObject*& place) {
      if (nb::object found = counterpart(place)) replace(place, std::move(found));
    });
  }

  // What NumPy still holds, as an iterator or a masked array does, it may use at any time.
  void release() {
    for (const Input& input : std::exchange(inputs_, {})) {
      if (!input.copied && Py_REFCNT(input.view.ptr()) > 1) share_fully(input.view);
    }
  }

  // The device of the first array that had to be copied from a device, if any.
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] bool any() const noexcept { return any_; }
  // Whether an array is so large that `malloc` may map memory of that size afresh.
  [[nodiscard]] bool reads_much() const noexcept { return reads_much_; }

 private:
  struct Input {
    nb::object original;
    nb::object view;
    bool copied;
  };

  nb::object convert_array(PyObject* object, const Array& x, Use use) {
    any_ = true;
    if (use != Use::write && is_lazy_number(x)) return value_of(x);
    const bool unread = use == Use::layout && x.rank() != 0;
    reads_much_ = reads_much_ || (!unread && detail::byte_size(x) >= 128 << 10);
    const bool copied = !unread && !numpy_can_view(x);
    if (copied && device_.is_cpu()) device_ = x.device();
    nb::object view = unread   ? layout_view(x)
                      : copied ? read_only_copy(x)
                               : shared_view(x, use == Use::write ? Mode::write : Mode::read);
    inputs_.push_back({nb::borrow(object), view, copied});
    return view;
  }

  [[nodiscard]] nb::object counterpart(PyObject* found) const {
    for (const Input& input : inputs_) {
      if (input.view.ptr() == found) return input.original;
    }
    if (PyArray_CHKFLAGS(as_ndarray(found), NPY_ARRAY_OWNDATA) != 0) return {};
    for (const Input& input : inputs_) {
      if (input.copied) continue;
      if (std::optional<Array> view = array_within(input.view, found))
        return wrap(std::move(*view));
    }
    return {};
  }

  std::vector<Input> inputs_;
  Device device_;
  bool any_ = false;
  bool reads_much_ = false;
};

Use use_of(std::size_t i, const Arguments& arguments, const Effects& effects) {
  if (effects.out == 0) return Use::write;
  if (i >= arguments.positional) {
    // An array that is written in place may come as a keyword too.
    const bool written =
        effects.in_place == 0 || arguments.keyword_is(i - arguments.positional, "out");
    return written || (effects.in_place != Effects::never && arguments.positional == 0) ? Use::write
                                                                                        : Use::read;
  }
  if (i < effects.unread) return Use::layout;
  if (i >= effects.out) return Use::write;
  if (i != 0 || effects.in_place == Effects::never) return Use::read;
  for (std::size_t k = 0; k < arguments.keywords(); ++k) {
    for (const char* name : {"copy", "inplace", "overwrite_input"}) {
      if (arguments.keyword_is(k, name)) return Use::write;
    }
  }
  return arguments.positional > effects.in_place ? Use::write : Use::read;
}

void move_to(Device device, PyObject*& place, int depth = 0) {
  if (const Array* x = array_in(place)) {
    if (x->device() != device && Py_REFCNT(place) == 1)
      replace(place, wrap(detail::with_read_only(x->to(device), x->read_only())));
  } else if ((PyTuple_Check(place) || PyList_CheckExact(place)) && Py_REFCNT(place) == 1 &&
             depth < deepest) {
    for (PyObject*& item : items_of(place)) move_to(device, item, depth + 1);
  }
}

std::string title_of(nb::handle name) {
  const std::source_location site = caller_site();
  const std::string place = std::string(site.file_name()) + ':' + std::to_string(site.line());
  // A trace keeps the start of a name, but the line matters most.
  constexpr std::size_t longest = 150;
  const std::string end =
      place.size() <= longest ? place : "..." + place.substr(place.size() - longest);
  return std::string(nb::str(name).c_str()) + " at " + end;
}

}  // namespace

bool holds_array(nb::handle object) noexcept { return holds_array(object.ptr(), 0); }

void adopt(nb::object& result) {
  PyObject* const only = result.ptr();
  if (can_be_adopted(only) && Py_REFCNT(only) == 1 &&
      dtype_described(PyArray_DESCR(as_ndarray(only)))) {
    std::optional<Array> array =
        array_over(adopt_memory(only), PyArray_DATA(as_ndarray(only)), only);
    if (array) result = wrap(std::move(*array));
    return;
  }
  if (!PyArray_CheckExact(only) && !PyTuple_Check(only) && !PyList_CheckExact(only)) return;
  nb::object holder = nb::make_tuple(std::move(result));  // Gives even a lone ndarray a place.
  std::unordered_map<PyObject*, Family> families;
  for_each_ndarray(holder, [&](PyObject*& place) {
    PyObject* const root = root_of(place);
    if (!can_be_adopted(root)) return;
    Family& family = families[root];
    family.places.push_back(&place);
    for (PyObject* link = place; ++family.references[link] == 1 && link != root;)
      link = PyArray_BASE(as_ndarray(link));
  });
  const auto is_private = [](const auto& entry) { return Py_REFCNT(entry.first) == entry.second; };
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): families are independent.
  for (const auto& [root, family] : families) {
    if (std::ranges::all_of(family.references, is_private)) adopt_together(root, family.places);
  }
  result = holder[0];
}

nb::object call_numpy(nb::handle name, Arguments arguments, Effects effects,
                      detail::FunctionRef<PyObject*(PyObject* const*)> callee) {
  // NumPy would hand an uninitialised array back to Plait, without end.
  for (PyObject* const each : arguments.all()) {
    if (has_array_type(each)) (void)self_array(each);
  }
  Converter converter;
  nb::object result;
  std::uint64_t started = 0;
  if (std::ranges::any_of(arguments.all(), [](PyObject* each) { return holds_array(each, 0); })) {
    const std::span given = arguments.all();
    const nb::object converted = checked(PyTuple_New(std::ssize(given)));
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool kept = effects.shuffles && PyList_Check(given[i]);
      nb::object value =
          kept ? nb::borrow(given[i]) : converter.convert(given[i], use_of(i, arguments, effects));
      items_of(converted.ptr())[i] = value.release().ptr();
    }
    std::optional<PoolForNumpy> pool;
    if (converter.reads_much()) pool.emplace();
    started = detail::trace_clock();
    result = checked(call(callee, items_of(converted.ptr()).data()));
    converter.restore(result);
  } else {
    started = detail::trace_clock();
    result = checked(call(callee, arguments.values));
  }
  converter.release();
  adopt(result);
  if (!converter.device().is_cpu()) {
    const nb::object holder = nb::make_tuple(std::move(result));
    move_to(converter.device(), items_of(holder.ptr())[0]);
    result = holder[0];
  }
  if (effects.unread == 0 && (converter.any() || holds_array(result)))
    detail::trace_call(default_engine(), started, [name] { return title_of(name); });
  return result;
}

nb::object unless_refused(detail::FunctionRef<nb::object()> attempt,
                          detail::FunctionRef<bool()> final) {
  try {
    return attempt();
  } catch (const TypeError&) {
    if (final()) throw;
  } catch (const detail::OutOfRange&) {
    if (final()) throw;
  } catch (const nb::python_error& error) {
    const bool refusal = error.matches(PyExc_TypeError) || error.matches(PyExc_OverflowError) ||
                         error.matches(PyExc_IndexError);
    if (!refusal || final()) throw;
  }
  return {};
}

bool beyond_numpy(std::span<PyObject* const> objects) noexcept {
  return std::ranges::any_of(objects, [](PyObject* object) {
    const Array* const x = array_in(object);
    return x != nullptr && !numpy_can_view(*x);
  });
}

}  // namespace plait::python
