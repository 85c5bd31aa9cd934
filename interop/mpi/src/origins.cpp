#include "origins.h"

#include <new>

namespace plait::detail::mpi {

std::optional<Origins::Origin> Origins::of(VarUse value) const {
  const std::lock_guard lock(mutex_);
  const auto found = failed_.find(value.var);
  return found == failed_.end() ? std::nullopt : std::optional(found->second);
}

void Origins::heal(VarUse value) {
  if (!any_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  set(value, std::nullopt);
}

void Origins::receive(VarUse value, std::uint64_t push, const std::string& words) {
  const std::lock_guard lock(mutex_);
  set(value, Origin{push, std::make_shared<const std::string>(words)});
}

void Origins::record(const Ending& ending, std::span<const VarUse> uses) {
  if (ending.returned && !any_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  std::optional<Origin> earliest;
  for (const VarUse use : uses) {
    const auto found = failed_.find(use.var);
    if (!use.is_input || ending.always || found == failed_.end()) continue;
    if (!earliest || found->second.push < earliest->push) earliest = found->second;
  }
  if (!earliest && !ending.returned) earliest = Origin{ending.push};
  for (const VarUse use : uses) {
    if (use.is_output) set(use, earliest);
  }
}

void Origins::set(VarUse value, const std::optional<Origin>& origin) {
  const std::uint64_t var = value.var;
  if (origin) {
    failed_.insert_or_assign(var, *origin);
  } else {
    failed_.erase(var);
  }
  any_.store(!failed_.empty(), std::memory_order_relaxed);
}

void record(Origins& origins, const Ending& ending, std::span<const VarUse> uses) noexcept try {
  origins.record(ending, uses);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the engine's choice stands.
}

}  // namespace plait::detail::mpi
