#include "plait/engine/detail/polling.h"

#include "base/gil.h"
#include "base/poller.h"
#include "runtime/runtime.h"

namespace plait::detail {

void push_direct(Engine& engine, AccessList accesses, Body body, const PushOptions& options,
                 std::source_location site) {
  Internals::runtime(engine).push(
      {.accesses = accesses, .body = body, .options = options, .site = site, .direct = true});
}

void set_poller(const Poller* poller) noexcept {
  process_poller.store(poller, std::memory_order_release);
}

bool is_saturated(Engine& engine) noexcept {
  return Internals::runtime(engine).dispatcher().compute().saturated();
}

void without_interpreter(FunctionRef<void()> work) {
  const ScopedGilRelease gil;
  work();
}

}  // namespace plait::detail
