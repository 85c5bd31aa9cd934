#pragma once

#include <memory>
#include <utility>

#include "plait/engine/context.h"

namespace plait {

/// The caller's own turn at some variables, from `Engine::acquire`. Conflicting later work waits
/// until it is released or dropped. It belongs to the thread that acquired it: an untimed wait by
/// that thread for work that the lease blocks throws.
class [[nodiscard]] Lease {
 public:
  Lease() noexcept = default;
  Lease(Lease&&) noexcept = default;
  Lease& operator=(Lease other) noexcept {
    runtime_.swap(other.runtime_);
    std::swap(op_, other.op_);
    return *this;
  }
  ~Lease() { release(); }

  /// Ends the turn early. Later calls do nothing.
  void release() noexcept;

 private:
  friend struct detail::Internals;

  std::shared_ptr<detail::Runtime> runtime_;
  detail::Operation* op_ = nullptr;
};

}  // namespace plait
