// The operators, under the names of the Array API standard.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <unistd.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::Elementwise;
using detail::fail;
using std::int64_t;
using namespace nb::literals;
using Axis = std::optional<int>;

using Out = nb::typed<nb::handle, std::optional<Array>>;
using Result = nb::typed<nb::object, Array>;

Result map_into(Elementwise id, std::initializer_list<ArrayOrScalar> inputs, Out out) {
  if (out.is_none()) return nb::borrow<Result>(nb::cast(detail::map(id, inputs)));
  if (!array_in(out)) fail<TypeError>("out", "expected an Array, not ", nb::inst_name(out).c_str());
  detail::map(id, inputs, *array_in(out));
  return nb::borrow<Result>(out);
}

template <class... Inputs, class... Names>
void bind_map(nb::module_& module, const detail::ElementwiseInfo& row, const Names&... names) {
  const auto apply = [id = row.id](Inputs... inputs, Out out) {
    return map_into(id, {Operand(inputs.object)...}, out);
  };
  const std::string doc = std::string(row.description) + ", for each element." +
                          (row.arity == 1   ? ""
                           : row.arity == 2 ? " a is x1, and b is x2."
                                            : " a, b and c are the arguments, in order.");
  module.def(row.name, apply, names..., nb::kw_only(), "out"_a = nb::none(), doc.c_str());
}

// Unlike the table's, the standard's clip may lack a bound.
Result clip_between(ArrayLike x, ArrayLike low, ArrayLike high, Out out) {
  const Operand value(x.object);
  if (low.object.is_none()) {
    return map_into(Elementwise::minimum,
                    {value, Operand((high.object.is_none() ? x : high).object)}, out);
  }
  if (high.object.is_none())
    return map_into(Elementwise::maximum, {value, Operand(low.object)}, out);
  return map_into(Elementwise::clip, {value, Operand(low.object), Operand(high.object)}, out);
}

void bind_tables(nb::module_& module, nb::class_<Array>& array) {
  for (const detail::ElementwiseInfo& row : detail::elementwise_table) {
    if (row.id == Elementwise::clip) continue;
    if (row.arity == 1) bind_map<ArrayLike>(module, row, "x"_a);
    if (row.arity == 2) bind_map<ArrayLike, ArrayLike>(module, row, "x1"_a, "x2"_a);
    if (row.arity == 3)
      bind_map<ArrayLike, ArrayLike, ArrayLike>(module, row, "condition"_a, "x1"_a, "x2"_a);
  }
  module.def("clip", clip_between, "x"_a, "min"_a = nb::none(), "max"_a = nb::none(), nb::kw_only(),
             "out"_a = nb::none(), "x, kept within the bounds that are given.");
  for (const detail::ReductionInfo& row : detail::reduction_table) {
    const std::string doc = std::string(row.description) + '.';
    const auto reduce = [id = row.id](ArrayLike x, AxesLike axis, bool keepdims) {
      return detail::reduce(id, x, axis, {.keepdims = keepdims});
    };
    module.def(row.name, reduce, "x"_a, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false,
               doc.c_str());
    // `numpy.sum(x)` calls the method, and passes `out=None` and at times `dtype=None`.
    const auto method = [reduce](nb::handle self, AxesLike axis, bool keepdims,
                                 const nb::kwargs& rest) {
      for (const auto [key, value] : rest) {
        if (!value.is_none() || !(key.equal(nb::str("out")) || key.equal(nb::str("dtype"))))
          fail<TypeError>("reduce", "unexpected argument ", nb::repr(key).c_str());
      }
      return reduce({{self}}, axis, keepdims);
    };
    array.def(row.name, method, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false,
              "numpy_defaults"_a, doc.c_str());
  }
}

Array as_array(nb::handle object, DTypeLike dtype, DeviceLike device, std::optional<bool> copy) {
  const Array* given = array_in(object);
  if (given == nullptr && copy != false)
    return copy_of(object, dtype.if_given(), device.if_given());
  if (!given && !nb::hasattr(object, "__dlpack__")) {
    fail<ValueError>("asarray", "a ", nb::inst_name(object).c_str(),
                     " cannot be shared; allow a copy");
  }
  Array array = given ? *given : import_from(object, {.copy = false}, {device.if_given(), false});
  const DType wanted = dtype.value_or(array.dtype());
  if (wanted == array.dtype() && copy != true) return array;
  if (copy == false) fail<ValueError>("asarray", array.dtype(), " to ", wanted, " needs a copy");
  return astype(array, wanted);
}

Array as_array_on(nb::handle object, DTypeLike dtype, DeviceLike device, std::optional<bool> copy) {
  const Array* given = array_in(object);
  const bool leaves =
      given != nullptr && Placement(device.value_or(given->device())).device() != given->device();
  const Array array = as_array(object, dtype, device,
                               leaves && copy == true ? std::nullopt : copy);  // One copy will do.
  return moved(array, device.value_or(array.device()), copy, "asarray");
}

void bind_creation(nb::module_& module) {
  const auto dtype = "dtype"_a = nb::none();
  const auto device = "device"_a = nb::none();
  module.def("asarray", as_array_on, "obj"_a, dtype, nb::kw_only(), device, "copy"_a = nb::none(),
             "An array of a number, nested sequences or any library's array.\n\nAn Array is "
             "shared unless copy=True. Anything else is copied unless copy=False.");

  struct Maker {
    const char* name;
    Array (*make)(const Shape&, DType, Placement);
    std::string contents;
  };
  for (const Maker& maker : {Maker{"empty", empty, "unspecified values"},
                             Maker{"zeros", zeros, "zeros"}, Maker{"ones", ones, "ones"}}) {
    module.def(
        maker.name,
        [make = maker.make](ShapeLike shape, DTypeLike type, DeviceLike on) {
          return make(shape, type.value_or(DType::float64), on.value_or({}));
        },
        "shape"_a, dtype, nb::kw_only(), device,
        ("An array of " + maker.contents + ", by default float64.").c_str());
    module.def((std::string(maker.name) + "_like").c_str(),
               [make = maker.make](ArrayLike like, DTypeLike type, DeviceLike on) {
                 const Array x = like;
                 return make(x.shape(), type.value_or(x.dtype()), on.value_or(x.device()));
               },
               "x"_a, dtype, nb::kw_only(), device,
               ("An array of " + maker.contents + ", shaped like x.").c_str());
  }
  module.def(
      "full",
      [](ShapeLike shape, NumberLike value, DTypeLike type, DeviceLike on) {
        return full(shape, value, type.if_given(), on.value_or({}));
      },
      "shape"_a, "fill_value"_a, dtype, nb::kw_only(), device,
      "An array with one value throughout.");
  module.def(
      "full_like",
      [](ArrayLike like, NumberLike value, DTypeLike type, DeviceLike on) {
        const Array x = like;
        return full(x.shape(), value, type.value_or(x.dtype()), on.value_or(x.device()));
      },
      "x"_a, "fill_value"_a, dtype, nb::kw_only(), device,
      "An array with one value throughout, shaped like x.");
  module.def(
      "arange",
      [](NumberLike start, NumberLike stop, NumberLike step, DTypeLike type, DeviceLike on) {
        if (stop.object.is_none()) return arange(0, start, step, type.if_given(), on.value_or({}));
        return arange(start, stop, step, type.if_given(), on.value_or({}));
      },
      "start"_a, "stop"_a = nb::none(), "step"_a = 1, dtype, nb::kw_only(), device,
      "start, start + step and so on, short of stop. With one bound, it starts at 0.");
  module.def(
      "linspace",
      [](double start, double stop, int64_t num, DTypeLike type, DeviceLike on, bool endpoint) {
        return linspace(start, stop, num,
                        {.endpoint = endpoint, .dtype = type.value_or(DType::float64)},
                        on.value_or({}));
      },
      "start"_a, "stop"_a, "num"_a, nb::kw_only(), dtype, device, "endpoint"_a = true,
      "num evenly spaced values from start to stop.");
  module.def(
      "eye",
      [](int64_t rows, std::optional<int64_t> cols, int64_t k, DTypeLike type, DeviceLike on) {
        return eye(rows, {.cols = cols, .k = k, .dtype = type.value_or(DType::float64)},
                   on.value_or({}));
      },
      "n_rows"_a, "n_cols"_a = nb::none(), nb::kw_only(), "k"_a = 0, dtype, device,
      "A matrix with ones on diagonal k and zeros elsewhere.");
  module.def(
      "result_type",
      [](const nb::args& arguments) {
        DType result = DType::bool_;
        for (const nb::handle x : arguments) {
          result = result_type(
              result, array_in(x) ? array_in(x)->dtype() : DTypeLike{{x}}.operator DType());
        }
        return NamedDType{result};
      },
      "arrays_and_dtypes"_a, "The dtype that these arrays and dtypes promote to.");
}

// Binds a function, whose first parameter is an array, also as a method.
template <class... Extra>
void bind_both(nb::module_& module, nb::class_<Array>& array, const char* name,
               const auto& function, const Extra&... extra) {
  module.def(name, function, "x"_a, extra...);
  array.def(name, function, extra...);
}

void bind_views(nb::module_& module, nb::class_<Array>& array) {
  bind_both(
      module, array, "astype",
      [](ArrayLike like, DTypeLike dtype, bool copy) {
        const Array x = like;
        return !copy && x.dtype() == dtype.operator DType() ? x : astype(x, dtype);
      },
      "dtype"_a, nb::kw_only(), "copy"_a = true,
      "A copy in another dtype. Integers wrap, reals saturate, and NaN becomes the integer 0.");
  bind_both(
      module, array, "copy", [](ArrayLike x) { return copy(x); }, "A contiguous, writable copy.");
  bind_both(
      module, array, "swapaxes", [](ArrayLike x, int a, int b) { return swapaxes(x, a, b); },
      "axis1"_a, "axis2"_a, "A view with two axes swapped.");
  const char* reshape_doc =
      "The same elements in another shape, in which one extent may be -1. It "
      "is a view if strides can express that.";
  module.def(
      "reshape", [](ArrayLike x, ShapeLike shape) { return reshape(x, shape); }, "x"_a, "shape"_a,
      reshape_doc);
  array.def(
      "reshape",
      [](const Array& x, const nb::args& shape) {
        return reshape(x, ShapeLike{{shape.size() == 1 ? shape[0].ptr() : shape.ptr()}});
      },
      "shape"_a, reshape_doc);
  module.def(
      "permute_dims", [](ArrayLike x, AxesLike axes) { return permute_dims(x, axes); }, "x"_a,
      "axes"_a, "A view whose axis i is axis axes[i] of x.");
  module.def(
      "transpose", [](ArrayLike x) { return transpose(x); }, "x"_a,
      "A view with the axes in reverse order.");
  module.def(
      "matrix_transpose", [](ArrayLike x) { return swapaxes(x, -1, -2); }, "x"_a,
      "A view with the last two axes swapped.");
  module.def(
      "broadcast_to", [](ArrayLike x, ShapeLike shape) { return broadcast_to(x, shape); }, "x"_a,
      "shape"_a, "A view that repeats x to fill the shape; read-only if it repeats an element.");
  module.def(
      "expand_dims", [](ArrayLike x, int axis) { return expand_dims(x, axis); }, "x"_a,
      "axis"_a = 0, "A view with a new axis of length 1.");
  module.def(
      "squeeze", [](ArrayLike x, AxesLike axis) { return squeeze(x, axis); }, "x"_a,
      "axis"_a = nb::none(), "A view without these axes of length 1; by default, without any.");
  module.def(
      "flip", [](ArrayLike x, AxesLike axis) { return flip(x, axis); }, "x"_a,
      "axis"_a = nb::none(), "A view with the elements reversed along these axes, or all.");
}

std::vector<Array> arrays_from(const nb::typed<nb::sequence, ArrayLike>& sequence) {
  std::vector<Array> arrays;
  for (const nb::handle item : sequence) arrays.push_back(ArrayLike{{item}});
  return arrays;
}

void bind_joining(nb::module_& module) {
  using Arrays = const nb::typed<nb::sequence, ArrayLike>&;
  module.def(
      "concat",
      [](Arrays arrays, Axis axis) {
        return axis ? concat(arrays_from(arrays), *axis)
                    : concat(arrays_from(arrays), std::nullopt);
      },
      "arrays"_a, "axis"_a.none() = 0, "Joins arrays along an axis, or flattened if it is None.");
  module.def(
      "stack", [](Arrays arrays, int axis) { return stack(arrays_from(arrays), axis); }, "arrays"_a,
      "axis"_a = 0, "Joins arrays of one shape along a new axis.");
  module.def(
      "take",
      [](ArrayLike like, ArrayLike indices, Axis axis) {
        const Array x = like;
        if (array_in(indices.object)) return take(x, indices, axis);
        const Array list = copy_of(indices.object).to(x.device());
        return take(x, list.size() == 0 ? astype(list, DType::int64) : list,
                    axis);  // `[]` is float64.
      },
      "x"_a, "indices"_a, "axis"_a = nb::none(),
      "The elements at integer indices along an axis, or of the flattened array.");
}

void bind_along_axes(nb::module_& module) {
  module.def(
      "matmul", [](ArrayLike a, ArrayLike b) { return matmul(a, b); }, "x1"_a, "x2"_a,
      "The products of the matrices on the last two axes; the other axes broadcast.");
  module.def(
      "cumulative_sum",
      [](ArrayLike x, Axis axis, bool initial) {
        return cumulative_sum(x, axis, {.include_initial = initial});
      },
      "x"_a, "axis"_a = nb::none(), nb::kw_only(), "include_initial"_a = false,
      "The running sums along an axis, which may be left out if there is only one.");

  const auto bind_sort = [&](const char* name, Array (*order)(const Array&, const SortOptions&),
                             const char* doc) {
    module.def(
        name,
        [order](ArrayLike x, int axis, bool descending, bool /*stable*/) {
          return order(x, {.axis = axis, .descending = descending});
        },
        "x"_a, "axis"_a = -1, nb::kw_only(), "descending"_a = false, "stable"_a = true, doc);
  };
  bind_sort("sort", sort, "A sorted copy. NaN counts as the greatest value.");
  bind_sort("argsort", argsort, "The indices that sort x. Equal elements always keep their order.");
  module.def(
      "topk",
      [](ArrayLike x, int64_t k, int axis, bool largest) {
        auto [values, indices] = topk(x, k, {.axis = axis, .largest = largest});
        return std::pair(std::move(values), std::move(indices));
      },
      "x"_a, "k"_a, "axis"_a = -1, nb::kw_only(), "largest"_a = true,
      "The k greatest or least elements, best first, and their indices.");
}

struct FormatLike : Argument {
  static constexpr auto name = nb::detail::const_name("typing.Literal['corner', 'center']");

  operator BoxFormat() const {
    std::string_view text;
    if (nb::try_cast(object, text) && text == "corner") return BoxFormat::corner;
    if (text == "center") return BoxFormat::center;
    fail<ValueError>("format", "expected 'corner' or 'center', not ", nb::repr(object).c_str());
  }
};

void bind_detection(nb::module_& module) {
  module.def(
      "bipartite_matching",
      [](ArrayLike scores, double threshold, bool ascending, int64_t topk) {
        auto [rows, cols] = bipartite_matching(scores, {threshold, ascending, topk});
        return std::pair(std::move(rows), std::move(cols));
      },
      "scores"_a, "threshold"_a, "ascending"_a = false, "topk"_a = -1,
      "Greedily matches rows to columns in each matrix, best score first.\n\nA score must be "
      "strictly better than the threshold, and a positive topk limits the matches. Returns each "
      "row's column and each column's row, as int64, with -1 where there is none.");
  module.def(
      "box_iou", [](ArrayLike a, ArrayLike b, FormatLike format) { return box_iou(a, b, format); },
      "a"_a, "b"_a, "format"_a = "corner",
      "The intersection over union of every box of a with every box of b.");
  const NmsOptions usual;
  module.def(
      "box_nms",
      [](ArrayLike boxes, double overlap_thresh, double valid_thresh, int64_t topk, int coord_start,
         int score_index, int id_index, int background_id, bool force_suppress,
         FormatLike in_format, FormatLike out_format) {
        return box_nms(boxes, {overlap_thresh, valid_thresh, topk, coord_start, score_index,
                               id_index, background_id, force_suppress, in_format, out_format});
      },
      "boxes"_a, "overlap_thresh"_a = usual.overlap_thresh, "valid_thresh"_a = usual.valid_thresh,
      "topk"_a = usual.topk, "coord_start"_a = usual.coord_start,
      "score_index"_a = usual.score_index, "id_index"_a = usual.id_index,
      "background_id"_a = usual.background_id, "force_suppress"_a = usual.force_suppress,
      "in_format"_a = "corner", "out_format"_a = "corner",
      "Non-maximum suppression in each matrix of boxes, with MXNet's arguments. The survivors come "
      "first, by falling score, and the other rows are all -1.");
}

void bind_files(nb::module_& module) {
  module.def(
      "load",
      [](const std::filesystem::path& path) {
        if (access(path.c_str(), R_OK) != 0) {  // For the subclass of OSError that users catch.
          PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
          nb::raise_python_error();
        }
        const Unlocked unlocked;
        return load(path);
      },
      "path"_a, "Reads a .npy file. Raises OSError if it is missing or damaged.");
  module.def(
      "save",
      [](const std::filesystem::path& path, ArrayLike like) {
        const Array x = like;
        detail::ReadingTurn(x, "save", {}).release();  // The part that answers Ctrl-C.
        const Unlocked unlocked;
        save(path, x);
      },
      "path"_a, "x"_a,
      "Waits, and writes a .npy file. A failed save leaves the old file as it was.");
}

}  // namespace

void bind_functions(nb::module_& module, nb::class_<Array>& array) {
  bind_tables(module, array);
  bind_creation(module);
  bind_views(module, array);
  bind_joining(module);
  bind_along_axes(module);
  bind_detection(module);
  bind_files(module);
}

}  // namespace plait::python
