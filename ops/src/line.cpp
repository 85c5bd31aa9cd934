#include "src/line.h"

#include <array>
#include <cstddef>
#include <cstdint>

#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"

namespace plait::detail {
namespace {

constexpr std::int64_t line_bytes = 8192;

struct Line {
  Loop loop;
  std::span<const MapKernel::Operand> operands;
  std::int64_t count;
  std::array<std::byte*, MapKernel::max_operands> places;
  std::array<std::int64_t, MapKernel::max_operands> steps;  // In bytes.
  unsigned buffered;  // A bit for each operand that the loop cannot use where it lies.
};

// Not inline, so that only a thread that may run operators needs the stack for it.
[[gnu::noinline]] void run_with_buffers(const Line& line) {
  struct alignas(64) Block : std::array<std::byte, line_bytes> {};
  std::array<Block, MapKernel::max_operands> blocks;
  std::array<std::byte*, MapKernel::max_operands> places;
  std::array<std::int64_t, MapKernel::max_operands> steps;
  for (std::size_t k = 0; k < line.operands.size(); ++k) {
    const bool is_buffered = (line.buffered >> k & 1) != 0;
    const auto& [array, in_loop, number] = line.operands[k];
    places[k] = is_buffered ? blocks[k].data() : line.places[k];
    steps[k] = is_buffered && line.steps[k] != 0 ? item_size(in_loop) : line.steps[k];
    if (!is_buffered || k == 0) continue;
    const Loop fill = cast_loop(in_loop, array->dtype(), "convert");
    fill(std::array{places[k], line.places[k]}.data(), std::array{steps[k], line.steps[k]}.data(),
         steps[k] == 0 ? 1 : line.count);
  }
  line.loop(places.data(), steps.data(), line.count);
  if ((line.buffered & 1) == 0) return;
  const Loop drain =
      cast_loop(line.operands[0].array->dtype(), line.operands[0].in_loop, "convert");
  drain(std::array{line.places[0], places[0]}.data(), std::array{line.steps[0], steps[0]}.data(),
        line.count);
}

}  // namespace

bool run_line(const MapKernel::Params& params, std::span<const MapKernel::Operand> operands) {
  Line line;
  line.loop = params.loop;
  line.operands = operands;
  line.count = operands[0].array->size();
  line.buffered = 0;
  if (line.count == 0 || static_cast<double>(line.count) * params.cost > brief_work) return false;
  std::array<Operand, Launch::max_operands> arrays;
  std::size_t listed = 0;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const auto& [x, in_loop, number] = operands[k];
    line.places[k] = const_cast<std::byte*>(number.data());
    line.steps[k] = 0;
    if (x == nullptr) continue;
    const bool is_whole = x->size() == line.count;
    if (is_whole ? !x->contiguous() && x->rank() != 1 : x->size() != 1) return false;
    const std::int64_t stride = !is_whole ? 0 : x->contiguous() ? 1 : x->strides()[0];
    line.steps[k] = stride * item_size(x->dtype());
    arrays[listed++] = k == 0 ? output(*x) : input(*x);
    if (x->dtype() == in_loop && (stride == 1 || stride == 0)) continue;
    if (line.count * item_size(in_loop) > line_bytes) return false;
    if (x->dtype() != in_loop || !params.takes_any_steps) line.buffered |= 1U << k;
  }
  return run_briefly(std::span(arrays).first(listed), [&line](std::byte* const* data) {
    for (std::size_t k = 0; k < line.operands.size(); ++k) {
      if (line.operands[k].array != nullptr) line.places[k] = *data++;
    }
    if (line.buffered != 0) return run_with_buffers(line);
    line.loop(line.places.data(), line.steps.data(), line.count);
  });
}

}  // namespace plait::detail
