#include "process.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "arena.h"
#include "blockers.h"
#include "core.h"
#include "errands.h"
#include "fork.h"
#include "plait/engine/detail/extension.h"

namespace plait::detail {
namespace {

struct Process {
  std::mutex mutex;  ///< Guards the next two.
  std::vector<Core*> engines;
  std::vector<std::mutex*> locked_across_fork;

  std::mutex fork_mutex;  ///< Guards the next one.
  std::vector<std::shared_ptr<Core>> forking;
};

/// Never destroyed: oneTBB's workers may look an engine up while statics go.
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

constinit std::atomic<bool> forked_child = false;
constinit std::atomic<std::uint64_t> exiting_thread = 0;
constinit std::atomic<bool> has_used_tbb = false;
constinit thread_local std::optional<int> early_exit_status;
constinit thread_local bool is_forking = false;
constinit thread_local bool is_arena_worker = false;

std::vector<std::shared_ptr<Core>> engines() {
  std::vector<std::shared_ptr<Core>> result;
  const std::lock_guard lock(process().mutex);
  result.reserve(process().engines.size());
  for (Core* core : process().engines) {
    if (std::shared_ptr<Core> alive = core->weak_from_this().lock())
      result.push_back(std::move(alive));
  }
  return result;
}

/// Says whether the operations that this thread is inside must not be waited for.
void excuse_own_operations(bool excused) noexcept {
  for (const Frame* frame = Frame::current; frame != nullptr; frame = frame->outer) {
    if (frame->op == nullptr) continue;
    if (excused) {
      frame->op->notes.fetch_or(Operation::excused);
    } else {
      frame->op->notes.fetch_and(Operation::keeps | Operation::judged);
    }
  }
}

/// Has `exit` stop short of the libraries' destructors. oneTBB's crash on one of its workers, and
/// in the child of a `fork` may wait for a lock that a vanished thread held.
void skip_libraries_at_exit() noexcept {
  on_exit([](int status, void*) { early_exit_status = status; }, nullptr);
}

void before_fork() noexcept {
  begin_fork();
  Process& all = process();
  all.mutex.lock();
  for (Core* core : all.engines) {
    core->order.lock();
    core->failures.lock.lock();
  }
  for (std::mutex* mutex : all.locked_across_fork) mutex->lock();
}

void after_fork(bool child) noexcept {
  Process& all = process();
  for (std::mutex* mutex : all.locked_across_fork) mutex->unlock();
  for (Core* core : all.engines) {
    core->failures.lock.unlock();
    if (child) restart_in_child(*core);
    core->order.unlock();
  }
  all.mutex.unlock();
  end_fork();
}

/// Made before the program's own statics, and so destroyed after them, but before oneTBB's.
struct Hooks {
  Hooks() noexcept {
    (void)process();
    guard_exit();
    pthread_atfork(
        before_fork, [] { after_fork(false); },
        [] {
          if (has_used_tbb) skip_libraries_at_exit();
          forked_child = true;
          forget_errands();
          after_fork(true);
        });
  }
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;
  ~Hooks() {
    exiting_thread = thread_number();
    excuse_own_operations(true);
    const Team::Absence absence;
    for (const std::shared_ptr<Core>& core : engines()) core->end();
    await_errands();
    if (!early_exit_status) return;
    (void)std::fflush(nullptr);
    _exit(*early_exit_status);
  }
};
[[gnu::init_priority(101)]] const Hooks hooks;

}  // namespace

void drain_at_exit() noexcept {
  excuse_own_operations(true);
  const Team::Absence absence;
  const auto drain = [] {
    for (const std::shared_ptr<Core>& core : engines()) core->drain_earlier();
  };
  drain();
  await_errands();
  drain();  // They may have pushed.
}

void begin_fork() noexcept {
  if (std::exchange(is_forking, true)) return;
  excuse_own_operations(true);
  const Pause pause;
  const Team::Absence absence;
  Process& all = process();
  all.fork_mutex.lock();
  all.forking = engines();
  for (const std::shared_ptr<Core>& core : all.forking) hold_pushes(*core, true);
  for (const std::shared_ptr<Core>& core : all.forking) drain_for_fork(*core);
}

void end_fork() noexcept {
  if (!std::exchange(is_forking, false)) return;
  Process& all = process();
  const std::vector<std::shared_ptr<Core>> held = std::move(all.forking);
  for (const std::shared_ptr<Core>& core : held) hold_pushes(*core, false);
  all.fork_mutex.unlock();
  excuse_own_operations(false);
}

void guard_exit(bool arena_worker) noexcept {
  if (arena_worker) is_arena_worker = true;
  // `exit` destroys its thread's thread-locals first, so queued work finishes while every static
  // that it may use is alive. The engines stay open for those statics' destructors.
  static thread_local const struct Guard {
    ~Guard() {
      if (is_arena_worker && Frame::current != nullptr) skip_libraries_at_exit();
      if (gettid() == getpid() || Frame::current != nullptr) drain_at_exit();
    }
  } guard;
}

void remember_engine(Core& core) {
  const std::lock_guard lock(process().mutex);
  // For an exit from another thread, which has no guard.
  static const bool registered = std::atexit(drain_at_exit) == 0;
  if (!registered) throw std::bad_alloc();
  // oneTBB studies the machine on first use. Here that comes before any engine's work by a lock
  // that ThreadSanitizer can see, unlike oneTBB's own.
  if (!is_forked_child()) {
    has_used_tbb = true;
    (void)Arena::limit();
  }
  process().engines.push_back(&core);
}

void forget_engine(Core& core) noexcept {
  const std::lock_guard lock(process().mutex);
  std::erase(process().engines, &core);
}

std::shared_ptr<Core> find_engine(std::uint64_t id) noexcept {
  const std::lock_guard lock(process().mutex);
  for (Core* core : process().engines) {
    if (core->id == id) return core->weak_from_this().lock();
  }
  return nullptr;
}

std::string explain_engines() {
  std::string text;
  for (const std::shared_ptr<Core>& core : engines()) {
    const std::lock_guard lock(core->order);
    text += "engine " + std::to_string(core->id) +
            " (waits in progress: " + std::to_string(core->waits.size()) + ") " +
            explain(*core, core->records.all_pending()) + '\n';
  }
  return text;
}

void stop_here_if_exiting() noexcept {
  const std::uint64_t exiting = exiting_thread;
  if (exiting == 0 || exiting == thread_number() || Frame::current != nullptr) return;
  leave_errand();
  while (true) pause();
}

bool is_forking_thread() noexcept { return is_forking; }

bool is_forked_child() noexcept { return forked_child.load(std::memory_order_relaxed); }

void lock_across_fork(std::mutex& mutex) {
  const std::lock_guard lock(process().mutex);
  process().locked_across_fork.push_back(&mutex);
}

}  // namespace plait::detail
