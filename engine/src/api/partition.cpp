#include "plait/engine/detail/partition.h"

#include <span>
#include <utility>

#include "runtime/call_frame.h"
#include "runtime/runtime.h"

namespace plait::detail {

Access Partition::access(std::size_t first, std::uint64_t extent, Mode mode) const noexcept {
  return Internals::access(parts_->variables[first], mode, extent);
}

const Partition* hold_partition(const Var& var, std::unique_ptr<Partition> partition) {
  Variable& whole = *Internals::variable(var);
  const Parts* const parts = whole.runtime->divide(whole, std::move(partition));
  return parts == nullptr ? nullptr : parts->partition.get();
}

void release_partition(const Partition& partition) noexcept {
  Parts& parts = Internals::parts(partition);
  Runtime& runtime = *parts.whole.runtime;
  OrderLock lock(runtime.tracker().lock());
  // What was deferred must still be ordered part by part.
  if (parts.whole.deferred != 0) runtime.deferrals().close_all_or_warn(lock);
  parts.holders.fetch_sub(1);
}

const Partition* partition_of(const Access& access, const Context* context) noexcept {
  Variable* const var = Internals::variable(access);
  if (var == nullptr || parts_of(*var) == nullptr) return nullptr;
  Variable& whole = whole_of(*var);
  const Operation* const body =
      context != nullptr ? &Internals::operation(*context) : CallFrame::innermost_in(var->runtime);
  for (const Use use :
       body != nullptr ? std::span<const Use>(body->uses) : std::span<const Use>()) {
    if (&use.var() != &whole && &whole_of(use.var()) == &whole)
      return parts_of(use.var())->partition.get();
  }
  return parts_of(whole)->partition.get();
}

}  // namespace plait::detail
