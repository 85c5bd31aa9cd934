#pragma once

// The record of one operation, and how others wait for it.
//
// There are no edges. An operation lists the records that it comes after; whoever takes it from a
// queue looks at those, and parks it on one that is still pending. Most are done by then, so a
// push writes to no record but its own.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <source_location>
#include <stop_token>
#include <string_view>
#include <utility>

#include "plait/engine/body.h"
#include "short_list.h"
#include "spin.h"

namespace plait::detail {

struct Event;
class Recording;

/// A variable and a mode, in one word.
class Use {
 public:
  Use() noexcept = default;
  Use(Variable* var, Mode mode) noexcept
      : tagged_(reinterpret_cast<std::uintptr_t>(var) | static_cast<std::uintptr_t>(mode)) {}

  [[nodiscard]] Mode mode() const noexcept { return static_cast<Mode>(tagged_ & 3U); }
  [[nodiscard]] Variable& var() const noexcept {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return *reinterpret_cast<Variable*>(tagged_ & ~std::uintptr_t{3});
  }
  /// Whether neighbours in the same mode are left unordered.
  [[nodiscard]] bool shared() const noexcept {
    return mode() == Mode::read || mode() == Mode::commute;
  }

 private:
  std::uintptr_t tagged_;
};

enum class OpKind : std::uint8_t {
  body,    ///< A user's push.
  node,    ///< A graph's operation. Its record and closure belong to the recording.
  run,     ///< One run of a graph.
  lease,   ///< Never queued: the thread that acquires it waits for its turn.
  upkeep,  ///< The engine's own: a release, a join or a `clear_failure`.
};

enum class Phase : std::uint8_t {
  queued,      ///< Or parked.
  contending,  ///< Ready, but for a variable that it commutes on.
  running,
  launched,    ///< Its work is on a stream, and other stream operations may follow it there.
  open,        ///< A held lease, or an async body that has returned.
  fired,       ///< Its completion or lease is spent.
  abandoning,  ///< The engine's end is letting its dependants go.
  abandoned,   ///< It counts as ended, but keeps its closure and variables until it fires.
};

/// A device in one byte: the CPU devices, and then the others.
[[nodiscard]] constexpr std::uint8_t code_of(Device device) noexcept {
  return static_cast<std::uint8_t>(device.index() + (device.is_cpu() ? 0 : Device::max_cpus));
}
[[nodiscard]] constexpr Device device_of(std::uint8_t code) noexcept {
  return code < Device::max_cpus ? Device::cpu(code) : Device::cuda(code - Device::max_cpus);
}

/// Something that lasts until its operation ends.
struct Kept {
  std::unique_ptr<Resource> resource;
  Kept* next;
};

/// A record is reused once its operation has ended. The first two cache lines are all that a worker
/// needs for a small closure; the last two stay in the pusher's cache.
struct alignas(apart) Operation {
  // `state` is the sequence number, shifted past these flags, while the operation is pending.
  static constexpr std::uint64_t locked = 1, has_parked = 2, watched = 4;
  static constexpr unsigned flag_bits = 3;
  // Otherwise it is one of these. Like a later number, they are above any dependant's own, so a
  // dependant sees that the operation has ended whatever the record is doing now.
  static constexpr std::uint64_t vacant = ~std::uint64_t{7}, reserved = vacant - 8;

  // Bits of `traits`: the rare things that running it involves.
  static constexpr std::uint8_t commutes = 1, stoppable = 2, always = 4, traced = 8, streamed = 16;
  // Bits of `notes`, which a running body sets: `kept` is set; its thread is forking or exiting, so
  // nothing may wait for it to end; its work on a stream may yet fail it.
  static constexpr std::uint8_t keeps = 1, excused = 2, judged = 4;

  Atomic<std::uint64_t> state = vacant;
  Operation* parked = nullptr;  ///< Those waiting for this one. Guarded by `locked`.
  Operation* next = nullptr;    ///< Its link in a parked list or a heap.
  const BodyType* type = nullptr;
  int priority = 0;
  std::uint32_t unchecked = 0;  ///< How many of `after`, from the front, may still be pending.
  OpKind kind = OpKind::body;
  Lane lane = Lane::compute;
  Lane route = Lane::compute;  ///< The lane whose threads run it, which the schedule may change.
  std::uint8_t device = 0;     ///< Its `code_of`.
  std::uint8_t queue = 0;      ///< The device whose queue it joins, likewise.
  std::uint8_t traits = 0;
  Atomic<Phase> phase = Phase::queued;
  Atomic<std::uint8_t> notes = 0;
  ShortList<Operation*, 5> after;
  alignas(std::max_align_t) std::array<std::byte, closure_bytes> closure;

  Operation* child = nullptr;          ///< In a heap.
  Operation* parked_urgent = nullptr;  ///< Apart from `parked`, to be woken first.
  Atomic<Kept*> kept = nullptr;
  std::exception_ptr cause;   ///< Given to its completion.
  std::exception_ptr thrown;  ///< By an async or a stream body.

  // Written under the order lock.
  std::uint64_t seq = 0;     ///< The last operation that the record was pushed for.
  std::uint64_t mark = 0;    ///< The last push or walk that came by.
  std::uint64_t origin = 0;  ///< The number of the push from outside that led to this one.
  std::source_location site;
  ShortList<Use, 4> uses;
  ShortList<char, 16> label;
  std::stop_token stop;
  Event* event = nullptr;          ///< Owned, if `traced`.
  Recording* recording = nullptr;  ///< Of a node or a run.

  [[nodiscard]] std::string_view name() const noexcept { return {label.begin(), label.size()}; }

  /// Empties its lists.
  void clear(Pool& pool) noexcept {
    after.release(pool);
    uses.release(pool);
    label.release(pool);
  }

  /// Starts to fetch the first two lines, for writing.
  void prefetch() const noexcept {
    prefetch_to_write(this);
    prefetch_to_write(&closure);
  }

  /// Its place in the push order while it is pending, and a higher number afterwards. Acquires what
  /// the operation did.
  [[nodiscard]] std::uint64_t number() const noexcept {
    return state.load(std::memory_order_acquire) >> flag_bits;
  }
  [[nodiscard]] bool pending() const noexcept { return number() < reserved >> flag_bits; }

  /// Makes it pending. Releases, so that those who see the new number also see the record's last
  /// operation as ended.
  void open(std::uint64_t number) noexcept {
    unchecked = after.size();
    phase.store(Phase::queued, std::memory_order_relaxed);
    state.store(number << flag_bits, std::memory_order_release);
  }

  /// Returns true if all that it comes after has ended. Otherwise parks it, after which another
  /// thread may take it. For a stream operation that may go `ahead`, a launch counts as an end.
  [[nodiscard]] bool ready_or_park(bool ahead = true) noexcept {
    const std::uint64_t mine = state.load(std::memory_order_relaxed) & vacant;
    // Newest first: when that has ended, the others mostly have too.
    for (Operation* const* list = after.begin(); unchecked != 0;) {
      Operation& earlier = *list[--unchecked];
      if (earlier.state.load(std::memory_order_acquire) >= mine) continue;
      if (const std::uint64_t seen = earlier.lock_below(mine); seen < mine) {
        if (ahead && (traits & streamed) != 0 &&
            earlier.phase.load(std::memory_order_relaxed) == Phase::launched) {
          earlier.state.store(seen, std::memory_order_release);
          continue;
        }
        next = std::exchange(priority > 0 ? earlier.parked_urgent : earlier.parked, this);
        earlier.state.store(seen | has_parked, std::memory_order_release);
        return false;
      }
    }
    return true;
  }

  /// Asks for a signal when operation `number` ends. Returns false if it has.
  [[nodiscard]] bool watch(std::uint64_t number) noexcept {
    const std::uint64_t limit = (number + 1) << flag_bits;
    const std::uint64_t seen = lock_below(limit);
    if (seen < limit) state.store(seen | watched, std::memory_order_release);
    return seen < limit;
  }

  /// Calls `look`, holding off its end, if it is pending with a number below `number`.
  void inspect_if_below(std::uint64_t number, FunctionRef<void()> look) noexcept {
    const std::uint64_t limit = number << flag_bits;
    const std::uint64_t seen = lock_below(limit);
    if (seen >= limit) return;
    look();
    state.store(seen, std::memory_order_release);
  }

  /// Returns the two lists of those that had parked on it, to be examined again.
  [[nodiscard]] std::array<Operation*, 2> mark_launched() noexcept {
    const std::uint64_t seen = lock_below(reserved);
    phase.store(Phase::launched, std::memory_order_relaxed);
    const std::array lists = {std::exchange(parked_urgent, nullptr),
                              std::exchange(parked, nullptr)};
    state.store(seen & ~has_parked, std::memory_order_release);
    return lists;
  }

  struct Closed {
    std::uint64_t state;
    Operation* parked;
    Operation* parked_urgent;
  };

  /// Ends the operation, releasing what it did. The record may be reused at once.
  [[nodiscard]] Closed close(std::uint64_t as) noexcept {
    std::uint64_t plain = state.load(std::memory_order_relaxed) & vacant;
    if (state.compare_exchange_strong(plain, as, std::memory_order_release,
                                      std::memory_order_relaxed)) {
      return {plain, nullptr, nullptr};
    }
    const Closed closed{lock_below(reserved), std::exchange(parked, nullptr), parked_urgent};
    if (parked_urgent != nullptr) parked_urgent = nullptr;
    state.store(as, std::memory_order_release);
    return closed;
  }

 private:
  /// Returns the state, having locked it if it is below `limit`. A store unlocks it.
  std::uint64_t lock_below(std::uint64_t limit) noexcept {
    for (Backoff backoff;; backoff()) {
      std::uint64_t seen = state.load(std::memory_order_acquire);
      if (seen >= limit) return seen;
      if ((seen & locked) == 0 &&
          state.compare_exchange_strong(seen, seen | locked, std::memory_order_acquire)) {
        return seen;
      }
    }
  }
};

static_assert(sizeof(Operation) <= 3 * apart);

/// An operation, which may have ended and left its record to another.
struct Ref {
  Operation* op;
  std::uint64_t seq;
};

}  // namespace plait::detail
