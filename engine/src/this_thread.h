#pragma once

// What the calling thread is in the middle of.

#include <atomic>
#include <cstdint>
#include <utility>

#include "operation.h"

namespace plait::detail {

/// Never reused, unlike a `std::thread::id`: a lease may outlive its thread.
[[nodiscard]] inline std::uint64_t thread_number() noexcept {
  static constinit std::atomic<std::uint64_t> count = 0;
  static constinit thread_local std::uint64_t number = 0;
  if (number == 0) number = count.fetch_add(1, std::memory_order_relaxed) + 1;
  return number;
}

/// Marks user code that an engine has called: a body, a destructor or a release callback.
struct Frame {
  Frame(Core& engine, Operation* operation) noexcept
      : core(&engine), op(operation), outer(std::exchange(current, this)) {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { current = outer; }

  /// The innermost operation of `engine` that this thread is inside, or null.
  [[nodiscard]] static Operation* operation_of(const Core& engine) noexcept {
    for (const Frame* frame = current; frame != nullptr; frame = frame->outer) {
      if (frame->core == &engine && frame->op != nullptr) return frame->op;
    }
    return nullptr;
  }

  static inline constinit thread_local Frame* current = nullptr;
  /// Set when this thread adds work from inside an operation, and so should look for it at once.
  static inline constinit thread_local bool pushed = false;
  Core* core;
  Operation* op;
  bool may_wait = false;
  Frame* outer;
};

/// Threads of which only so many may run bodies at once.
class Team {
 public:
  /// While it lives, the calling thread does not count against its team's limit, if it has a team.
  class Absence {
   public:
    Absence() noexcept : team_(std::exchange(current, nullptr)) {
      if (team_ != nullptr) team_->lend();
    }
    Absence(const Absence&) = delete;
    Absence& operator=(const Absence&) = delete;
    ~Absence() {
      if (team_ != nullptr) team_->reclaim();
      current = team_;
    }

   private:
    Team* team_;
  };

  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  virtual ~Team() = default;

 protected:
  virtual void lend() noexcept = 0;
  virtual void reclaim() noexcept = 0;

  static inline constinit thread_local Team* current = nullptr;
};

}  // namespace plait::detail
