#include "fusion/instruction.h"

#include <algorithm>

#include "portable/convert.h"

namespace plait::detail {
namespace {

// It is quicker to pack shorter lines than to call a loop for each.
constexpr std::int64_t shortest_line = 32;

std::optional<MapKernel::Call> call_of(const Step& step) {
  const auto* const map = std::get_if<MapKernel>(&step.kernel);
  return map != nullptr ? map->call() : std::nullopt;
}

// Operand `k` of a call, which is a view unless it is a number.
const Step::View* view_for(const Step& step, const MapKernel::Call& call, std::size_t k) {
  const auto earlier = std::span(call.numbers).first(k);
  const auto index = static_cast<std::size_t>(std::ranges::count(earlier, nullptr));
  return call.numbers[k] == nullptr && index < step.count ? &step.views[index] : nullptr;
}

bool is_two(const Number* number, DType dtype) {
  if (number == nullptr) return false;
  return dtype == DType::float32 ? load<float>(number->data()) == 2
                                 : load<double>(number->data()) == 2;
}

// What an operator does to a running value that is its first input, or its second, or both.
std::optional<Term::Action> action_of(const MapKernel::Call& call, bool is_first, bool is_second) {
  if (!call.id || (call.dtype != DType::float32 && call.dtype != DType::float64)) return {};
  if (is_first && is_second)
    return call.id == Elementwise::multiply ? std::optional(Term::square) : std::nullopt;
  switch (*call.id) {
    case Elementwise::pow:
      return is_two(call.numbers[2], call.dtype) ? std::optional(Term::square) : std::nullopt;
    case Elementwise::square:
      return Term::square;
    case Elementwise::sqrt:
      return Term::square_root;
    case Elementwise::negative:
      return Term::negate;
    case Elementwise::abs:
      return Term::drop_sign;
    case Elementwise::add:
      return Term::add;
    case Elementwise::multiply:
      return Term::multiply;
    case Elementwise::subtract:
      return is_first ? Term::subtract : Term::subtract_from;
    case Elementwise::divide:
      return is_first ? Term::divide : Term::divide_into;
    default:
      return {};
  }
}

}  // namespace

std::optional<Lines> Lines::of(std::span<const Step* const> steps) {
  const Shape& shape = steps[0]->shape;
  Lines lines;
  std::size_t level = 0;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    const auto goes_on = [&](const Step* step) {
      return std::ranges::all_of(step->operands(), [&](const Step::View& view) {
        return view.strides[axis] == view.strides[lines.axes[level]] * lines.extents[level];
      });
    };
    if (lines.extents[level] != 1 && !std::ranges::all_of(steps, goes_on)) ++level;
    if (level == lines.extents.size()) return {};
    if (lines.extents[level] == 1) lines.axes[level] = axis;
    lines.extents[level] *= shape[axis];
  }
  if (level != 0 && lines.extents[0] < shortest_line) return {};
  return lines;
}

inline std::int64_t Lines::for_each(std::int64_t begin, std::int64_t end, const auto& visit) const {
  if (extents[1] == 1) return begin + visit(Position{0, 0, begin}, end - begin, 1);
  Position position{0, begin / extents[0], begin % extents[0]};
  if (position.line >= extents[1])
    position = {position.line / extents[1], position.line % extents[1], position.column};
  for (; begin != end; position.column = 0) {
    const std::int64_t length = std::min(end - begin, extents[0] - position.column);
    const std::int64_t count =
        length == extents[0] ? std::min((end - begin) / length, extents[1] - position.line) : 1;
    const std::int64_t done = visit(position, length, count);
    begin += done;
    if (done != length * count) break;
    position.line += count;
    if (position.line == extents[1]) position = {position.plane + 1, 0, 0};
  }
  return begin;
}

void Address::follow(const Step::View& view, const Lines& lines) noexcept {
  for (std::size_t level = 0; level < strides.size(); ++level)
    strides[level] = lines.extents[level] == 1 ? 0 : view.strides[lines.axes[level]];
}

Instruction::Instruction(const Step& step, std::int64_t rows,
                         std::span<const PlannedBuffer> buffers)
    : step_(&step), width_(step.size / rows), results_(step.results / rows) {
  if (step.results < rows) {
    partial_ = Memory::make(std::get<Reducer>(step.kernel).partial_bytes());
    (void)partial_->data();
  }
  const std::optional<MapKernel::Call> call = call_of(step);
  const std::optional<Lines> lines = call ? Lines::of({&step_, 1}) : std::nullopt;
  if (!call || !lines) {
    for (std::size_t k = 0; const Step::View& view : step.operands())
      operands_[k++] = {view, buffers[view.buffer]};
    return;
  }
  loop_ = call->loop;
  steps_ = call->steps;
  lines_ = *lines;
  for (std::size_t k = 0; k < operands_.size(); ++k) {
    if (call->numbers[k] != nullptr) operands_[k] = Address(*call->numbers[k]);
    if (const Step::View* const view = view_for(step, *call, k)) {
      operands_[k] = {*view, buffers[view->buffer]};
      operands_[k].follow(*view, lines_);
    }
  }
}

std::optional<std::int64_t> Instruction::line_length() const noexcept {
  return loop_ != nullptr && width_ == 1 ? std::optional(lines_.extents[0]) : std::nullopt;
}

void Instruction::run(const Slab& slab, std::int64_t skipped) const {
  if (loop_ == nullptr) return run_kernel(slab);
  lines_.for_each((slab.first * width_) + skipped, slab.last * width_,
                  [&](Lines::Position position, std::int64_t length, std::int64_t count) {
                    std::array<std::byte*, Launch::max_operands> data;
                    for (std::size_t k = 0; k < data.size(); ++k)
                      data[k] = operands_[k].at(slab, position);
                    for (std::int64_t line = 1;; ++line) {
                      loop_(data.data(), steps_.data(), length);
                      if (line == count) return length * count;
                      for (std::size_t k = 0; k < data.size(); ++k)
                        data[k] += operands_[k].strides[1];
                    }
                  });
}

void Instruction::run_kernel(const Slab& slab) const {
  const auto [scratch, first, last] = slab;
  std::array<Origin, Launch::max_operands> origins;
  for (std::size_t k = 0; k < step_->count; ++k) origins[k] = operands_[k].origin(slab);
  if (const auto* map = std::get_if<MapKernel>(&step_->kernel))
    return map->run(origins.data(), first * width_, last * width_);
  const auto& reducer = std::get<Reducer>(step_->kernel);
  std::byte* const x = origins[1] + (first * width_ * step_->views[1].item_size);
  if (partial_) return reducer.feed(partial_->data(), x, first, last);
  reducer.run(nullptr, origins[0] + (first * results_ * step_->result().item_size), x,
              (last - first) * results_);
}

void Instruction::finish(Context& context) const {
  if (partial_)
    std::get<Reducer>(step_->kernel).finish(context, operands_[0].base, partial_->data());
}

std::optional<Combination> Combination::find(std::span<const Instruction> instructions,
                                             std::span<const Step* const> steps,
                                             std::span<const PlannedBuffer> buffers) {
  struct Link {
    MapKernel::Call call;
    Term::Action action;
    std::size_t other;  // The input that is not the running value.
  };
  std::array<Link, most_terms - 1> links;
  std::size_t count = 0;
  for (; count < std::min(links.size(), steps.size()); ++count) {
    const Step& step = *steps[count];
    const std::optional<MapKernel::Call> call = call_of(step);
    if (!call || instructions[count].loop_ == nullptr || step.shape != steps[0]->shape) break;
    bool is_first = true;
    bool is_second = false;
    if (count != 0) {
      const Step& before = *steps[count - 1];
      const auto is_running = [&](std::size_t k) {
        const Step::View* const view = view_for(step, *call, k);
        return view != nullptr && view->buffer == before.result().buffer;
      };
      const auto is_rearranged = [&](const Step::View& view) {
        return view.buffer == before.result().buffer && !view.same_elements(before.result());
      };
      if (std::ranges::any_of(step.inputs(), is_rearranged)) break;
      const PlannedBuffer& running = buffers[before.result().buffer];
      is_first = is_running(1);
      is_second = is_running(2);
      if (!before.fresh || !running.temporary || running.last_user != &step ||
          !(is_first || is_second)) {
        break;
      }
    }
    // `abs` of a complex number also has a real result.
    if (std::ranges::count(step.operands(), step.result().item_size, &Step::View::item_size) !=
        std::ssize(step.operands())) {
      break;
    }
    const std::optional<Term::Action> action = action_of(*call, is_first, is_second);
    if (!action) break;
    links[count] = {*call, *action, is_first ? 2U : 1U};
  }
  // In a row of several elements, a step may read what the last one writes to another element.
  const auto clashes = [&](const Step* step) {
    const Step::View& target = steps[count - 1]->result();
    return std::ranges::any_of(step->inputs(), [&](const Step::View& input) {
      const PlannedBuffer& read = buffers[input.buffer];
      const PlannedBuffer& written = buffers[target.buffer];
      const bool same_memory = read.temporary && written.temporary
                                   ? read.scratch_offset == written.scratch_offset
                                   : read.address == written.address;
      return same_memory && (input.strides != target.strides ||
                             input.place.byte_offset != target.place.byte_offset);
    });
  };
  while (count > 1 && instructions[0].width_ != 1 &&
         std::ranges::any_of(steps.first(count), clashes)) {
    --count;
  }
  const std::optional<Lines> lines = count < 2 ? std::nullopt : Lines::of(steps.first(count));
  if (!lines) return {};

  const auto address = [&](std::size_t i, std::size_t k) {
    Address found = instructions[i].operands_[k];
    if (const Step::View* const view = view_for(*steps[i], links[i].call, k))
      found.follow(*view, *lines);
    return found;
  };
  Combination combination;
  combination.instructions_ = instructions.first(count);
  combination.loop_ = running_loop(links[0].call.dtype);
  combination.lines_ = *lines;
  combination.result_ = address(count - 1, 0);
  combination.terms_.reserve(count + 1);
  combination.terms_.push_back({Term::load, address(0, 1)});
  for (std::size_t i = 0; i < count; ++i)
    combination.terms_.push_back({links[i].action, address(i, links[i].other)});
  return combination;
}

void Combination::run(const Slab& slab) const {
  std::array<Term, most_terms> terms;
  const std::int64_t width = instructions_[0].width_;
  const auto run_lines = [&](Lines::Position position, std::int64_t length, std::int64_t count) {
    for (std::size_t i = 0; const auto& [action, operand] : terms_)
      terms[i++] = {operand.at(slab, position), operand.strides[1], action,
                    operand.strides[0] == 0};
    return loop_(std::span(terms).first(terms_.size()),
                 {result_.at(slab, position), length, count, result_.strides[1]});
  };
  const std::int64_t end = lines_.for_each(slab.first * width, slab.last * width, run_lines);
  if (end == slab.last * width) return;
  for (const Instruction& instruction : instructions_)
    instruction.run(slab, end - (slab.first * width));
}

}  // namespace plait::detail
