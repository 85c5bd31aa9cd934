// What Plait's upper layers use.

#include "plait/engine/detail/extension.h"

#include "process/process.h"
#include "runtime/wait.h"

namespace plait::detail {

Var make_var(Engine& engine, std::unique_ptr<Resource> resource) {
  if (const Runtime& runtime = Internals::runtime(engine); runtime.ended()) {
    runtime.host().stop_if_exiting();
    throw Error("the engine has ended");
  }
  return Internals::make_var(engine, {}, std::move(resource));
}

Resource* resource_of(const Var& var) noexcept { return Internals::variable(var)->resource.get(); }

Engine& engine_of(const Var& var) noexcept { return Internals::variable(var)->runtime->view(); }

void keep_until_end(Context& context, std::unique_ptr<Resource> resource) {
  Internals::operation(context).keep(std::move(resource));
}

void check_at_finish(Context& context, std::unique_ptr<Resource> check) {
  keep_until_end(context, std::move(check));
  Internals::operation(context).notes.fetch_or(Operation::checked_late, std::memory_order_relaxed);
}

void count_as_skipped(Context& context) noexcept {
  Internals::operation(context).notes.fetch_or(Operation::skipped, std::memory_order_relaxed);
}

bool wait_for_writers(const Var& var, std::optional<double> seconds, std::string_view caller,
                      FunctionRef<bool()> give_up) {
  const auto deadline = seconds ? std::optional(deadline_after(*seconds)) : std::nullopt;
  return wait_until(*Internals::variable(var)->runtime, reads(var), caller, deadline, &give_up);
}

void require_wait(Engine& engine, AccessList accesses, std::string_view caller) {
  Runtime& runtime = Internals::runtime(engine);
  runtime.check(accesses, caller);
  Wait wait(runtime, caller);
  OrderLock lock(runtime.tracker().lock());
  wait.begin(lock, accesses);
}

void hold_back(Engine& engine, FunctionRef<bool(double)> over, FunctionRef<bool()> pressing) {
  Internals::runtime(engine).backpressure().hold_back(over, 1, pressing);
}

std::source_location program_site(std::source_location native) noexcept {
  const Interpreter* const interpreter = ScopedGilRelease::interpreter.load();
  const auto site = interpreter == nullptr ? std::source_location() : interpreter->site();
  return site.line() != 0 ? site : native;
}

void print_unreported_failures() {
  for (const std::shared_ptr<Runtime>& runtime : all_runtimes()) runtime->print_unreported();
}

std::uint64_t pending_in_engines() {
  std::uint64_t count = 0;
  for (const std::shared_ptr<Runtime>& runtime : all_runtimes())
    count += runtime->tracker().pending();
  return count;
}

std::string explain_engines() {
  std::string text;
  for (int number = 0; const std::shared_ptr<Runtime>& runtime : all_runtimes()) {
    OrderLock lock(runtime->tracker().lock());
    text += "engine " + std::to_string(++number) +
            " (waits in progress: " + std::to_string(runtime->waits().size(lock)) + ") ";
    text += runtime->waits().explain(lock, runtime->tracker().all_pending(lock)) + '\n';
  }
  return text;
}

}  // namespace plait::detail
