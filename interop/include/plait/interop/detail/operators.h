#pragma once

// The operators on arrays, but for the elementwise ones of ops/table.h, as other languages call
// them. C's `plait_invoke` and the Python functions are both made from this list.

#include <array>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "plait/ops.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::detail {

struct Required {};

/// An operator's parameter, written `"axis"_p` or, with a default, `"axis"_p = 0`.
template <class Default = Required>
struct Parameter {
  template <class T>
  constexpr Parameter<T> operator=(T value) const {  // NOLINT(misc-unconventional-assign-operator)
    return {name, value};
  }

  const char* name;
  Default default_value;
};

constexpr Parameter<> operator""_p(const char* name, std::size_t /*length*/) { return {name, {}}; }

/// Integers to index with. Python also takes them as a list.
struct Indices {
  Array array;
  bool listed = false;
};

// Each of these calls `bind(name, description, function, parameters, keyword_only_parameters)` for
// some operators, or `bind.method` for those that an array has as methods too.

void each_view(const auto& bind) {
  using std::tuple;
  constexpr auto none = std::nullopt;
  constexpr auto x = "x"_p;
  bind.method("swapaxes", "A view with two axes swapped.", swapaxes,
              tuple(x, "axis1"_p, "axis2"_p));
  bind.method("squeeze", "A view without these axes of length 1; by default, without any.", squeeze,
              tuple(x, "axis"_p = none));
  bind("permute_dims", "A view whose axis i is axis axes[i] of x.", permute_dims,
       tuple(x, "axes"_p));
  bind("broadcast_to",
       "A view that repeats x to fill the shape; read-only if it repeats an element.", broadcast_to,
       tuple(x, "shape"_p));
  bind("flip", "A view with the elements reversed along these axes, or all.", flip,
       tuple(x, "axis"_p = none));
  bind(
      "matrix_transpose", "A view with the last two axes swapped.",
      [](const Array& a) { return swapaxes(a, -1, -2); }, tuple(x));
  bind(
      "transpose", "A view with the axes in this order, or else in reverse.",
      [](const Array& a, const Axes& axes) {
        return axes.list() ? permute_dims(a, axes) : transpose(a);
      },
      tuple(x, "axes"_p = none));
  bind(
      "expand_dims", "A view with new axes of length 1, at these places of the result.",
      [](Array a, const Axes& axes) {
        if (!axes.list()) fail<TypeError>("expand_dims", "name the new axes");
        const int rank = a.rank() + static_cast<int>(axes.list()->size());
        if (rank > max_rank)
          fail<ValueError>("expand_dims", rank, " axes are more than ", max_rank);
        const std::uint64_t added = checked_axes(axes, rank, "expand_dims");
        for (int axis = 0; axis < rank; ++axis) {
          if ((added >> axis & 1) != 0) a = expand_dims(a, axis);
        }
        return a;
      },
      tuple(x, "axis"_p = 0));
  bind(
      "reshape",
      "The same elements in another shape, in which one extent may be -1. It is a view if strides "
      "can express that, unless copy=True.",
      [](const Array& a, const Shape& shape, std::optional<bool> copies) {
        Array result = reshape(a, shape);
        if (result.buffer() == a.buffer()) return copies == true ? copy(result) : result;
        if (copies == false)
          fail<ValueError>("reshape", "these strides need a copy to take shape ", shape);
        return result;
      },
      tuple(x, "shape"_p), tuple("copy"_p = none));
}

void each_copy(const auto& bind) {
  using std::tuple;
  using Axis = std::optional<int>;
  constexpr auto none = std::nullopt;
  constexpr auto x = "x"_p;
  bind.method("copy", "A contiguous, writable copy.", copy, tuple(x));
  bind.method(
      "astype",
      "A copy in another dtype. Integers wrap, reals saturate, and NaN becomes the integer 0.",
      [](const Array& a, DType dtype, bool copies, std::optional<Device> device) {
        return (!copies && a.dtype() == dtype ? a : astype(a, dtype))
            .to(device.value_or(a.device()));
      },
      tuple(x, "dtype"_p), tuple("copy"_p = true, "device"_p = none));
  bind.method(
      "take", "The elements at integer indices along an axis, or of the flattened array.",
      [](const Array& a, const Indices& indices, Axis axis) {
        const Array chosen = indices.listed ? indices.array.to(a.device()) : indices.array;
        const bool untyped = indices.listed && chosen.size() == 0;  // `[]` is float64.
        return take(a, untyped ? astype(chosen, DType::int64) : chosen, axis);
      },
      tuple(x, "indices"_p, "axis"_p = none));
  bind(
      "concat", "Joins arrays along an axis, or flattened if it is None.",
      [](const std::vector<Array>& arrays, Axis axis) {
        return axis ? concat(arrays, *axis) : concat(arrays, std::nullopt);
      },
      tuple("arrays"_p, "axis"_p = 0));
  bind("stack", "Joins arrays of one shape along a new axis.", stack,
       tuple("arrays"_p, "axis"_p = 0));
}

void each_along_axes(const auto& bind) {
  using std::tuple;
  constexpr auto none = std::nullopt;
  constexpr auto x = "x"_p;
  bind("matmul", "The products of the matrices on the last two axes; the other axes broadcast.",
       matmul, tuple("x1"_p, "x2"_p));

  // `numpy.sum(x)` calls the method, and passes `out=None`.
  for (const ReductionInfo& row : reduction_table) {
    bind.method(
        row.name, row.description,
        [id = row.id](const Array& a, const Axes& axes, bool keepdims, std::optional<DType> dtype,
                      std::nullopt_t /*out*/) { return reduce(id, a, axes, {keepdims, dtype}); },
        tuple(x, "axis"_p = none), tuple("keepdims"_p = false, "dtype"_p = none, "out"_p = none));
  }

  const auto spread = [&](const char* name, const char* description, auto* function) {
    bind.method(
        name, description,
        [name, function](const Array& a, const Axes& axes, double correction, double ddof,
                         bool keepdims) {
          if (correction != 0 && ddof != 0)
            fail<ValueError>(name, "give correction or ddof, not both");
          return function(a, axes, {correction + ddof, keepdims});
        },
        tuple(x, "axis"_p = none),
        tuple("correction"_p = 0.0, "ddof"_p = 0.0, "keepdims"_p = false));
  };
  spread("var",
         "The variance. The squares are divided by their number less correction, which NumPy calls "
         "ddof.",
         var);
  spread("std", "The square root of var.", plait::std);

  const auto running = [&](const char* name, const char* description, auto* function) {
    bind(
        name, description,
        [function](const Array& a, std::optional<int> axis, std::optional<DType> dtype,
                   bool initial) { return function(a, axis, {initial, dtype}); },
        tuple(x, "axis"_p = none), tuple("dtype"_p = none, "include_initial"_p = false));
  };
  running("cumulative_sum",
          "The running sums along an axis, which may be left out if there is only one.",
          cumulative_sum);
  running("cumulative_prod",
          "The running products along an axis, which may be left out if there is only one.",
          cumulative_prod);

  const auto order = [&](const char* name, const char* description, auto* function) {
    bind(
        name, description,
        [function](const Array& a, int axis, bool descending, bool /*stable*/) {
          return function(a, {axis, descending});
        },
        tuple(x, "axis"_p = -1), tuple("descending"_p = false, "stable"_p = true));
  };
  order("sort", "A sorted copy. NaN counts as the greatest value.", sort);
  order("argsort", "The indices that sort x. Equal elements always keep their order.", argsort);
  bind(
      "topk", "The k greatest or least elements, best first, and their indices.",
      [](const Array& a, std::int64_t k, int axis, bool largest) {
        return topk(a, k, {axis, largest});
      },
      tuple(x, "k"_p, "axis"_p = -1), tuple("largest"_p = true));
}

void each_on_boxes(const auto& bind) {
  using std::tuple;
  constexpr auto none = std::nullopt;
  constexpr auto corner = BoxFormat::corner;
  bind(
      "bipartite_matching",
      "Greedily matches rows to columns in each matrix, best score first.\n\nA score must be "
      "strictly better than the threshold, and a positive topk limits the matches. Returns each "
      "row's column and each column's row, as int64, with -1 where there is none.",
      [](const Array& scores, double threshold, bool ascending, std::int64_t most) {
        return bipartite_matching(scores, {threshold, ascending, most});
      },
      tuple("scores"_p, "threshold"_p, "ascending"_p = false, "topk"_p = -1));
  bind("box_iou", "The intersection over union of every box of a with every box of b.", box_iou,
       tuple("a"_p, "b"_p, "format"_p = corner));
  bind("batched_box_iou",
       "box_iou within each batch: (..., N, 4) and (..., M, 4) give (..., N, M).", batched_box_iou,
       tuple("a"_p, "b"_p, "format"_p = corner));

  const auto suppression = [&](const char* name, const char* description, auto* function) {
    constexpr NmsOptions defaults;
    bind(
        name, description,
        [function](const Array& boxes, double overlap, double valid, std::int64_t most,
                   int coordinates, int score, int id, int background, bool force, BoxFormat in,
                   BoxFormat out) {
          return function(
              boxes, {overlap, valid, most, coordinates, score, id, background, force, in, out});
        },
        tuple("boxes"_p, "overlap_thresh"_p = defaults.overlap_thresh,
              "valid_thresh"_p = defaults.valid_thresh, "topk"_p = defaults.topk,
              "coord_start"_p = defaults.coord_start, "score_index"_p = defaults.score_index,
              "id_index"_p = defaults.id_index, "background_id"_p = defaults.background_id,
              "force_suppress"_p = defaults.force_suppress, "in_format"_p = corner,
              "out_format"_p = corner));
  };
  suppression("box_nms",
              "Non-maximum suppression in each matrix of boxes, with MXNet's arguments. The "
              "survivors come first, by falling score, and the other rows are all -1.",
              box_nms);
  suppression("box_nms_indices", "The rows that box_nms keeps, in its order, and then -1.",
              box_nms_indices);

  using Stds = std::optional<std::array<double, 4>>;
  using Format = std::optional<BoxFormat>;
  bind(
      "box_encode", "The offsets of boxes from their anchors, divided by the four stds.",
      [](const Array& boxes, const Array& anchors, const Stds& stds, BoxFormat format,
         Format anchor_format) {
        return box_encode(boxes, anchors, {stds.value_or(BoxCoding().stds), format, anchor_format});
      },
      tuple("boxes"_p, "anchors"_p),
      tuple("stds"_p = none, "format"_p = corner, "anchor_format"_p = none));
  bind(
      "box_decode",
      "The boxes that box_encode's offsets stand for. clip bounds the logarithm of a box's size "
      "over its anchor's.",
      [](const Array& offsets, const Array& anchors, const Stds& stds, BoxFormat format,
         Format anchor_format, std::optional<double> most) {
        return box_decode(offsets, anchors,
                          {stds.value_or(BoxCoding().stds), format, anchor_format, most});
      },
      tuple("offsets"_p, "anchors"_p),
      tuple("stds"_p = none, "format"_p = corner, "anchor_format"_p = none, "clip"_p = none));
}

void each_operator(const auto& bind) {
  each_view(bind);
  each_copy(bind);
  each_along_axes(bind);
  each_on_boxes(bind);
}

}  // namespace plait::detail
