#include "fusion/fuse.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "fusion/step.h"
#include "plait/engine/detail/partition.h"
#include "plait/ops/views.h"
#include "src/line.h"

namespace plait::detail {
namespace {

[[gnu::noinline]] void launch_kernel(const char* name, const MapKernel::Params& params,
                                     std::span<const MapKernel::Operand> operands, Target target,
                                     bool may_fail) {
  const Array& result = *operands[0].array;
  if (const std::vector<int> axes = memory_order(result); !axes.empty()) {
    std::vector permuted(operands.begin(), operands.end());
    std::array<Array, MapKernel::max_operands> views;
    for (std::size_t k = 0; k < permuted.size(); ++k) {
      if (permuted[k].array == nullptr) continue;
      views[k] = permute_dims(broadcast_to(*permuted[k].array, result.shape()), axes);
      permuted[k].array = &views[k];
    }
    return launch_map(name, params, permuted, target, may_fail);
  }

  std::array<Operand, Launch::max_operands> listed = {output(result)};
  std::size_t count = 1;
  for (const MapKernel::Operand& operand : operands.subspan(1)) {
    if (operand.array != nullptr) listed[count++] = input(*operand.array);
  }
  const std::span arrays = std::span(listed).first(count);
  MapKernel kernel(params, operands);
  if (!may_fail && result.size() != 0 &&
      static_cast<double>(result.size()) * kernel.cost() <= brief_work &&
      run_briefly(arrays, [&](std::byte* const* data) { kernel.run_alone(data); })) {
    return;
  }
  const LaunchOptions options{.cost = kernel.cost(), .may_fail = may_fail};
  const Launch call(name, arrays, options);
  // An empty operation would wait for every tile, and could fail them all.
  if (result.size() == 0 && partition_of(call.accesses()[0]) != nullptr) return;
  call.run_or_queue(kernel, [&] {
    if (result.size() == 0) return call.queue(std::move(kernel));
    auto step = std::make_unique<Step>(call, arrays, result.shape(), std::move(kernel));
    if (target == Target::fresh) step->first_write = step->fresh = true;
    call.queue(std::move(step));
  });
}

}  // namespace

void launch_map(const char* name, const MapKernel::Params& params,
                std::span<const MapKernel::Operand> operands, Target target, bool may_fail) {
  if (may_fail || !run_line(params, operands))
    launch_kernel(name, params, operands, target, may_fail);
}

void launch_reduction(const char* name, const Array& result, const Array& x, std::uint64_t axes,
                      const Reducer::Params& params) {
  const std::array arrays = {output(result), input(x)};
  Reducer kernel(x, axes, params);
  const LaunchOptions options{.cost = kernel.cost()};
  const auto alone = [&](std::byte* const* data) {
    kernel.run(nullptr, data[0], data[1], result.size());
  };
  if (x.size() != 0 && x.size() <= Reducer::most_without_context &&
      static_cast<double>(x.size()) * options.cost <= brief_work && run_briefly(arrays, alone)) {
    return;
  }
  const Launch call(name, arrays, options);
  call.run_or_queue(kernel, [&] {
    if (!x.contiguous() || x.size() == 0) return call.queue(std::move(kernel));
    Shape kept = x.shape();
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      if ((axes >> axis & 1) != 0) kept[axis] = 1;
    }
    const Array spread = ArrayMaker::view(result, kept, row_major_strides(kept), 0);
    auto step = std::make_unique<Step>(call, std::array{output(spread), input(x)}, x.shape(),
                                       std::move(kernel));
    step->first_write = step->fresh = true;
    call.queue(std::move(step));
  });
}

}  // namespace plait::detail
