#pragma once

// Who polls MPI. A thread that waits for an engine does, when it has no body to run, so a call and
// its wait need no other thread. So does a device's thread that runs out of work. One background
// thread polls when nobody else does. They take turns, so Plait never makes two MPI calls at once,
// but for duplicating a communicator.

#include <chrono>
#include <cstdint>
#include <memory>

namespace plait::detail::mpi {

struct Activity {
  bool moved = false;
  bool busy = false;          ///< It must be polled again.
  bool transferring = false;  ///< Elements move only while it is polled.
  bool listening = false;     ///< It must be polled in each `listening_period`, busy or not.
};

/// A cluster's idle rank still answers one that has diverged from it, within about this long.
inline constexpr std::chrono::milliseconds listening_period(100);

enum class Teardown : std::uint8_t {
  needed,
  left,  ///< All its calls have ended, but other ranks have not said that theirs have.
  freed,
  stranded,  ///< It has ended after an error, and MPI may still use its memory.
};

class Polled {
 public:
  Polled() = default;
  Polled(const Polled&) = delete;
  Polled& operator=(const Polled&) = delete;
  virtual ~Polled() = default;

  /// It is to take no more calls.
  virtual void close() noexcept = 0;
  virtual Activity poll() noexcept = 0;
  /// Whether polling it takes time from compute bodies.
  [[nodiscard]] virtual bool saturated() const noexcept = 0;
  /// Frees its MPI objects, if all ranks have finished with them. It is called now and then.
  virtual Teardown try_to_tear_down() noexcept = 0;
};

void start_polling(std::shared_ptr<Polled> polled);

/// Says that a `Polled` has something new to do.
void request_poll() noexcept;

/// Requests a poll and makes it on the calling thread, unless a poll is under way.
void poll_now() noexcept;

/// Whether this process was forked from one that polled.
[[nodiscard]] bool in_forked_child() noexcept;

}  // namespace plait::detail::mpi
