// How a pass runs.

#include "fusion/pass.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// A slab of the widest operand. A few of them share the first cache.
constexpr std::int64_t slab_bytes = 4096;
// But each step's call must repay itself.
constexpr std::int64_t least_slab = 512;

// A step, with where its operands lie for each slab.
struct Instruction {
  struct Operand {
    std::byte* base;         // Null for a temporary, which lies in the thread's own room.
    std::int64_t offset;     // Of the first element, for the first slab.
    std::int64_t row_bytes;  // Of a temporary. Each slab puts its first row in the same place.
  };

  void run(std::byte* room, std::int64_t first, std::int64_t last) const {
    std::array<Origin, Launch::max_operands> at;
    for (std::size_t k = 0; k < step->count; ++k) {
      const auto [base, offset, row_bytes] = operands[k];
      at[k] = {base != nullptr ? base : room, offset - first * row_bytes};
    }
    if (const auto* map = std::get_if<MapKernel>(&step->kernel))
      return map->run(at.data(), first * width, last * width);
    const auto& reducer = std::get<Reducer>(step->kernel);
    std::byte* const x = at[1] + first * width * step->views[1].item_size;
    if (partial) return reducer.feed(partial->data(), x, first, last);
    reducer.run(nullptr, at[0] + first * results * step->result().item_size, x,
                (last - first) * results);
  }

  const Step* step;
  std::int64_t width;    // Its elements in a row.
  std::int64_t results;  // Likewise.
  std::array<Operand, Launch::max_operands> operands = {};
  std::unique_ptr<Memory> partial = {};  // Of a reduction that is fed.
};

// Hands out ranges of a thread's room, so that few cache lines are used again and again.
class Room {
 public:
  std::int64_t take(std::int64_t bytes) {
    const auto fits = [&](const Range& range) { return range.free && range.bytes >= bytes; };
    if (const auto found = std::ranges::find_if(ranges_, fits); found != ranges_.end()) {
      found->free = false;
      return found->offset;
    }
    ranges_.push_back({size_, ceil_div(bytes, 64) * 64, false});
    size_ += ranges_.back().bytes;
    return ranges_.back().offset;
  }
  void give(std::int64_t offset) {
    std::ranges::find(ranges_, offset, &Range::offset)->free = true;
  }
  [[nodiscard]] std::int64_t size() const noexcept { return size_; }

 private:
  struct Range {
    std::int64_t offset, bytes;
    bool free;
  };
  std::vector<Range> ranges_;
  std::int64_t size_ = 0;
};

std::vector<Instruction> compile(std::span<const Step* const> steps, std::int64_t rows,
                                 std::int64_t slab, std::span<std::byte* const> memory,
                                 BufferSet temporaries, Room& room) {
  std::array<const Step*, BufferSet().size()> last_user = {};
  for (const Step* step : steps) {
    for (const Step::View& view : step->operands()) last_user[view.buffer] = step;
  }
  std::array<Instruction::Operand, BufferSet().size()> places;  // Of the temporaries.
  std::vector<Instruction> program;
  program.reserve(steps.size());
  for (const Step* step : steps) {
    Instruction& next = program.emplace_back(step, step->size / rows, step->results / rows);
    if (step->results < rows) {
      next.partial = Memory::make(std::get<Reducer>(step->kernel).partial_bytes());
      (void)next.partial->data();
    }
    for (std::size_t k = 0; const Step::View& view : step->operands()) {
      Instruction::Operand& operand = next.operands[k];
      operand = {memory[view.buffer], view.place.byte_offset, 0};
      if (temporaries[view.buffer]) {
        Instruction::Operand& whole = places[view.buffer];
        if (k == 0 && step->fresh) {
          const std::int64_t row_bytes = next.results * view.item_size;
          whole = {nullptr, room.take(slab * row_bytes), row_bytes};
        }
        operand = {nullptr, whole.offset + operand.offset, whole.row_bytes};
      }
      ++k;
    }
    for (const Step::View& view : step->operands()) {
      if (temporaries[view.buffer] && last_user[view.buffer] == step)
        room.give(places[view.buffer].offset);
    }
  }
  return program;
}

}  // namespace

void run_alone(Context& context, const Step& step, std::span<std::byte* const> memory) {
  std::array<std::byte*, Launch::max_operands> data = {};
  for (std::size_t k = 0; const Step::View& view : step.operands())
    data[k++] = memory[view.buffer] + view.place.byte_offset;
  std::visit([&](const auto& kernel) { kernel(context, data.data()); }, step.kernel);
}

void Pass::run(Context& context, std::span<std::byte* const> memory, BufferSet temporaries,
               int threads) const {
  if (steps_.size() == 1) return run_alone(context, *steps_[0], memory);
  const std::int64_t rows = rows_of(steps_[0]->shape, depth_);
  const std::int64_t width = largest_ / rows;
  std::int64_t widest_item = 1;
  double cost = 0;
  for (const Step* step : steps_) {
    widest_item = std::max(widest_item, step->result().item_size);
    cost += step->cost * static_cast<double>(step->size) / static_cast<double>(largest_);
  }
  const std::int64_t wanted = std::max(slab_bytes / widest_item, least_slab) / width;
  const Reducer::Cuts cuts =
      cuts_.value_or(Reducer::Cuts{rows, std::max<std::int64_t>(wanted, 1), 1});
  const std::int64_t slab = std::max<std::int64_t>(wanted / cuts.quantum, 1) * cuts.quantum;

  Room room;
  const std::vector<Instruction> program = compile(steps_, rows, slab, memory, temporaries, room);
  const std::int64_t parts_in_span = ceil_div(cuts.span, cuts.part);
  const std::int64_t parts = rows / cuts.span * parts_in_span;
  const std::int64_t grain = ceil_div(grain_for(cost), cuts.part * width);
  const std::int64_t lanes = std::min<std::int64_t>(threads, ceil_div(parts, grain));
  const std::unique_ptr<Memory> rooms = Memory::make(static_cast<std::size_t>(room.size() * lanes));
  std::byte* const first_room = rooms->data();

  const auto run_part = [&](std::byte* own, std::int64_t part) {
    const std::int64_t start = part / parts_in_span * cuts.span;
    std::int64_t first = start + part % parts_in_span * cuts.part;
    const std::int64_t stop = std::min(first + cuts.part, start + cuts.span);
    for (; first < stop; first += slab) {
      for (const Instruction& instruction : program)
        instruction.run(own, first, std::min(first + slab, stop));
    }
  };
  // Each lane has a room, and takes long runs of parts at first, and short ones at the end.
  std::atomic<std::int64_t> taken = 0;
  context.parallel_for(lanes, 1, [&](std::int64_t lane, std::int64_t /*end*/) {
    for (std::int64_t part = 0; part < parts;) {
      const std::int64_t count = std::max(grain, (parts - taken.load()) / lanes / 4);
      part = taken.fetch_add(count);
      for (const std::int64_t end = std::min(part + count, parts); part < end; ++part)
        run_part(first_room + lane * room.size(), part);
    }
  });
  for (const Instruction& instruction : program) {
    if (!instruction.partial) continue;
    std::get<Reducer>(instruction.step->kernel)
        .finish(context, instruction.operands[0].base, instruction.partial->data());
  }
}

}  // namespace plait::detail
