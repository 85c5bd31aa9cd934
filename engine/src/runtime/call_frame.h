#pragma once

#include <atomic>
#include <utility>

#include "base/lock.h"
#include "deps/operation.h"

namespace plait::detail {

/// Marks user code that an engine has called: a body, a destructor or a release callback. A thread
/// that runs a piece of a body's own oneTBB loop counts as inside that body's frame.
class CallFrame {
 public:
  CallFrame(Runtime* runtime, Operation* op) noexcept : frame_{runtime, op, false, innermost} {
    PLAIT_ASSERT(AdaptiveLock::none_held());
    innermost = &frame_;
    if (frame_.outer != nullptr || op == nullptr) return;
    if (published == nullptr) [[unlikely]]
      list_thread();
    published->store(&frame_, std::memory_order_release);
  }
  CallFrame(const CallFrame&) = delete;
  CallFrame& operator=(const CallFrame&) = delete;
  ~CallFrame() {
    innermost = frame_.outer;
    if (innermost == nullptr && frame_.op != nullptr)
      published->store(nullptr, std::memory_order_relaxed);
  }

  /// Whether the calling thread is inside user code that an engine has called.
  [[nodiscard]] static bool active() noexcept { return innermost != nullptr || owner() != nullptr; }
  /// Whether the calling thread has a frame on its own stack.
  [[nodiscard]] static bool has_own() noexcept { return innermost != nullptr; }
  [[nodiscard]] static bool may_wait() noexcept {
    if (innermost != nullptr) return innermost->may_wait;
    const Frame* const body = owner();
    return body == nullptr || (body->op != nullptr && body->op->lane == Lane::blocking);
  }
  void allow_waits() noexcept { frame_.may_wait = true; }

  /// The innermost operation of `runtime` that the calling thread is inside, or null.
  [[nodiscard]] static Operation* operation_in(const Runtime* runtime) noexcept {
    if (Operation* const op = own_operation_in(runtime)) return op;
    return operation_of(owner(), runtime);
  }
  /// The operation of `runtime` that the calling thread is directly inside. It is null if the
  /// thread has since entered a callback or another engine.
  [[nodiscard]] static Operation* innermost_in(const Runtime* runtime) noexcept {
    return operation_of(innermost != nullptr ? innermost : owner(), runtime);
  }
  /// The operation whose origin a push inherits, or null.
  [[nodiscard]] static const Operation* parent_in(const Runtime* runtime) noexcept {
    if (const Operation* const op = own_operation_in(runtime)) return op;
    const Frame* const body = owner();
    return body == &unknown_body ? &earliest_operation() : operation_of(body, runtime);
  }
  /// Calls `visit` on every operation that the calling thread is inside, and its runtime.
  static void for_each_operation(const auto& visit) {
    for (const Frame* frame = innermost; frame != nullptr; frame = frame->outer) {
      if (frame->op != nullptr) visit(*frame->runtime, *frame->op);
    }
    if (const Frame* const body = owner(); body != nullptr && body->op != nullptr)
      visit(*body->runtime, *body->op);
  }

  /// In the child of a `fork`, forgets the threads that have gone.
  static void reset_after_fork() noexcept;

  struct Frame {
    Runtime* runtime;
    Operation* op;
    bool may_wait;
    const Frame* outer;
  };

 private:
  [[nodiscard]] static Operation* operation_of(const Frame* frame,
                                               const Runtime* runtime) noexcept {
    return frame != nullptr && frame->runtime == runtime ? frame->op : nullptr;
  }
  [[nodiscard]] static Operation* own_operation_in(const Runtime* runtime) noexcept {
    for (const Frame* frame = innermost; frame != nullptr; frame = frame->outer) {
      if (Operation* const op = operation_of(frame, runtime)) return op;
    }
    return nullptr;
  }
  /// The body on another thread whose oneTBB task this thread is running, or `unknown_body`, or
  /// null.
  [[nodiscard]] static const Frame* owner() noexcept {
    return may_be_worker ? find_owner() : nullptr;
  }
  [[nodiscard]] static const Frame* find_owner() noexcept;
  /// The parent of a push from an unknown body. Its origin is 0, so every `wait_all` covers the
  /// push.
  [[nodiscard]] static const Operation& earliest_operation() noexcept;
  static void list_thread() noexcept;

  static constexpr Frame unknown_body{};
  static inline constinit thread_local const Frame* innermost = nullptr;
  /// Where other threads find this one's outermost body.
  static inline constinit thread_local std::atomic<const Frame*>* published = nullptr;
  /// False once it is known to be none of oneTBB's workers, which spares each push a look.
  static inline constinit thread_local bool may_be_worker = true;
  Frame frame_;
};

}  // namespace plait::detail
