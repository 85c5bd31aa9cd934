#pragma once

// How the engine's threads live with the interpreter: its lock, its signals, `fork` and its exit.

#include <Python.h>
#include <cxxabi.h>

#include <chrono>
#include <utility>

namespace plait::python {

/// Has the engine release the GIL whenever it helps or sleeps, and answer signals meanwhile.
void attach_interpreter(unsigned long main_thread) noexcept;

[[nodiscard]] bool holds_gil() noexcept;

/// Thrown when a signal handler has raised, and Python's error indicator is set.
struct Interrupted {};

/// Releases the GIL for a scope.
class GilRelease {
 public:
  GilRelease() noexcept;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease();

 private:
  void* token_;
};

/// Delays a worker's request for the GIL. A thread that has pushed a body often waits for it next,
/// and so releases the GIL. A worker that asked a moment sooner would pay a sleep and a wake-up.
class GilHandover {
 public:
  GilHandover() noexcept;
  /// Spins until a wait has released the GIL, for at most 20 microseconds from construction.
  void await() const noexcept;

 private:
  unsigned releases_;
  std::chrono::steady_clock::time_point made_;
};

/// Holds the GIL while a body runs, on any thread. Throws `Error` once the interpreter is exiting.
/// A thread that Python did not start takes the GIL once more as it ends, so never join such a
/// thread while holding the GIL.
class GilAcquire {
 public:
  GilAcquire();
  GilAcquire(const GilAcquire&) = delete;
  GilAcquire& operator=(const GilAcquire&) = delete;
  ~GilAcquire();

 private:
  PyGILState_STATE state_;
};

/// A free-threaded Python leaves an object for the thread that made it to free, which an idle
/// worker never does. So this ends the worker's thread state along with the running body.
void end_thread_state_after_body() noexcept;

/// Throws `Error`, starting with `caller`, if it is too late for a Python body to run.
void require_interpreter(const char* caller);

/// Ctrl-C has landed in a body. If a serial push ran it, that push is interrupted too.
void repeat_interrupt() noexcept;

/// Calls `dispose(object)` with the GIL: now if this thread has it, and otherwise soon, on a Python
/// thread. Never waits. After the interpreter has begun to exit, it may leak the object instead.
void dispose_with_gil(void (*dispose)(void*), void* object) noexcept;

/// Does what `dispose_with_gil` has put off. Needs the GIL.
void dispose_pending() noexcept;

/// For `atexit` and `os.register_at_fork`.
void before_exit() noexcept;
void before_fork() noexcept;
void after_fork(bool child) noexcept;

[[noreturn]] void sleep_forever() noexcept;

/// Returns `step()`, which may take the GIL. Before 3.14, Python unwinds a daemon thread that does
/// so during exit, which would abort the process in the frames above.
template <class F>
auto may_take_gil(const F& step) {
  try {
    return step();
  } catch (const abi::__forced_unwind&) {
    sleep_forever();
  }
}

/// Calls a Python function that may let other threads run.
template <class... Arguments>
auto call(const auto& function, Arguments&&... arguments) {
  return may_take_gil([&] { return function(std::forward<Arguments>(arguments)...); });
}

}  // namespace plait::python
