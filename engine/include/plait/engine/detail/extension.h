#pragma once

// What Plait's upper layers need from the engine. It is not part of the supported interface.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>

#include "plait/engine.h"

namespace plait::detail {

/// Makes the default engine. Returns false if there is one already.
[[nodiscard]] bool start_default_engine(const EngineOptions& options);

/// Makes a variable that owns `resource`. Throws `Error` if the engine has ended.
[[nodiscard]] Var make_var(Engine& engine, std::unique_ptr<Resource> resource);

/// The resource that a non-empty `var` was made with.
[[nodiscard]] Resource* resource_of(const Var& var) noexcept;

/// A view of the engine of a non-empty `var`, valid while the variable is. Once the engine has
/// ended, pushes throw `Error`, while waits and `acquire` return at once or throw a failure.
[[nodiscard]] Engine& engine_of(const Var& var) noexcept;

/// Destroys `resource` when the operation ends. The pieces of a parallel loop may call it too.
void keep_until_end(Context& context, std::unique_ptr<Resource> resource);

/// Has the running operation count as one whose body never ran, if it now fails. See `if_run`.
void count_as_skipped(Context& context) noexcept;

/// Waits for the earlier writers of `var`, and returns whether they have ended. It throws no
/// failure. On an interpreter's thread, it asks now and then whether to `give_up`.
[[nodiscard]] bool wait_for_writers(const Var& var, std::optional<double> seconds,
                                    std::string_view caller, FunctionRef<bool()> give_up);

/// Throws `Error`, starting with `caller`, if this thread could not wait for an operation with
/// these accesses: it is inside a compute body, or its own lease or operation is in the way.
void require_wait(Engine& engine, AccessList accesses, std::string_view caller);

/// Throws the failure of `scope`, if it has one, as a push without `always` does.
void require_healthy(Scope& scope);
/// Waits for the operations of `scope`, but throws none of their failures.
void join(Scope& scope);
/// Has the destructor of `scope`, which must come next, neither wait nor cancel.
void detach(Scope& scope) noexcept;

/// For a destructor that blocks: runs it on a thread of its own, or here if none can start. Exit
/// waits for that thread, but `wait_all` does not.
void destroy_in_background(std::unique_ptr<Resource> resource) noexcept;

/// Has `mutex`, which must never be destroyed, locked across `fork`, after the engines drain.
void lock_across_fork(std::mutex& mutex);

/// An interpreter whose threads hold a lock that bodies may need.
struct Interpreter {
  /// Called before a thread helps, sleeps or drains. Returns null if it does not hold the lock.
  void* (*release)() noexcept;
  void (*resume)(void* token) noexcept;
  /// Called now and then in a wait or a throttled push. If it throws, the call has no effect.
  void (*poll)(void* token);
  /// The file and line of the program that the calling thread is running, or else nothing.
  std::source_location (*site)() noexcept;
};

/// `interpreter` must last for good. Its threads run bodies only under the serial schedule.
void set_interpreter(const Interpreter* interpreter) noexcept;

/// The line of the interpreted program that the calling thread is running, or else `native`.
[[nodiscard]] std::source_location program_site(std::source_location native) noexcept;

/// Prints the failures since the last `fork` that no wait has reported, for a process that will end
/// without its exit handlers.
void print_unreported_failures();

/// Finishes the work that every engine can run, as `exit` does, for a host that must see to it
/// sooner.
void drain_at_exit() noexcept;

/// Holds back pushes and drains, as `fork` does, for a host that may not let go of its lock in
/// there. This thread must then call `fork` or `end_fork`.
void begin_fork() noexcept;
/// Lets pushes go on, unless a `fork` already has.
void end_fork() noexcept;

/// An environment variable, without the spaces and line ends that scripts leave around a value.
[[nodiscard]] std::string_view environment(const char* name);

/// Tells traces how to read the bytes in use.
void set_memory_gauge(std::size_t (*gauge)() noexcept) noexcept;

/// How many operations are pending in all engines.
[[nodiscard]] std::uint64_t pending_in_engines();

/// Says what each engine's pending operations are waiting for.
[[nodiscard]] std::string explain_engines();

/// Has threads sleep at random around the engine's atomic steps, unless `seed` is 0. Returns false
/// if the build lacks `PLAIT_YIELDS`.
bool set_perturbation(std::uint64_t seed) noexcept;

/// Calls `work`, whose reads and writes ThreadSanitizer then ignores.
void call_unobserved(FunctionRef<void()> work);
/// Returns what `make` does, for a static that threads share. The sanitizer cannot see the guard of
/// a static in a library that was built without it, and would take the allocation for a race.
[[nodiscard]] auto* make_singleton(const auto& make) {
  decltype(make()) made = nullptr;
  call_unobserved([&] { made = make(); });
  return made;
}

}  // namespace plait::detail
