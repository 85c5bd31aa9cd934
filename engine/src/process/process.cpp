#include "process/process.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "base/gil.h"
#include "deps/compiled_graph.h"
#include "plait/engine/detail/extension.h"
#include "process/background.h"
#include "runtime/call_frame.h"
#include "sched/cpu_device.h"

namespace plait::detail {
namespace {

struct Process {
  Mutex mutex;
  std::vector<Runtime*> runtimes PLAIT_GUARDED_BY(mutex);
  std::vector<std::mutex*> locked_across_fork PLAIT_GUARDED_BY(mutex);

  pthread_key_t main_thread_end{};

  Mutex fork_mutex;
  std::vector<std::shared_ptr<Runtime>> forking PLAIT_GUARDED_BY(fork_mutex);
};

/// Never destroyed: a runtime may go after the statics.
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

constinit std::atomic<bool> forked_child = false;
constinit std::atomic<std::uint64_t> exiting_thread = 0;
constinit std::atomic<bool> has_used_tbb = false;
constinit thread_local std::optional<int> early_exit_status;
constinit thread_local bool is_forking = false;
constinit thread_local bool on_arena_thread = false;

/// Says whether the operations that this thread is inside must not be waited for.
void excuse_own_operations(bool excused) noexcept {
  CallFrame::for_each_operation([&](Runtime& runtime, Operation& op) {
    if (excused) {
      op.notes.fetch_or(Operation::excused);
    } else {
      op.notes.fetch_and(static_cast<std::uint8_t>(~Operation::excused));
    }
    runtime.dispatcher().note_progress();
  });
}

bool in_arena() noexcept {
  return IsolatedRegion::current() != nullptr &&
         IsolatedRegion::current()->place().device != nullptr;
}

bool in_compute_body() noexcept {
  bool found = in_arena();
  CallFrame::for_each_operation(
      [&](Runtime&, Operation& op) { found = found || op.lane == Lane::compute; });
  return found;
}

/// Has `exit` stop short of the libraries' destructors. oneTBB's crash on a thread in an arena, and
/// in the child of a `fork` may wait for a lock that a vanished thread held.
void skip_libraries_at_exit() noexcept {
  on_exit([](int status, void*) { early_exit_status = status; }, nullptr);
}

void guard_exit(bool is_arena_thread) noexcept {
  if (is_arena_thread) on_arena_thread = true;
  // `exit` destroys its thread's thread-locals first, so queued work finishes while every static
  // that it may use is alive. The engines stay open for those statics' destructors.
  static thread_local const struct ExitGuard {
    ~ExitGuard() {
      if (in_arena()) skip_libraries_at_exit();
      if (gettid() == getpid() || CallFrame::active()) drain_at_exit();
    }
  } guard;
}

void stop_if_exiting() noexcept {
  const std::uint64_t exiting = exiting_thread;
  if (exiting == 0 || exiting == thread_number() || CallFrame::active()) return;
  leave_background();
  while (true) pause();
}

void forget_runtime(Runtime& runtime) noexcept {
  Process& all = process();
  const Guard guard(all.mutex);
  std::erase(all.runtimes, &runtime);
}

constexpr Host this_process = {[]() noexcept { return !forked_child.load(); }, guard_exit,
                               stop_if_exiting, forget_runtime};

void close_main_lanes(void* /*unused*/) noexcept {
  for (const std::shared_ptr<Runtime>& runtime : all_runtimes()) {
    MainThread& lane = runtime->dispatcher().main_thread();
    if (lane.is_here()) lane.close();
  }
}

/// The process's main thread still runs bodies while `exit` destroys its thread-locals. So it has a
/// key instead, whose destructor only `pthread_exit` calls.
void watch_for_thread_end() noexcept {
  static thread_local const struct Watch {
    ~Watch() {
      if (gettid() != getpid()) close_main_lanes(nullptr);
    }
  } watch;
  if (gettid() == getpid()) pthread_setspecific(process().main_thread_end, &process());
}

void before_fork() noexcept PLAIT_UNCHECKED {
  begin_fork();
  Process& all = process();
  all.mutex.lock();
  for (Runtime* runtime : all.runtimes) runtime->lock_for_fork();
  for (std::mutex* mutex : all.locked_across_fork) mutex->lock();
}

void after_fork(bool in_child) noexcept PLAIT_UNCHECKED {
  if (in_child) {
    if (has_used_tbb) skip_libraries_at_exit();
    // The child of a compute body must not inherit the signals that the engine's threads block.
    if (in_compute_body() && (on_arena_thread || ThreadPool::is_member()))
      set_signal_mask(SignalMask::none);
    forked_child = true;
    forget_background();
    CallFrame::reset_after_fork();
  }
  std::vector<FailurePtr> displaced;
  Process& all = process();
  for (std::mutex* mutex : all.locked_across_fork) mutex->unlock();
  for (Runtime* runtime : all.runtimes) runtime->unlock_after_fork(in_child, displaced);
  all.mutex.unlock();
  end_fork();
}

/// Made before the program's own statics, and so destroyed after them, but before oneTBB's.
struct Hooks {
  Hooks() noexcept {
    pthread_key_create(&process().main_thread_end, close_main_lanes);
    watch_for_thread_end();
    guard_exit(false);
    pthread_atfork(before_fork, [] { after_fork(false); }, [] { after_fork(true); });
  }
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  ~Hooks() {
    exiting_thread = thread_number();
    excuse_own_operations(true);
    const Executor::BlockingRegion blocking;
    for (const std::shared_ptr<Runtime>& runtime : all_runtimes()) runtime->end();
    await_background();
    if (!early_exit_status) return;
    (void)std::fflush(nullptr);
    _exit(*early_exit_status);
  }
};
[[gnu::init_priority(101)]] const Hooks hooks;

}  // namespace

std::shared_ptr<Runtime> make_runtime(const EngineOptions& options) {
  Process& all = process();
  {
    const Guard guard(all.mutex);
    // For an exit from another thread, which has no guard.
    static const bool registered = std::atexit(drain_at_exit) == 0;
    if (!registered) throw std::bad_alloc();
    // oneTBB studies the machine on first use. Here that comes before any engine's work by a lock
    // that ThreadSanitizer can see, unlike oneTBB's own.
    if (!forked_child) {
      has_used_tbb = true;
      (void)Arena::limit();
    }
  }
  watch_for_thread_end();
  auto runtime = std::make_shared<Runtime>(options, this_process);
  const Guard guard(all.mutex);
  all.runtimes.push_back(runtime.get());
  return runtime;
}

std::vector<std::shared_ptr<Runtime>> all_runtimes() {
  std::vector<std::shared_ptr<Runtime>> result;
  Process& all = process();
  const Guard guard(all.mutex);
  result.reserve(all.runtimes.size());
  for (Runtime* runtime : all.runtimes) {
    if (auto alive = runtime->weak_from_this().lock()) result.push_back(std::move(alive));
  }
  return result;
}

void drain_at_exit() noexcept {
  if (in_arena()) IsolatedRegion::current()->place().device->replace_exiting_thread();
  excuse_own_operations(true);
  const Executor::BlockingRegion blocking;
  const auto drain = [] {
    for (const std::shared_ptr<Runtime>& runtime : all_runtimes()) runtime->drain_earlier();
  };
  drain();
  await_background();
  drain();  // The background destructors may have pushed.
  // An interpreter goes on to join its other threads, which may wait for this one's lane.
  if (ScopedGilRelease().interpreted()) close_main_lanes(nullptr);
}

void begin_fork() noexcept PLAIT_UNCHECKED {
  // The child of a compute body may only `exec` or `_exit`, and a body that waited here would hold
  // up its device.
  if (in_compute_body() || is_forking) return;
  is_forking = true;
  excuse_own_operations(true);
  const ScopedGilRelease gil;
  const Executor::BlockingRegion blocking;
  Process& all = process();
  all.fork_mutex.lock();
  all.forking = all_runtimes();
  for (const std::shared_ptr<Runtime>& runtime : all.forking) runtime->hold_pushes(true);
  for (const std::shared_ptr<Runtime>& runtime : all.forking) runtime->drain_for_fork();
}

void end_fork() noexcept PLAIT_UNCHECKED {
  if (!is_forking) return;
  is_forking = false;
  Process& all = process();
  const std::vector<std::shared_ptr<Runtime>> held = std::move(all.forking);
  for (const std::shared_ptr<Runtime>& runtime : held) runtime->hold_pushes(false);
  all.fork_mutex.unlock();
  excuse_own_operations(false);
}

void lock_across_fork(std::mutex& mutex) {
  Process& all = process();
  const Guard guard(all.mutex);
  all.locked_across_fork.push_back(&mutex);
}

void set_interpreter(const Interpreter* interpreter) noexcept {
  ScopedGilRelease::interpreter = interpreter;
}

}  // namespace plait::detail
