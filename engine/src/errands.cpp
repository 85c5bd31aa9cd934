#include "errands.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <memory>
#include <thread>

#include "interpreter.h"
#include "plait/engine/extension.h"

namespace plait::detail {
namespace {

constinit std::atomic<int> open_errands = 0;
constinit thread_local int own_errands = 0;
constinit std::atomic<bool> exit_will_wait = true;

}  // namespace

void destroy_in_background(std::unique_ptr<Resource> resource) noexcept {
  ++open_errands;
  // Exit has waited once, and is now destroying statics. It calls this before it takes the next.
  if (!exit_will_wait.exchange(true)) (void)std::atexit(await_errands);
  const auto destroy = [doomed = resource.release()] {
    ++own_errands;
    delete doomed;
    --own_errands;
    --open_errands;
  };
  try {
    std::thread(destroy).detach();
  } catch (const std::exception&) {
    destroy();
  }
}

void await_errands() noexcept {
  exit_will_wait = false;
  const Pause pause;
  while (open_errands > own_errands) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void forget_errands() noexcept { open_errands = own_errands; }

bool is_on_errand() noexcept { return own_errands != 0; }

}  // namespace plait::detail
