#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/spin.h"
#include "base/tuning.h"

namespace plait::detail {

/// How long a body takes.
enum class Grain : std::uint8_t {
  large,   ///< So long that timing each costs nothing. A type that was never timed counts as this.
  medium,  ///< Worth a task.
  small,   ///< Shorter than linking it and making a task.
  tiny,    ///< Shorter than handing it to another core.
};

/// The grain of each class of body on one device. Threads race to write it, since it is a hint.
class GrainTable {
 public:
  /// The class of jobs that have no body to time, and are always tiny.
  static constexpr std::uint8_t bookkeeping = 0;
  /// The class of the bodies of one type. A few types share one.
  [[nodiscard]] static std::uint8_t class_of(const void* type) noexcept {
    const std::uint64_t mixed = reinterpret_cast<std::uintptr_t>(type) * 0x9e3779b97f4a7c15;
    return static_cast<std::uint8_t>(((mixed >> 32U) * 255 >> 32U) + 1);
  }

  GrainTable() noexcept { grains_[bookkeeping] = Grain::tiny; }

  [[nodiscard]] Grain of(std::uint8_t body_class) const noexcept {
    return grains_[body_class].load(std::memory_order_relaxed);
  }

  /// Adds a body's time to the moving mean of its class, and returns whether it was typical.
  /// The mean decides, since a type whose bodies are mostly tiny may still spend its time in long
  /// ones, as `std::function` does.
  bool add_sample(std::uint8_t body_class, Clock::duration time) noexcept {
    constexpr auto relaxed = std::memory_order_relaxed;
    if (const int cold = cold_[body_class].load(relaxed); cold < tuning::cold_bodies) {
      cold_[body_class].store(static_cast<std::uint8_t>(cold + 1), relaxed);
      return true;
    }
    Clock::duration mean = means_[body_class].load(relaxed);
    if (mean == Clock::duration::zero()) mean = time;
    // A thread may have lost its core in the body, so one sample at most doubles the mean.
    const Clock::duration most = std::max<Clock::duration>(mean, tuning::small_body / 2);
    mean += std::min((time - mean) / tuning::samples_in_mean, most);
    means_[body_class].store(mean, relaxed);
    const Grain grain = classify(mean);
    if (grain != of(body_class)) grains_[body_class].store(grain, relaxed);
    return grain == classify(time);
  }

 private:
  [[nodiscard]] static Grain classify(Clock::duration time) noexcept {
    if (time < tuning::small_body / 4) return Grain::tiny;
    if (time < tuning::small_body) return Grain::small;
    return time < tuning::spin_time ? Grain::medium : Grain::large;
  }

  /// Every push reads these, so they are written only when they change.
  alignas(cache_padding) std::array<std::atomic<Grain>, 256> grains_{};
  alignas(cache_padding) std::array<std::atomic<Clock::duration>, 256> means_{};
  std::array<std::atomic<std::uint8_t>, 256> cold_{};  ///< How many samples were left out.
};

}  // namespace plait::detail
