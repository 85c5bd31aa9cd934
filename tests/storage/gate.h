#pragma once

#include <future>
#include <utility>

#include "plait/engine.h"

namespace plait::testing {

/// An open operation that writes a variable, so that later work on it stays queued until `open`.
class Gate {
 public:
  Gate(Engine& engine, const Var& var) {
    std::promise<Completion> promise;
    completion_ = promise.get_future();
    engine.push_async({writes(var)}, [promise = std::move(promise)](Completion done) mutable {
      promise.set_value(std::move(done));
    });
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  void open() {
    if (completion_.valid()) completion_.get()();
  }

 private:
  std::future<Completion> completion_;
};

}  // namespace plait::testing
