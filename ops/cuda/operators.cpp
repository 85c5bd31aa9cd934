#include "cuda/operators.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

#include "cuda/module.h"
#include "cuda/params.h"
#include "plait/ops/detail/launch.h"
#include "plait/storage/detail/device_memory.h"
#include "plait/storage/scratch.h"
#include "portable/dtypes.h"
#include "portable/matching.h"

namespace plait::detail::cuda {
namespace {

using Data = std::byte* const*;

// Pushes an operation that has `bind(params, context, data)` point a copy of `params` at the
// operands, and then queues `kernel`.
template <std::size_t count, class Params, class Bind>
void launch_kernel(const char* name, const char* kernel, const Operand (&operands)[count],
                   const Params& params, Bind bind, std::source_location site = {}) {
  require_kernels(name);
  const auto queue = [=](Context& context, Data data) {
    Params bound = params;
    bind(bound, context, data);
    queue_kernel(context, kernel, bound.count, &bound);
  };
  launch(name, operands, queue, {.site = site, .device = operands[0].array->device()});
}

// For the walk's operands from `first` on. Any more stand still.
template <std::size_t operands>
Grid<operands> grid_of(const Walk& walk, std::size_t first = 0) {
  Grid<operands> grid = {};
  grid.rank = walk.rank();
  for (int axis = 0; axis < grid.rank; ++axis) {
    const Extents plan = walk.axis(axis);
    grid.extents[axis] = plan[0];
    std::ranges::copy(plan.subspan(1 + first), grid.steps[axis]);
  }
  return grid;
}

// If the kernel raises the flag, `refuse(value)` fails the operation.
template <class Refuse>
ErrorFlag* make_error_flag(Context& context, Refuse refuse) {
  struct Check final : Resource {
    Check(Device device, Refuse how) : memory(sizeof(ErrorFlag), device, true), refuse(how) {}
    void release() override {
      if (error->raised != 0) refuse(error->value);
    }

    DeviceMemory memory;
    ErrorFlag* error = ::new (memory.data()) ErrorFlag{};
    Refuse refuse;
  };
  auto check = std::make_unique<Check>(context.device(), refuse);
  ErrorFlag* const error = check->error;
  check_at_finish(context, std::move(check));
  return error;
}

void refuse_complex_on_device(DType dtype, const char* name) {
  if (is_complex(dtype))
    fail<TypeError>(name, "arithmetic in ", dtype,
                    " runs only on the CPU; copy the arrays there with .to(cpu)");
}

CopyParams copy_params(const Array& target, DType from, const Walk& walk) {
  return {walk.size(), {nullptr, target.dtype()}, {nullptr, from, {}}, nullptr, grid_of<3>(walk)};
}

// Queues passes that each shorten the lines 32 times. So the order of additions depends on the
// layout alone, and their error grows with the logarithm of the length.
void queue_folds(Context& context, FoldParams params, const Target& result) {
  constexpr std::int64_t fan = 32;
  for (;;) {
    params.parts = std::max<std::int64_t>(ceil_div(params.length, fan), 1);
    params.count = params.lines * params.parts;
    const bool last = params.parts == 1;
    const std::int64_t size = item_size(last ? result.dtype : params.working);
    params.target_step = size;
    params.target =
        last ? result
             : Target{scratch<std::byte>(context, params.count * size).data(), params.working};
    queue_kernel(context, "fold", params.count, &params);
    if (last) return;
    params.source = {params.target.data, params.working, {}};
    params.length = params.parts;
    params.starts = {1, {params.lines}, {{params.parts_adjoin ? params.parts * size : size}}};
    params.line = {1, {params.parts}, {{params.parts_adjoin ? size : params.lines * size}}};
  }
}

}  // namespace

void copy(const char* name, const Array& target, const Array& source) {
  if (!is_complex(target.dtype())) refuse_complex_on_device(source.dtype(), name);
  launch_kernel(name, "copy", {output(target), input(source)},
                copy_params(target, source.dtype(), Walk(target.shape(), {target, source})),
                [](CopyParams& params, Context&, Data data) {
                  params.target.data = data[0];
                  params.source.data = data[1];
                });
}

void fill(const char* name, const Array& target, std::span<const std::byte> element) {
  CopyParams filling = copy_params(target, target.dtype(), Walk(target.shape(), {target}));
  std::ranges::copy(element, filling.source.number);
  launch_kernel(name, "copy", {output(target)}, filling,
                [](CopyParams& params, Context&, Data data) { params.target.data = data[0]; });
}

void map(const ElementwiseInfo& op, DType working, std::span<const ArrayOrScalar> inputs,
         const Array& out, FunctionRef<DType(std::size_t, std::byte*)> store_number) {
  MapParams mapping = {out.size(), working, {nullptr, out.dtype()}, {}, nullptr, {}};
  // A number has no place in the access list, so the result stands in for it.
  Operand operands[] = {output(out), output(out), output(out), output(out)};
  std::array<Strided, 4> layouts = {out};
  std::array<bool, 3> is_array = {};
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    const Array* x = inputs[k].array();
    is_array[k] = x != nullptr;
    mapping.sources[k].dtype = x ? x->dtype() : store_number(k, mapping.sources[k].number);
    refuse_complex_on_device(mapping.sources[k].dtype, op.name);
    if (!x) continue;
    operands[k + 1] = input(*x);
    layouts[k + 1] = *x;
  }
  mapping.grid = grid_of<4>(Walk(out.shape(), layouts));
  const bool may_fail = op.id == Elementwise::pow && info(working).kind == Kind::signed_integer;
  launch_kernel(op.name, op.name, operands, mapping,
                [=](MapParams& params, Context& context, Data data) {
                  params.target.data = data[0];
                  for (std::size_t k = 0; k < is_array.size(); ++k) {
                    if (is_array[k]) params.sources[k].data = data[k + 1];
                  }
                  if (may_fail) params.error = make_error_flag(context, Pow::refuse);
                });
}

void reduce(const char* name, const Array& result, const Array& x, std::uint64_t axes, Fold fold,
            DType working) {
  require_kernels(name);
  refuse_complex_on_device(x.dtype(), name);
  const Shape kept = on_axes(x.shape(), ~axes);
  const Shape folded = on_axes(x.shape(), axes);
  const std::int64_t size = item_size(x.dtype());
  const Walk starts(kept, {Strided(), {kept, on_axes(x.strides(), ~axes), size}});  // Row-major.
  const Walk line(folded, {{folded, on_axes(x.strides(), axes), size}});

  FoldParams folding = {};
  folding.fold = fold;
  folding.working = working;
  folding.lines = result.size();
  folding.length = line.size();
  folding.source.dtype = x.dtype();
  folding.line = grid_of<1>(line);
  folding.starts = grid_of<1>(starts, 1);
  // Neighbouring threads should read neighbouring elements.
  folding.parts_adjoin = std::abs(line.run_step(0)) < std::abs(starts.run_step(1));
  const auto queue = [folding, dtype = result.dtype()](Context& context, Data data) {
    FoldParams params = folding;
    params.source.data = data[1];
    queue_folds(context, params, {data[0], dtype});
  };
  launch(name, {output(result), input(x)}, queue, {.device = x.device()});
}

void find_offsets(const Array& offsets, const Array& indices, const Array& after,
                  const IndexedAxis& axis, std::source_location site) {
  launch_kernel(
      axis.caller, "offsets", {output(offsets), input(indices), input(after)},
      OffsetsParams{
          offsets.size(), nullptr, nullptr, {nullptr, 0, axis.length, axis.step}, nullptr},
      [axis](OffsetsParams& params, Context& context, Data data) {
        params.offsets = reinterpret_cast<std::int64_t*>(data[0]);
        params.indices = reinterpret_cast<const std::int64_t*>(data[1]);
        params.error = make_error_flag(
            context, [axis](std::int64_t bad) { (void)axis.checked_offset_of(bad); });
      },
      site);
}

void gather(const char* name, const Array& result, const Array& x, const Array& offsets,
            const Walk& walk, std::int64_t start, std::source_location site) {
  launch_kernel(
      name, "copy", {output(result), input(x), input(offsets)},
      copy_params(result, x.dtype(), walk),
      [start](CopyParams& params, Context&, Data data) {
        params.target.data = data[0];
        params.source.data = data[1] + start;
        params.offsets = data[2];
      },
      site);
}

void uniform(const Array& result, std::uint64_t seed, std::uint64_t first_block,
             const UniformRange& range) {
  const DType dtype = result.dtype();
  launch_kernel(
      "uniform", "uniform", {output(result)},
      UniformParams{result.size(), {nullptr, dtype}, item_size(dtype), seed, first_block, range},
      [](UniformParams& params, Context&, Data data) { params.target.data = data[0]; });
}

void box_iou(const Array& result, const Array& a, const Array& b, std::int64_t height,
             std::int64_t width, BoxFormat format) {
  launch_kernel(
      "box_iou", "iou", {output(result), input(a), input(b)},
      IouParams{result.size(), {nullptr, result.dtype()}, nullptr, nullptr, height, width, format},
      [](IouParams& params, Context&, Data data) {
        params.target.data = data[0];
        params.rows = data[1];
        params.cols = data[2];
      });
}

void match(const Matching& result, const Array& scores, std::int64_t matrices,
           const MatchingOptions& options) {
  const MatchingParams matching = {matrices,
                                   nullptr,
                                   nullptr,
                                   nullptr,
                                   nullptr,
                                   scores.dtype(),
                                   options.ascending,
                                   result.rows.shape().back(),
                                   result.cols.shape().back(),
                                   options.threshold,
                                   options.topk};
  launch_kernel("bipartite_matching", "matching",
                {output(result.rows), output(result.cols), input(scores)}, matching,
                [](MatchingParams& params, Context& context, Data data) {
                  params.rows = reinterpret_cast<std::int64_t*>(data[0]);
                  params.cols = reinterpret_cast<std::int64_t*>(data[1]);
                  params.scores = data[2];
                  const std::int64_t count = params.count * matching_scratch(params.n, params.m);
                  params.scratch = scratch<std::int64_t>(context, count).data();
                });
}

}  // namespace plait::detail::cuda
