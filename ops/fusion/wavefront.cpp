#include "fusion/wavefront.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// What may lie between the first and the last use of a row: about a core's share of the caches.
constexpr std::int64_t window_bytes = 2 << 20;
// The elements that a pass does at a time. That repays its turn, and is still in the second cache
// for the next pass.
constexpr std::int64_t band_elements = 8192;
// Seams are run out of order, so each chunk should be this many times as wide as one.
constexpr std::int64_t chunk_in_seams = 4;
constexpr std::int64_t chunks_per_thread = 4;
// Bounds on the time that planning takes.
constexpr std::size_t most_members = 512, most_storages = 64;

}  // namespace

bool Wavefront::suits(const Pass& pass) const {
  return pass.largest >= 2 * band_elements && pass.is_divisible() &&
         pass.shape()[0] >= 4 * chunk_in_seams * threads_;
}

bool Wavefront::conflicts_with(const Step& step, std::span<const PlannedBuffer> buffers) const {
  return std::ranges::any_of(step.operands(), [&](const Step::View& view) {
    const auto found =
        std::ranges::find(storages_, buffers[view.buffer].address, &Storage::address);
    return found != storages_.end() && (found->writes || &view == &step.result());
  });
}

bool Wavefront::add(Program& program, std::span<const PlannedBuffer> buffers) {
  const Pass& pass = program.pass();
  if (members_.size() == most_members || pass.cuts || pass.steps.back()->is_opaque()) return false;
  if (empty()) return suits(pass) && try_add(program, pass.shape()[0], buffers);
  const Member& first = members_.front();
  const std::int64_t positions = pass.is_divisible() ? pass.shape()[0] : 1;
  const bool similar = std::abs(positions - first.positions) <= first.positions / 8;
  if (similar && try_add(program, positions, buffers)) return true;
  const bool small =
      pass.largest <= std::min(first.program.pass().largest / 8, Reducer::most_without_context);
  return small && try_add(program, 1, buffers);
}

bool Wavefront::try_add(Program& program, std::int64_t positions,
                        std::span<const PlannedBuffer> buffers) {
  trial_ = storages_;
  if (!list_uses(program.pass(), positions == 1, buffers)) return false;
  const Timing timing = earliest_timing();
  const std::int64_t seam = std::max(widest_seam_, timing.lag + timing.reach);
  const std::int64_t window = note_uses(timing);
  const std::int64_t length = empty() ? positions : members_.front().positions;
  // If it ran much before or after the others, one chunk would have most of its work.
  const bool keeps_pace = timing.lag >= -length / 4 && timing.lag + positions <= length * 5 / 4;
  if (!empty() &&
      (!keeps_pace || window > window_bytes || seam * chunk_in_seams * threads_ > length))
    return false;
  if (members_.size() == members_.capacity()) members_.reserve((2 * members_.size()) + 4);
  const std::int64_t rows = program.rows() / positions;
  members_.push_back({std::move(program), positions, rows, timing});
  std::swap(storages_, trial_);
  widest_seam_ = seam;
  return true;
}

bool Wavefront::list_uses(const Pass& pass, bool as_a_whole,
                          std::span<const PlannedBuffer> buffers) {
  uses_.clear();
  for (const Step* step : pass.steps) {
    for (const Step::View& view : step->operands()) {
      const PlannedBuffer& buffer = buffers[view.buffer];
      if (!buffer.temporary && !list_use(*step, view, buffer, as_a_whole)) return false;
    }
  }
  return true;
}

// Returns false if the memory is written, and the view does not keep step with its others.
bool Wavefront::list_use(const Step& step, const Step::View& view, const PlannedBuffer& buffer,
                         bool as_a_whole) {
  const auto number = static_cast<std::size_t>(
      std::ranges::find(trial_, buffer.address, &Storage::address) - trial_.begin());
  if (number == most_storages) return false;
  if (number == trial_.size()) trial_.push_back({buffer.address});
  Storage& storage = trial_[number];
  const bool writes = &view == &step.result();
  // Any pitch is right for a view that has one position.
  const std::int64_t pitch =
      as_a_whole ? static_cast<std::int64_t>(buffer.memory->size()) : view.strides[0];
  if (storage.pitch == 0 && pitch > 0) storage.pitch = pitch;
  if (as_a_whole || (pitch > 0 && pitch == storage.pitch)) {
    uses_.push_back({number, step.first_row(view, as_a_whole ? 0 : 1), writes});
    return !writes || !storage.read_out_of_step;
  }
  storage.read_out_of_step = true;
  const auto written = [&](const PlacedView& use) { return use.writes && use.storage == number; };
  return !writes && !storage.writes && std::ranges::none_of(uses_, written);
}

// Position `j` of a use touches the bytes [begin, end) + j * pitch. It must come no sooner than
// each position of an earlier use that touches one of those, and must be in a seam if that one is.
Wavefront::Timing Wavefront::earliest_timing() const {
  std::optional<Timing> timing;
  for (const PlacedView& use : uses_) {
    const Storage& storage = trial_[use.storage];
    for (const auto& bounds : {storage.writes, use.writes ? storage.reads : std::nullopt}) {
      if (!bounds) continue;
      const Timing least{floor_div(bounds->lag + use.bytes.end - 1, storage.pitch),
                         floor_div(bounds->reach - use.bytes.begin - 1, storage.pitch)};
      if (!timing) timing = least;
      timing = {std::max(timing->lag, least.lag), std::max(timing->reach, least.reach)};
    }
  }
  if (timing) return {timing->lag, std::max(timing->reach, -timing->lag)};
  return {0, 0};
}

std::int64_t Wavefront::note_uses(Timing timing) {
  for (const PlacedView& use : uses_) {
    Storage& storage = trial_[use.storage];
    const Bounds own{(timing.lag * storage.pitch) - use.bytes.begin,
                     (timing.reach * storage.pitch) + use.bytes.end};
    if (!storage.reads && !storage.writes) storage.first_lag = own.lag;
    std::optional<Bounds>& bounds = use.writes ? storage.writes : storage.reads;
    if (!bounds) bounds = own;
    bounds = {std::max(bounds->lag, own.lag), std::max(bounds->reach, own.reach)};
  }
  std::int64_t window = 0;
  for (const Storage& storage : trial_) {
    const Bounds none{storage.first_lag, 0};
    window += std::max(storage.reads.value_or(none).lag, storage.writes.value_or(none).lag) -
              storage.first_lag;
  }
  return window;
}

// Runs what lies between the seams at two cuts. The first and the last chunk lack one.
void Wavefront::run_chunk(std::byte* scratch, std::optional<std::int64_t> left,
                          std::optional<std::int64_t> right) const {
  const auto first_time = [&](const Member& member) {
    const auto [lag, reach] = member.timing;
    return lag + (left ? std::max<std::int64_t>(*left + reach, 0) : 0);
  };
  const auto end_time = [&](const Member& member) {
    return std::min(member.timing.lag + member.positions, right.value_or(INT64_MAX));
  };
  std::int64_t time = INT64_MAX;
  std::int64_t end = INT64_MIN;
  for (const Member& member : members_) {
    if (first_time(member) >= end_time(member)) continue;
    time = std::min(time, first_time(member));
    end = std::max(end, end_time(member));
  }
  const Member& leader = members_.front();
  const std::int64_t band =
      ceil_div(band_elements, leader.program.pass().largest / leader.positions);
  for (; time < end; time += band) {
    for (const Member& member : members_) {
      const std::int64_t from = std::max(time, first_time(member)) - member.timing.lag;
      const std::int64_t to = std::min(time + band, end_time(member)) - member.timing.lag;
      member.run(scratch, from, to);
    }
  }
}

void Wavefront::run(Context& context, Scratch& scratch) {
  if (members_.size() == 1) members_[0].program.run(context, scratch, threads_);
  if (members_.size() > 1) {
    const std::int64_t positions = members_.front().positions;
    const std::int64_t fitting = positions / (threads_ * ((widest_seam_ * chunk_in_seams) + 1));
    const std::int64_t chunks =
        threads_ == 1 ? 1 : threads_ * std::clamp<std::int64_t>(fitting, 1, chunks_per_thread);
    const auto cut = [&](std::int64_t number) -> std::optional<std::int64_t> {
      if (number == 0 || number == chunks) return {};
      return positions * number / chunks;
    };
    context.parallel_for(chunks, 1, [&](std::int64_t number, std::int64_t next) {
      scratch.use([&](std::byte* own) { run_chunk(own, cut(number), cut(next)); });
    });
    context.parallel_for(
        widest_seam_ == 0 ? 0 : chunks - 1, 1, [&](std::int64_t, std::int64_t next) {
          scratch.use([&](std::byte* own) { run_seam(own, positions * next / chunks); });
        });
  }
  members_.clear();
  storages_.clear();
  widest_seam_ = 0;
}

void Wavefront::run_seam(std::byte* scratch, std::int64_t cut) const {
  for (const Member& member : members_) {
    member.run(scratch, std::max<std::int64_t>(cut - member.timing.lag, 0),
               std::min(cut + member.timing.reach, member.positions));
  }
}

}  // namespace plait::detail
