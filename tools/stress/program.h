#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "model.h"

namespace plait::stress {

/// What a random program is made of. Each mix leaves some features out, since one that is always
/// there, such as waiting, keeps the engine from the states that its absence leads to.
struct Mix {
  [[nodiscard]] static Mix random(Random& random);
  /// How many operations take a few tenths of a second.
  [[nodiscard]] std::int64_t length() const noexcept;

  int cells = 12;
  int width = 3;            ///< The most variables that an operation names.
  Mode usual = Mode::read;  ///< The mode of half or more of the accesses.
  int burst = 5000;         ///< The most pushes behind one lease.
  bool waits_for_all = true;
  // Each of these is a share of the steps, out of 1,024.
  int placed = 0;  ///< Have a device and a priority.
  int lanes = 0;
  int streamed = 0;  ///< Are queued on a CUDA device, if they are plain or in a graph.
  int bulky = 0;     ///< Have a closure that is allocated and counted.
  int slow = 0;
  int loops = 0;
  int async = 0;
  int nested = 0;  ///< Have a body that pushes, and may wait.
  int graphs = 0;
  int leases = 0;
  int waits = 0;
  int renewals = 0;  ///< Drop a variable with work pending, and make another.
  int faults = 0;
};

/// A variable that owns its cell, and compares the cell's two sides when it is released.
struct Slot {
  enum class Kind : std::uint8_t { own, shared, throws_at_release };
  Slot(Engine& engine, Kind kind);

  Var var;
  Cell* cell;
};

/// One thread's stream of random steps, each given to both an engine and the model. Dropping it
/// waits for nothing.
class Program {
 public:
  /// Other programs may use the `shared` slots at the same time.
  Program(Engine& engine, const Mix& mix, std::uint64_t seed, std::span<const Slot> shared = {});

  /// Pushes about this many operations. A call that is refused memory must have no effect.
  void play(std::int64_t operations);
  /// Waits for each variable, and checks its value and its failure.
  void check();

 private:
  /// A step as the engine is to see it.
  struct Call {
    [[nodiscard]] std::span<const Access> accesses() const noexcept { return {list.data(), size}; }

    Step step = {};
    std::array<Access, Step::most_uses + 1> list;
    std::size_t size = 0;
    PushOptions options;
  };

  [[nodiscard]] bool chance(int share) noexcept {
    return share != 0 && random_.below(1024) < share;
  }
  [[nodiscard]] Slot& own_slot() noexcept;
  void choose_uses(Call& call);
  [[nodiscard]] Call make_call(bool may_fail = true);
  [[nodiscard]] Call make_plain_call();
  void predict(const Step& step) noexcept;

  void take_step();
  void push();
  void push_async();
  void push_nested();
  void record_graph();
  void run_graph();
  void lease();
  void wait(const Slot& slot, bool timed);
  void wait_all();
  void heal();

  Engine& engine_;
  const Mix mix_;
  Random random_;
  std::vector<Slot> slots_;  ///< The shared ones, then others that never fail, then the rest.
  const int shared_;
  const int safe_;
  std::optional<Graph> graph_;
  std::vector<Step> recorded_;
  std::stop_source stopped_, never_stopped_;
  std::shared_ptr<Token> family_ = std::make_shared<Token>();  ///< Held by nested pushes.
  std::int64_t operations_ = 0;
  std::int64_t faults_ = 0;
};

/// Plays one program on each of `pushers` threads, with a few variables in common.
void play_together(Engine& engine, const Mix& mix, int pushers, Random& random);

}  // namespace plait::stress
