#pragma once

// How queued work runs: a thread for each stream, which starts some of it late.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "contexts.h"

namespace stand_in {

struct Task;
/// A place in a stream. Null stands for no work at all.
using Mark = std::shared_ptr<Task>;

struct Task {
  std::function<void()> work = nullptr;
  std::vector<std::shared_ptr<void>> memory = {};  ///< Held until the task is done.
  std::vector<Mark> after = {};
  bool is_host_function = false;
  CUresult fault = CUDA_SUCCESS;
  std::chrono::microseconds delay = {};
  bool done = false;
};

class Stream {
 public:
  enum class Kind { legacy, blocking, non_blocking };

  /// It lasts until it is closed and its work is done.
  static Stream& open(Context& context, Kind kind);
  static Stream& legacy(Context& context);
  /// Returns once all the work that is now queued in the context is done.
  static void synchronize_all(Context& context);

  Stream(Context& context, Kind kind) : context_(context), kind_(kind) {}
  void close();

  Mark add(Task task);
  /// What a task that is added now would wait for.
  [[nodiscard]] std::vector<Mark> predecessors() const;
  [[nodiscard]] Context& context() const { return context_; }

 private:
  [[nodiscard]] bool can_start() const;
  void serve();
  void run(Task& task);
  void stop_device(CUresult fault);

  Context& context_;
  const Kind kind_;
  std::deque<Mark> queue_;
  Mark last_;
  bool on_device_ = false;  ///< Its thread is in a kernel or a copy.
  bool stopped_ = false;
  bool closed_ = false;
  std::condition_variable wake_;
};

/// Each refuses the call if the context has had a fault, and the first if `mark` is not reached.
void query(Context& context, const Mark& mark);
void synchronize(Context& context, const Mark& mark);

}  // namespace stand_in
