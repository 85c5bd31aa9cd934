#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "arena.h"
#include "plain_threads.h"
#include "spin.h"
#include "this_thread.h"

namespace plait::detail {

/// Decides which threads run an engine's compute bodies. There are `threads` seats. A seat holds a
/// worker, or a caller: a thread that helps while it pushes or waits.
///
/// Workers come from the devices' oneTBB arenas. oneTBB has one worker fewer than there are cores,
/// shares them with the host and has none after a `fork`, so plain threads stand in for those that
/// it cannot give. A monitor thread ticks while there is work, for all that depends on time.
class Crew final : public Team {
 public:
  explicit Crew(Core& core);

  /// Call after adding work.
  void notify() noexcept {
    if (wanted_.load()) [[unlikely]]
      recruit(1);
  }

  /// The same, but a lone operation is left until the next tick if the last few workers came for
  /// nothing. Waking one costs far more than the push, and the pusher is then likely to wait at
  /// once and run the operation itself.
  void notify_of_push() noexcept {
    if (wanted_.load() && !may_dawdle()) [[unlikely]]
      recruit(1);
  }

  /// Changes at each tick, and when a worker should give up its seat.
  [[nodiscard]] std::uint32_t epoch() const noexcept {
    return epoch_.load(std::memory_order_relaxed);
  }

  enum class Caller : std::uint8_t {
    waiter,  ///< Takes a seat only if one is free.
    pusher,  ///< Past the window: a worker is to make room.
    serial,  ///< Waits for the only seat.
  };

  /// A caller's seat, if it got one.
  class Seat {
   public:
    Seat(Crew& crew, Caller caller) noexcept
        : crew_(crew.enter(caller) ? &crew : nullptr), caller_(caller) {}
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat() {
      if (crew_ != nullptr) crew_->leave(caller_);
    }
    explicit operator bool() const noexcept { return crew_ != nullptr; }

   private:
    Crew* crew_;
    Caller caller_;
  };

  /// While it lives, the calling thread sleeps, and a worker may have its core.
  class Rest {
   public:
    explicit Rest(Crew& crew) noexcept : crew_(crew) { crew_.count_resting(1); }
    Rest(const Rest&) = delete;
    Rest& operator=(const Rest&) = delete;
    ~Rest() { crew_.count_resting(-1); }

   private:
    Crew& crew_;
    Absence absence_;
  };

  // What a worker tells the crew.
  enum class Standing : std::uint8_t { arrived, working, searching };
  void found_work() noexcept;
  /// Returns how many are searching now, or 0 if the worker's seat is needed.
  [[nodiscard]] int begin_search() noexcept;
  /// Returns whether the worker has lost its seat.
  bool dismiss(Standing standing, bool only_if_surplus) noexcept;
  /// Passes the worker's seat to a new one.
  void replace(Standing standing, unsigned device) noexcept;

  /// Whether a seated thread that has had no work for `dry` should go on looking. It may for
  /// `length`, and for longer while other bodies run, since their successors will need it.
  [[nodiscard]] bool worth_spinning(Clock::duration dry, Clock::duration length) noexcept;

  /// Whether a compute body may be running.
  [[nodiscard]] bool busy() noexcept;

  /// Asks again for threads that the system refused, and returns whether any is still lacking. All
  /// who sleep until work ends must do so, since the monitor may be dormant or one of those.
  bool retry_threads() noexcept;

  /// Sends the workers home and joins the threads. No work may be left.
  void stop() noexcept;
  /// Ends all calls into oneTBB, whose statics an exit destroys under threads that are left.
  void close_arenas() noexcept;
  /// In the child of a `fork`, makes it harmless to a thread that was in it.
  void disown() noexcept;

 private:
  using Lock = std::unique_lock<SpinLock>;

  [[nodiscard]] int seats_for_workers() const noexcept;
  [[nodiscard]] bool may_dawdle() const noexcept;
  void publish() noexcept;
  void unlock_and_notify(Lock& lock, int workers = 1) noexcept;
  void recruit(int workers) noexcept;
  bool call_arena(unsigned device, bool returning) noexcept;
  static void arrive_from_arena(std::uint64_t ticket) noexcept;
  void arrive(unsigned device, bool from_arena) noexcept;

  bool enter(Caller caller) noexcept;
  enum class Entry : std::uint8_t { seated, full, overfull, needless };
  Entry try_enter(Caller caller, bool force) noexcept;
  void leave(Caller caller) noexcept;
  void count_resting(int change) noexcept;
  void lend() noexcept override;
  void reclaim() noexcept override;

  void review_reservation(bool pushing, bool quiet, bool work, bool overdue) noexcept;
  void monitor() noexcept;
  void read_host_limit() noexcept;

  Core& core_;
  const bool exclusive_;   ///< Under the serial and shuffled schedules there is strictly one seat.
  const bool keeps_seat_;  ///< Whether a seat is `reserved_` by default.

  alignas(apart) Atomic<bool> wanted_ = true;  ///< Whether new work should `recruit`.
  Atomic<std::uint32_t> epoch_ = 0;
  Atomic<bool> dawdling_ = false;

  alignas(apart) SpinLock lock_;
  int seats_;
  int workers_ = 0;    ///< Seated, whether running, searching or invited.
  int searching_ = 0;  ///< Workers that have no operation yet, the invited too.
  int invited_ = 0;    ///< Workers that have not arrived.
  int callers_ = 0;
  int lent_ = 0;  ///< Seated threads that are absent.
  int resting_ = 0;
  int futile_ = 0;  ///< Workers in a row that found nothing to do.
  /// A seat is kept for the program's own thread, since a worker in it would fight that thread for
  /// its core. It is given up when that thread sleeps in a wait, or stops pushing.
  bool reserved_;
  bool pusher_helped_ = false;  ///< Since the last tick.
  bool overdue_ = false;        ///< No worker made room for the last pusher.
  bool dormant_ = true;         ///< The monitor is not ticking.
  bool stopped_ = false;
  std::uint64_t arrivals_ = 0;

  alignas(apart) Atomic<int> arena_workers_ = 0;  ///< That oneTBB has in all.
  std::mutex arena_mutex_;
  bool arenas_closed_ = false;
  std::array<std::unique_ptr<Arena>, Device::max_cpus> arenas_;
  Signal alarm_;
  PlainThreads stand_ins_;
  PlainThreads monitor_;
};

}  // namespace plait::detail
