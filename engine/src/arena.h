#pragma once

#include <cstdint>

namespace plait::detail {

/// A oneTBB arena. Every call to oneTBB is in this class's file, which is built without
/// ThreadSanitizer: stock oneTBB gives it false reports. No data passes through a task, only a
/// number, so there is no hand-off that the sanitizer would need to see.
class Arena {
 public:
  using Task = void (*)(std::uint64_t);

  explicit Arena(int workers);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  /// Does not wait: tasks may run later, even while the process exits.
  ~Arena();

  /// `task` must not throw.
  void enqueue(Task task, std::uint64_t argument);

  struct Limit {
    int threads;       ///< That oneTBB may use in the whole process. It has one worker fewer.
    bool set_by_host;  ///< Through `global_control`.
  };
  [[nodiscard]] static Limit limit() noexcept;

 private:
  struct State;
  State* state_;  // Not a smart pointer, whose inline code would be shared with sanitized files.
};

}  // namespace plait::detail
