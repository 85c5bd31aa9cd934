#include "call.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>

#include "capture.h"
#include "controls.h"

namespace stand_in {
namespace {

struct Tally {
  std::uint64_t calls = 0;
  int successes_left = 0;
  CUresult failure = CUDA_SUCCESS;
};
using Tallies = std::map<std::string, Tally>;

constinit bool initialised = false;
constinit std::atomic<bool> forked = false;
constinit thread_local bool is_stream_thread = false;
constinit thread_local std::string_view calling = "a control";

/// oneTBB does not name its workers, but their stacks begin in its library.
bool began_in_tbb() {
  std::array<void*, 256> frames = {};
  const int depth = backtrace(frames.data(), frames.size());
  return std::any_of(&frames[std::max(0, depth - 4)], frames.data() + depth, [](void* frame) {
    Dl_info place;
    return dladdr(frame, &place) != 0 &&
           std::string_view(place.dli_fname).find("libtbb") != std::string_view::npos;
  });
}

bool is_worker() {
  std::array<char, 16> name = {};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return std::string_view(name.data()).starts_with("plait-worker") || began_in_tbb();
}

}  // namespace

CUresult call(std::string_view function, const std::function<void()>& body) {
  // The child has no stream threads, and its lock may be held for good.
  if (forked.load(std::memory_order_relaxed)) return CUDA_ERROR_NOT_INITIALIZED;
  const Lock lock;
  calling = function.substr(0, function.find("_v2"));
  forbid(is_stream_thread, "a host function called the driver");
  try {
    Tally& tally = the<Tallies>()[std::string(calling)];
    ++tally.calls;
    require(initialised || calling == "cuInit", CUDA_ERROR_NOT_INITIALIZED);
    if (tally.successes_left == 0 && tally.failure != CUDA_SUCCESS) {
      return std::exchange(tally.failure, CUDA_SUCCESS);
    }
    guard_capture(calling);
    body();
    if (tally.successes_left > 0) --tally.successes_left;
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.result;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

void forbid(bool happened, const char* what) {
  if (!happened) return;
  (void)std::fprintf(stderr, "stand-in driver: %.*s: %s\n", static_cast<int>(calling.size()),
                     calling.data(), what);
  std::abort();
}

void may_block() {
  thread_local const bool worker = is_worker();
  forbid(worker, "a worker made a call that can block on a stream");
}

void mark_initialised() {
  if (std::exchange(initialised, true)) return;
  pthread_atfork(nullptr, nullptr, [] { forked.store(true, std::memory_order_relaxed); });
}

void mark_stream_thread() { is_stream_thread = true; }

extern "C" void stand_in_fail(const char* function, int skip, int result) {
  const Lock lock;
  Tally& tally = the<Tallies>()[function];
  tally.successes_left = skip;
  tally.failure = static_cast<CUresult>(result);
}

extern "C" std::uint64_t stand_in_calls(const char* function) {
  const Lock lock;
  return the<Tallies>()[function].calls;
}

}  // namespace stand_in
