#include "fusion/player.h"

#include <algorithm>
#include <array>
#include <exception>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "fusion/wavefront.h"

namespace plait::detail {
namespace {

// The memory for a dead buffer that must exist as a whole. It goes on to another of its layout,
// which is then as warm in cache, and needs no more memory while a wavefront has both.
struct StandIn {
  std::unique_ptr<Memory> memory;
  std::int64_t pitch = 0;
};

constexpr std::size_t most_spares = 16;
// Only stand-ins up to this size are kept idle between wavefronts.
constexpr std::size_t small_spare = 256 << 10;

class Player {
 public:
  Player(Context& context, Plan& plan, int threads)
      : context_(context),
        buffers_(plan.buffers()),
        threads_(threads),
        healthy_(context.failure() == nullptr),
        stand_ins_(buffers_.size()),
        scratch_(threads),
        wavefront_(threads) {}

  void play(const Pass& pass, bool is_last) {
    const Step& last = *pass.steps.back();
    const bool is_lone = pass.steps.size() == 1;
    const bool may_lead = !is_last && wavefront_.suits(pass);
    if (!healthy_ || last.is_opaque() || (is_lone && wavefront_.empty() && !may_lead))
      return run_singly(pass);

    std::optional<Program> program = prepare(pass);
    if (!program) return run_singly(pass);
    const bool is_small = is_lone && !wavefront_.suits(pass);
    if (is_small && !wavefront_.conflicts_with(last, buffers_)) return run_alone(last);
    if (!wavefront_.add(*program, buffers_)) {
      finish();
      if (!may_lead || !wavefront_.add(*program, buffers_)) {
        if (is_lone) return run_alone(last);
        program->run(context_, scratch_, threads_);
      }
    }
    for (const Step* step : pass.steps) release_after(*step);
    if (wavefront_.empty() || wastes_memory()) finish();
  }

  // Runs the wavefront.
  void finish() {
    wavefront_.run(context_, scratch_);
    std::erase_if(spares_, [](const StandIn& spare) { return spare.memory->size() > small_spare; });
    if (spares_.size() > most_spares) spares_.erase(spares_.begin(), spares_.end() - most_spares);
  }

 private:
  // Whether the wavefront holds on to stand-ins that it does not use again.
  [[nodiscard]] bool wastes_memory() const {
    std::size_t idle_bytes = 0;
    for (const StandIn& spare : spares_) idle_bytes += spare.memory->size();
    return spares_.size() > 2 * most_spares ||
           2 * (bytes_in_use_ + idle_bytes) > 3 * most_in_use_ + (most_spares * small_spare);
  }

  // Returns nothing if memory runs out.
  std::optional<Program> prepare(const Pass& pass) noexcept try {
    for (const Step* step : pass.steps) {
      for (const Step::View& view : step->operands()) {
        if (!buffers_[view.buffer].temporary) allocate(view);
      }
    }
    Program program(pass, buffers_);
    scratch_.reserve(program.scratch_bytes());
    return program;
  } catch (const std::exception&) {
    return {};
  }

  void allocate(const Step::View& view) {
    PlannedBuffer& buffer = buffers_[view.buffer];
    if (buffer.address != nullptr) return;
    if (!buffer.dead || buffer.memory->address() != nullptr) {
      buffer.address = buffer.memory->data();
      return;
    }
    StandIn& stand_in = stand_ins_[view.buffer];
    const std::int64_t pitch = view.strides.empty() ? 0 : view.strides[0];
    const auto fits = [&](const StandIn& spare) {
      return spare.memory->size() == buffer.memory->size() && spare.pitch == pitch;
    };
    const auto latest_first = spares_ | std::views::reverse;
    if (const auto spare = std::ranges::find_if(latest_first, fits); spare != latest_first.end()) {
      stand_in = std::move(*spare);
      spares_.erase(std::prev(spare.base()));
    } else {
      stand_in = {Memory::make(buffer.memory->size()), pitch};
    }
    buffer.address = stand_in.memory->data();
    bytes_in_use_ += stand_in.memory->size();
    most_in_use_ = std::max(most_in_use_, bytes_in_use_);
  }

  void release_after(const Step& step) {
    for (const Step::View& view : step.operands()) {
      StandIn& stand_in = stand_ins_[view.buffer];
      if (!stand_in.memory || buffers_[view.buffer].last_user != &step) continue;
      if (stand_in.memory->address() == nullptr) continue;
      bytes_in_use_ -= stand_in.memory->size();
      spares_.push_back(std::move(stand_in));
    }
  }

  void run_singly(const Pass& pass) {
    finish();
    for (const Step* step : pass.steps) run_alone(*step);
  }

  // It must not conflict with the wavefront.
  void run_alone(const Step& step) {
    const auto work = [&] {
      std::array<std::byte*, Launch::max_operands> data = {};
      for (std::size_t k = 0; const Step::View& view : step.operands()) {
        allocate(view);
        data[k++] = buffers_[view.buffer].address + view.place.byte_offset;
      }
      step.run(context_, data.data());
    };
    if (!run_step(context_, step.access_list(), work, step.name)) healthy_ = false;
    release_after(step);
    if (wavefront_.empty()) finish();
  }

  Context& context_;
  std::span<PlannedBuffer> buffers_;
  int threads_;
  bool healthy_;
  std::vector<StandIn> stand_ins_;                  // For each buffer.
  std::vector<StandIn> spares_;                     // The latest is last.
  std::size_t bytes_in_use_ = 0, most_in_use_ = 0;  // Of stand-ins.
  Scratch scratch_;
  Wavefront wavefront_;
};

}  // namespace

void play(Context& context, Plan& plan, int threads) {
  Player player(context, plan, threads);
  for (const Pass& pass : plan.passes()) player.play(pass, &pass == &plan.passes().back());
  player.finish();
}

void play(Context& context, const Step& step) {
  const auto work = [&] {
    std::array<std::byte*, Launch::max_operands> data = {};
    for (std::size_t k = 0; const Step::View& view : step.operands())
      data[k++] = view.place.memory->data() + view.place.byte_offset;
    step.run(context, data.data());
  };
  run_step(context, step.access_list(), work, step.name);
}

}  // namespace plait::detail
