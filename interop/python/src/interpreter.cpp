#include "interpreter.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "plait/engine/detail/extension.h"
#include "site.h"

namespace plait::python {
namespace {

struct ThisThread {
  int uses = 0;  // This thread's part of `interpreter_users`.
  bool interrupted = false;
  bool drops_state = false;
  bool holds_off_collections = false;
  nanobind::python_error* raised_in_fork = nullptr;
};
constinit thread_local ThisThread this_thread;
constinit std::atomic<unsigned long> main_thread = 0;

// Asking whether the interpreter is alive before using it would be a race. So the engine's threads
// count themselves as users first. The exit refuses new users, and waits until the count drops.
constinit std::atomic<int> interpreter_users = 0;
constinit std::atomic<bool> exiting = false;

void end_use() noexcept {
  --this_thread.uses;
  --interpreter_users;
}

[[nodiscard]] bool try_use_interpreter() noexcept {
  ++this_thread.uses;
  ++interpreter_users;
  if (!exiting) return true;
  end_use();
  return false;
}

// Keeps Python's state for one of the engine's threads, and so its `threading.local` values, from
// one body to the next. Once the interpreter is exiting, it frees such states itself.
class KeptThreadState {
 public:
  KeptThreadState() noexcept { PyGILState_Ensure(); }
  KeptThreadState(const KeptThreadState&) = delete;
  KeptThreadState& operator=(const KeptThreadState&) = delete;
  ~KeptThreadState() {
    if (!try_use_interpreter()) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyGILState_Release(PyGILState_LOCKED);  // Matches the constructor's `Ensure`.
    PyGILState_Release(state);
    end_use();
  }
};

thread_local std::optional<KeptThreadState> kept_state;

bool on_main_thread() noexcept { return PyThread_get_thread_ident() == main_thread; }

constinit std::atomic<unsigned> releases = 0;

void* release() noexcept {
  if (!holds_gil()) return nullptr;
  void* const token = PyEval_SaveThread();
  releases.fetch_add(1, std::memory_order_relaxed);
  return token;
}

void resume(void* token) noexcept {
  if (token == nullptr) return;
  may_take_gil([token] { PyEval_RestoreThread(static_cast<PyThreadState*>(token)); });
  if (this_thread.uses == 0 && std::exchange(this_thread.interrupted, false)) {
    PyErr_SetInterrupt();
  }
}

constinit std::atomic<bool> collecting = false;  // A fork sets it too, so that none starts.

void allow_collections() noexcept {
  collecting = false;
  collecting.notify_all();
}

// Without the GIL, an object that one thread made and another dropped lives until its maker runs
// Python again, or until a collection. An idle worker never does, and the object may be the
// completion that a wait needs. So long waits collect, for at most a fiftieth of the time.
void collect_for_idle_threads() {
#ifdef Py_GIL_DISABLED
  using std::chrono::steady_clock;
  static constinit std::atomic<steady_clock::time_point> due;
  const steady_clock::time_point start = steady_clock::now();
  if (start < due.load() || collecting.exchange(true)) return;
  const auto collect = [start] {
    if (try_use_interpreter()) {
      const PyGILState_STATE state = PyGILState_Ensure();
      PyGC_Collect();
      PyGILState_Release(state);
      end_use();
    }
    due = start + 50 * (steady_clock::now() - start);
    allow_collections();
  };
  try {
    std::thread(collect).detach();  // On the main thread, a finaliser could swallow Ctrl-C.
  } catch (const std::system_error&) {
    allow_collections();  // The next poll tries again.
  }
#endif
}

void poll(void* token) {
  if (this_thread.uses != 0) require_interpreter("wait");  // Else the exit would hang.
  collect_for_idle_threads();
  if (!on_main_thread()) return;
  resume(token);
  dispose_pending();
  const bool raised = PyErr_CheckSignals() != 0;
  PyEval_SaveThread();
  if (raised) throw Interrupted();
}

struct Disposal {
  void (*dispose)(void*);
  void* object;
  Disposal* next;
};
constinit std::atomic<Disposal*> disposals = nullptr;
constinit std::atomic<bool> disposal_scheduled = false;

// On a free-threaded Python, several threads may take disposals at once.
constinit std::mutex taking;

std::unique_ptr<Disposal> take_disposal() noexcept {
  if (disposals.load() == nullptr) return nullptr;
  const std::lock_guard lock(taking);
  Disposal* first = disposals.load();
  while (first != nullptr && !disposals.compare_exchange_weak(first, first->next)) {
  }
  return std::unique_ptr<Disposal>(first);
}

// A deleter may run Python code, which must not see an exception that is on its way.
void dispose_now(void (*dispose)(void*), void* object) noexcept {
  const nanobind::error_scope kept;
  may_take_gil([&] { dispose(object); });
}

void schedule_disposal() noexcept {
  const auto run = [](void*) {
    disposal_scheduled = false;
    dispose_pending();
    return 0;
  };
  if (!try_use_interpreter()) return;
  if (!disposal_scheduled.exchange(true) && Py_AddPendingCall(run, nullptr) != 0) {
    disposal_scheduled = false;
  }
  end_use();
}

}  // namespace

// PyGILState_Check says yes to every thread once the interpreter has gone.
bool holds_gil() noexcept {
#if PY_VERSION_HEX >= 0x030D0000
  const PyThreadState* holder = PyThreadState_GetUnchecked();
#else
  const PyThreadState* holder = _PyThreadState_UncheckedGet();
#endif
  return holder != nullptr && holder == PyGILState_GetThisThreadState();
}

void attach_interpreter(unsigned long main) noexcept {
  static constexpr detail::Interpreter interpreter = {release, resume, poll, caller_site};
  main_thread = main;
  detail::lock_across_fork(taking);
  detail::set_interpreter(&interpreter);
}

GilHandover::GilHandover() noexcept
    : releases_(releases.load(std::memory_order_relaxed)),
      made_(std::chrono::steady_clock::now()) {}

void GilHandover::await() const noexcept {
#ifndef Py_GIL_DISABLED
  constexpr std::chrono::microseconds patience(20);
  while (releases.load(std::memory_order_relaxed) == releases_ &&
         std::chrono::steady_clock::now() < made_ + patience) {
  }
#endif
}

GilRelease::GilRelease() noexcept : token_(release()) {}
GilRelease::~GilRelease() { resume(token_); }

GilAcquire::GilAcquire() {
  if (!try_use_interpreter()) require_interpreter("body");
  const bool first = PyGILState_GetThisThreadState() == nullptr;
  state_ = PyGILState_Ensure();
  if (first) kept_state.emplace();
}

GilAcquire::~GilAcquire() {
  if (this_thread.uses == 1 && std::exchange(this_thread.drops_state, false)) kept_state.reset();
  PyGILState_Release(state_);
  end_use();
}

void end_thread_state_after_body() noexcept {
#ifdef Py_GIL_DISABLED
  this_thread.drops_state = true;
#endif
}

void require_interpreter(const char* caller) {
  if (exiting) throw Error(std::string(caller) + ": the Python interpreter is exiting");
}

// Raising the interrupt at once would only fail the next body that this push runs.
void repeat_interrupt() noexcept { this_thread.interrupted = on_main_thread(); }

void dispose_with_gil(void (*dispose)(void*), void* object) noexcept {
  if (holds_gil()) {
    dispose_now(dispose, object);
    return;
  }
  auto* disposal = new (std::nothrow) Disposal{dispose, object, disposals.load()};
  if (disposal == nullptr) return;
  while (!disposals.compare_exchange_weak(disposal->next, disposal)) {
  }
  schedule_disposal();
}

// Takes one disposal at a time, since a deleter may let another thread in, whose wait must find the
// rest.
void dispose_pending() noexcept {
  while (const std::unique_ptr<Disposal> first = take_disposal())
    dispose_now(first->dispose, first->object);
}

void before_exit() noexcept {
  detail::drain_at_exit();
  exiting = true;
  {
    const GilRelease released;
    while (interpreter_users > this_thread.uses)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  dispose_pending();
}

// Python ignores what a fork's hooks raise. So a signal's handler runs here, and its exception is
// kept for the parent.
void before_fork() noexcept {
  // A child could never end a collection. Its finalisers may push, so pushes are held only then.
  if (this_thread.uses == 0 && !std::exchange(this_thread.holds_off_collections, true)) {
    const GilRelease released;
    while (collecting.exchange(true)) collecting.wait(true);
  }
  detail::begin_fork();
  if (PyErr_CheckSignals() != 0)
    this_thread.raised_in_fork = std::make_unique<nanobind::python_error>().release();
}

void after_fork(bool child) noexcept {
  detail::end_fork();
  if (std::exchange(this_thread.holds_off_collections, false) || child) allow_collections();
  const auto raise = [](void* error) {
    std::unique_ptr<nanobind::python_error>(static_cast<nanobind::python_error*>(error))->restore();
    return -1;
  };
  if (auto* error = std::exchange(this_thread.raised_in_fork, nullptr)) {
    if (child || Py_AddPendingCall(raise, error) != 0) delete error;
  }
  if (!child) return;
  main_thread = PyThread_get_thread_ident();
  interpreter_users = this_thread.uses;
  disposal_scheduled = false;
}

void sleep_forever() noexcept {
  for (;;) pause();
}

}  // namespace plait::python
