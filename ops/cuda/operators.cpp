#include "cuda/operators.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

#include "cuda/module.h"
#include "cuda/tasks.h"
#include "plait/ops/detail/launch.h"
#include "plait/storage/detail/device_memory.h"
#include "plait/storage/scratch.h"
#include "portable/dtypes.h"
#include "portable/matching.h"

namespace plait::detail::cuda {
namespace {

using Data = std::byte* const*;

// Pushes an operation that has `bind(task, context, data)` point a copy of `task` at the operands,
// and then queues `kernel`.
template <std::size_t count, class Task, class Bind>
void launch_task(const char* name, const char* kernel, const Operand (&operands)[count],
                 const Task& task, Bind bind, std::source_location site = {}) {
  require_kernels(name);
  const auto queue = [=](Context& context, Data data) {
    Task bound = task;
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

// A place for the kernel to object. If it does, `refuse(value)` fails the operation.
template <class Refuse>
Objection* hear_objections(Context& context, Refuse refuse) {
  struct Hearing final : Resource {
    Hearing(Device device, Refuse how) : memory(sizeof(Objection), device, true), refuse(how) {}
    void release() override {
      if (objection->raised != 0) refuse(objection->value);
    }

    DeviceMemory memory;
    Objection* objection = ::new (memory.data()) Objection{};
    Refuse refuse;
  };
  auto hearing = std::make_unique<Hearing>(context.device(), refuse);
  Objection* const objection = hearing->objection;
  check_at_finish(context, std::move(hearing));
  return objection;
}

void refuse_complex_on_device(DType dtype, const char* name) {
  if (is_complex(dtype))
    fail<TypeError>(name, "arithmetic in ", dtype,
                    " runs only on the CPU; copy the arrays there with .to(cpu)");
}

CopyTask copy_task(const Array& target, DType from, const Walk& walk) {
  return {walk.size(), {nullptr, target.dtype()}, {nullptr, from, {}}, nullptr, grid_of<3>(walk)};
}

// Queues passes that each shorten the lines 32 times. So the order of additions depends on the
// layout alone, and their error grows with the logarithm of the length.
void queue_folds(Context& context, FoldTask task, const Target& result) {
  constexpr std::int64_t fan = 32;
  for (;;) {
    task.parts = std::max<std::int64_t>(ceil_div(task.length, fan), 1);
    task.count = task.lines * task.parts;
    const bool last = task.parts == 1;
    const std::int64_t size = task.target_step = item_size(last ? result.dtype : task.working);
    task.target =
        last ? result : Target{scratch<std::byte>(context, task.count * size).data(), task.working};
    queue_kernel(context, "fold", task.count, &task);
    if (last) return;
    task.source = {task.target.data, task.working, {}};
    task.length = task.parts;
    task.starts = {1, {task.lines}, {{task.parts_adjoin ? task.parts * size : size}}};
    task.line = {1, {task.parts}, {{task.parts_adjoin ? size : task.lines * size}}};
  }
}

}  // namespace

void copy(const char* name, const Array& target, const Array& source) {
  if (!is_complex(target.dtype())) refuse_complex_on_device(source.dtype(), name);
  launch_task(name, "copy", {output(target), input(source)},
              copy_task(target, source.dtype(), Walk(target.shape(), {target, source})),
              [](CopyTask& task, Context&, Data data) {
                task.target.data = data[0];
                task.source.data = data[1];
              });
}

void fill(const char* name, const Array& target, std::span<const std::byte> element) {
  CopyTask filling = copy_task(target, target.dtype(), Walk(target.shape(), {target}));
  std::ranges::copy(element, filling.source.number);
  launch_task(name, "copy", {output(target)}, filling,
              [](CopyTask& task, Context&, Data data) { task.target.data = data[0]; });
}

void map(const ElementwiseInfo& op, DType working, std::span<const ArrayOrScalar> inputs,
         const Array& out, FunctionRef<DType(std::size_t, std::byte*)> store_number) {
  MapTask mapping = {out.size(), working, {nullptr, out.dtype()}, {}, nullptr, {}};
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
  const bool may_object = op.id == Elementwise::pow && info(working).kind == Kind::signed_integer;
  launch_task(op.name, op.name, operands, mapping, [=](MapTask& task, Context& context, Data data) {
    task.target.data = data[0];
    for (std::size_t k = 0; k < is_array.size(); ++k) {
      if (is_array[k]) task.sources[k].data = data[k + 1];
    }
    if (may_object) task.objection = hear_objections(context, Pow::refuse);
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

  FoldTask folding = {};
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
    FoldTask task = folding;
    task.source.data = data[1];
    queue_folds(context, task, {data[0], dtype});
  };
  launch(name, {output(result), input(x)}, queue, {.device = x.device()});
}

void find_offsets(const Array& offsets, const Array& indices, const Array& after,
                  const IndexedAxis& axis, std::source_location site) {
  launch_task(
      axis.caller, "offsets", {output(offsets), input(indices), input(after)},
      OffsetsTask{offsets.size(), nullptr, nullptr, {nullptr, 0, axis.length, axis.step}, nullptr},
      [axis](OffsetsTask& task, Context& context, Data data) {
        task.offsets = reinterpret_cast<std::int64_t*>(data[0]);
        task.indices = reinterpret_cast<const std::int64_t*>(data[1]);
        task.objection = hear_objections(
            context, [axis](std::int64_t bad) { (void)axis.checked_offset_of(bad); });
      },
      site);
}

void gather(const char* name, const Array& result, const Array& x, const Array& offsets,
            const Walk& walk, std::int64_t start, std::source_location site) {
  launch_task(
      name, "copy", {output(result), input(x), input(offsets)}, copy_task(result, x.dtype(), walk),
      [start](CopyTask& task, Context&, Data data) {
        task.target.data = data[0];
        task.source.data = data[1] + start;
        task.offsets = data[2];
      },
      site);
}

void uniform(const Array& result, std::uint64_t seed, std::uint64_t first_block,
             const UniformRange& range) {
  const DType dtype = result.dtype();
  launch_task(
      "uniform", "uniform", {output(result)},
      UniformTask{result.size(), {nullptr, dtype}, item_size(dtype), seed, first_block, range},
      [](UniformTask& task, Context&, Data data) { task.target.data = data[0]; });
}

void box_iou(const Array& result, const Array& a, const Array& b, std::int64_t height,
             std::int64_t width, BoxFormat format) {
  launch_task(
      "box_iou", "iou", {output(result), input(a), input(b)},
      IouTask{result.size(), {nullptr, result.dtype()}, nullptr, nullptr, height, width, format},
      [](IouTask& task, Context&, Data data) {
        task.target.data = data[0];
        task.rows = data[1];
        task.cols = data[2];
      });
}

void match(const Matching& result, const Array& scores, std::int64_t matrices,
           const MatchingOptions& options) {
  const MatchingTask matching = {matrices,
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
  launch_task("bipartite_matching", "matching",
              {output(result.rows), output(result.cols), input(scores)}, matching,
              [](MatchingTask& task, Context& context, Data data) {
                task.rows = reinterpret_cast<std::int64_t*>(data[0]);
                task.cols = reinterpret_cast<std::int64_t*>(data[1]);
                task.scores = data[2];
                const std::int64_t room = task.count * matching_scratch(task.n, task.m);
                task.scratch = scratch<std::int64_t>(context, room).data();
              });
}

}  // namespace plait::detail::cuda
