#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plait/engine/device.h"

namespace plait {

/// Which threads run a body or, on a CUDA device, which of its two streams the body is given.
enum class Lane : std::uint8_t {
  compute,   ///< The workers, and threads that push or wait. It must not block or wait.
  copy,      ///< Two threads of its own, so that transfers do not queue behind compute work.
  blocking,  ///< A plain thread for each running body: the place for sleeps, I/O and waits.
  /// The thread that made the engine, or for the default engine the process's first, whenever it
  /// waits, is held back or calls `Engine::run_main_thread`. It must not wait.
  main_thread,
};

/// The text of a name. It keeps a temporary string and borrows any other, so that a literal costs
/// no allocation; `push` takes its own copy.
class Name {
 public:
  Name() noexcept = default;
  Name(const char* text) noexcept : borrowed_(text == nullptr ? "" : text) {}
  Name(std::string_view text) noexcept : borrowed_(text) {}
  Name(const std::string& text) noexcept : borrowed_(text) {}
  Name(std::string&& text) noexcept : kept_(std::move(text)) {}

  [[nodiscard]] std::string_view view() const noexcept { return kept_ ? *kept_ : borrowed_; }

 private:
  std::string_view borrowed_;
  std::optional<std::string> kept_;
};

struct PushOptions {
  /// Shown in errors, explanations and traces.
  Name name = {};
  Device device = {};
  /// Among ready operations, higher starts first. Equals keep push order if the priority is not 0.
  int priority = 0;
  Lane lane = Lane::compute;
  /// If a stop has been requested when its turn comes, the operation fails with `Cancelled`.
  std::stop_token stop = {};
  /// Run even when an input has failed; `Context::failure` shows the failure.
  bool always = false;
};

enum class Schedule : std::uint8_t {
  parallel,
  /// One body at a time, oldest ready first, inside `push` unless it is blocked or nested.
  serial,
  /// One compute body at a time, in a seeded random order that the access lists allow.
  shuffle,
  /// One body at a time, and ThreadSanitizer reports any two that share data without declaring it.
  /// The program must be built with `-fsanitize=thread`.
  check,
};

/// The cores that a CPU device's compute bodies run on. The default is any.
struct Binding {
  std::vector<int> cores = {};
  /// Adds the cores of this NUMA node.
  std::optional<int> numa_node = {};
};

struct EngineOptions {
  /// Compute bodies that run at once on each CPU device, at most 1,024. 0 means `PLAIT_THREADS`, or
  /// else the cores that the affinity mask and the CPU quota allow. Unless it is 1, one more may
  /// run on a thread that waits or pushes.
  int threads = 0;
  /// With this many operations pending, a push sleeps until work drains. 0 means 65,536.
  std::size_t max_pending = 0;
  /// Unset means `PLAIT_SCHEDULE`, or else parallel.
  std::optional<Schedule> schedule = {};
  /// Whether a thread that is far ahead, by a thousand operations at least, runs compute
  /// bodies in `push`.
  bool pusher_helps = true;
  /// The seed of `Schedule::shuffle`.
  std::uint64_t seed = 0;
  /// `bindings[n]` binds `Device::cpu(n)`.
  std::vector<Binding> bindings = {};
  /// Bodies that run at once on the blocking lane, not counting those inside a wait.
  int blocking_threads = 256;
  /// Called, on any thread, when `Lane::main_thread` has come to have work that is ready. It should
  /// wake an event loop, which then calls `Engine::run_main_thread`. It must not wait.
  std::function<void()> on_main_thread_ready = {};
};

}  // namespace plait
