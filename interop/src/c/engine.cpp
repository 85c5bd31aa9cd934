// The C interface's engines, variables, waits and traces.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "handles.h"
#include "plait/engine/detail/extension.h"
#include "status.h"

namespace plait::detail::c {
namespace {

EngineOptions options_from(const plait_engine_options* given) {
  const plait_engine_options options =
      zero_extended(given, offsetof(plait_engine_options, max_pending));
  EngineOptions made{.threads = options.threads,
                     .max_pending = options.max_pending,
                     .pusher_helps = options.pusher_never_helps == 0,
                     .seed = options.seed};
  if (options.blocking_threads != 0) made.blocking_threads = options.blocking_threads;
  if (checked<int>(options.schedule, PLAIT_SCHEDULE_CHECK, "schedule") != 0)
    made.schedule = static_cast<Schedule>(options.schedule - 1);
  if (options.on_main_thread_ready != nullptr)
    made.on_main_thread_ready = [options] { options.on_main_thread_ready(options.user); };
  for (const plait_binding& from : required(options.bindings, options.binding_count, "bindings")) {
    const std::span cores = required(from.cores, from.core_count, "cores");
    Binding& binding = made.bindings.emplace_back();
    binding.cores.assign(cores.begin(), cores.end());
    if (from.numa_node != nullptr) binding.numa_node = *from.numa_node;
  }
  return made;
}

}  // namespace
}  // namespace plait::detail::c

using namespace plait;
using namespace plait::detail::c;

int plait_abi_version() { return PLAIT_ABI_VERSION; }

const char* plait_version() { return PLAIT_VERSION; }

plait_status plait_engine_create(const plait_engine_options* options, plait_engine** engine) {
  return guarded([&] {
    plait_engine*& result = cleared(engine, "engine");
    result = new plait_engine{Engine(options_from(options))};
  });
}

void plait_engine_destroy(plait_engine* engine) { delete engine; }

plait_status plait_engine_stats(plait_engine* engine, plait_stats* stats) {
  return guarded([&] {
    const EngineStats counts = engine_or_default(engine).stats();
    required(stats, "stats") = {
        .run = counts.run,
        .bypassed = counts.bypassed,
        .batched = counts.batched,
        .wake_ups = counts.wake_ups,
        .throttled_ns = static_cast<std::uint64_t>(counts.throttled.count())};
  });
}

plait_status plait_var_create(plait_engine* engine, const char* name, plait_destructor release,
                              void* user, plait_var** var) {
  return guarded([&] {
    auto keep = [data = UserData(user, release)] {};
    plait_var*& result = cleared(var, "var");
    result = new plait_var{engine_or_default(engine).var(Name(name).view(), std::move(keep))};
  });
}

void plait_var_release(plait_var* var) { delete var; }

int plait_cuda_device_count() {
  int count = 0;
  guarded([&] { count = cuda_device_count(); });
  return count;
}

int plait_engine_workers(plait_engine* engine) {
  int count = 0;
  guarded([&] { count = engine_or_default(engine).workers(); });
  return count;
}

plait_status plait_wait(const plait_var* var) {
  return guarded([&] { detail::engine_of(required(var, "var").var).wait(var->var); });
}

plait_status plait_wait_for(const plait_var* var, double seconds) {
  return guarded([&] {
    Engine& engine = detail::engine_of(required(var, "var").var);
    if (!engine.wait_for(var->var, std::chrono::duration<double>(seconds))) {
      throw Reported(PLAIT_TIMEOUT, ("timed out: " + engine.explain(var->var)).c_str());
    }
  });
}

plait_status plait_wait_all(plait_engine* engine) {
  return guarded([&] { engine_or_default(engine).wait_all(); });
}

plait_status plait_clear_failure(const plait_var* var) {
  return guarded([&] { detail::engine_of(required(var, "var").var).clear_failure(var->var, {}); });
}

plait_status plait_wait_all_for(plait_engine* engine, double seconds) {
  return guarded([&] {
    if (!engine_or_default(engine).wait_all_for(std::chrono::duration<double>(seconds)))
      throw Reported(PLAIT_TIMEOUT, "plait_wait_all_for: timed out with operations pending");
  });
}

plait_status plait_run_main_thread(plait_engine* engine, size_t* count) {
  std::size_t ran = 0;
  const plait_status status = guarded([&] { ran = engine_or_default(engine).run_main_thread(); });
  if (count != nullptr) *count = ran;
  return status;
}

plait_status plait_explain(const plait_var* var, char* text, size_t size) {
  return guarded([&] {
    const std::span buffer = required(text, size, "text");
    const std::string all = detail::engine_of(required(var, "var").var).explain(var->var);
    if (buffer.empty()) return;
    const std::size_t length = all.copy(buffer.data(), buffer.size() - 1);
    buffer[length] = '\0';
  });
}

plait_status plait_start_trace(plait_engine* engine) {
  return guarded([&] { engine_or_default(engine).start_trace(); });
}

plait_status plait_stop_trace(plait_engine* engine, const char* path) {
  return guarded([&] {
    required(path, "path");
    engine_or_default(engine).stop_trace().save(path);
  });
}
