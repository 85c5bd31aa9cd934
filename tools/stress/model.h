#pragma once

// What operations do, and what running them one by one in push order would give.
//
// Each cell has two sides. Bodies work on the real one; the pusher does the same to the model, at
// once. An operation adds a digest of what it read to a checksum, so the sides end up equal only if
// every one saw the right values, and ran once or was rightly skipped.

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "checks.h"

namespace plait::stress {

/// The operation that a failure started from.
struct Culprit {
  std::uint64_t place = UINT64_MAX;  ///< In its program's order.
  std::uint32_t salt = 0;

  explicit operator bool() const noexcept { return place != UINT64_MAX; }
};

/// What a variable stands for.
struct Cell {
  struct alignas(64) Side {
    std::uint64_t value = 0;
    std::atomic<std::uint64_t> checksum = 0;
    std::atomic<int> users = 0;
  };

  /// Call when every operation that names it has ended.
  void compare() const noexcept {
    require(real.users.load(std::memory_order_relaxed) == 0, "a variable is still in use");
    require(real.value == model.value, "a variable's value differs from the model's");
    require(real.checksum.load(std::memory_order_relaxed) ==
                model.checksum.load(std::memory_order_relaxed),
            "an operation saw a wrong value, ran twice, or was wrongly run or skipped");
  }

  Side real, model;
  Culprit failure;
  bool shared = false;  ///< Between pushers, whose order no model knows. So it has no value.
  Token token;
};

struct Use {
  Cell* cell;
  Mode mode;
};

enum class Fate : std::uint8_t { succeeds, throws, cancelled, dropped };

/// One operation, on different cells.
struct Step {
  static constexpr int most_uses = 6;

  [[nodiscard]] std::span<const Use> uses() const noexcept { return {list.data(), size}; }

  /// Updates that commute add, so that any order of them gives the same value.
  void perform(Cell::Side Cell::* side, bool input_failed = false) const noexcept {
    std::uint64_t digest = salt + (input_failed ? 1ULL << 32U : 0);
    for (const auto [cell, mode] : uses()) {
      if (mode == Mode::read || mode == Mode::write) digest = digest * 31 + (cell->*side).value;
    }
    digest = Random::scramble(digest);
    (list[0].cell->*side).checksum.fetch_add(digest, std::memory_order_relaxed);
    for (const auto [cell, mode] : uses()) {
      if (mode == Mode::read || cell->shared) continue;
      (cell->*side).value = mode == Mode::commute ? (cell->*side).value + digest : digest;
    }
  }

  [[nodiscard]] Culprit failed_input() const noexcept {
    Culprit earliest;
    for (const auto [cell, mode] : uses()) {
      if (mode != Mode::overwrite && cell->failure.place < earliest.place) earliest = cell->failure;
    }
    return earliest;
  }

  /// Runs it in the model, as the operation at `place`.
  void predict(std::uint64_t place) const noexcept {
    const Culprit input = failed_input();
    Culprit failure = always ? Culprit() : input;
    if (!failure && fate != Fate::cancelled) perform(&Cell::model, static_cast<bool>(input));
    if (!failure && fate != Fate::succeeds) failure = {place, salt};
    for (const auto [cell, mode] : uses()) {
      if (failure ? mode != Mode::read : mode == Mode::overwrite && cell->failure) {
        cell->failure = failure;
      }
    }
  }

  std::array<Use, most_uses> list;
  std::uint32_t salt;
  std::uint8_t size;
  Fate fate;
  bool always;
};

/// While it lives, a step is running, and no conflicting one may be.
class Presence {
 public:
  explicit Presence(const Step& step) noexcept : step_(step) {
    for (const auto [cell, mode] : step.uses()) {
      const int others = cell->real.users.fetch_add(weight(mode), std::memory_order_relaxed);
      require(others < (mode == Mode::read ? writer : 1), "two conflicting operations overlapped");
    }
  }
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;
  ~Presence() {
    for (const auto [cell, mode] : step_.uses()) {
      cell->real.users.fetch_sub(weight(mode), std::memory_order_relaxed);
    }
  }

 private:
  static constexpr int writer = 1 << 16;
  static int weight(Mode mode) noexcept { return mode == Mode::read ? 1 : writer; }

  const Step& step_;
};

}  // namespace plait::stress
