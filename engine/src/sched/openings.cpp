#include "sched/openings.h"

namespace plait::detail {

void Openings::list(Opening& opening) noexcept {
  const Guard guard(lock_);
  if (opening.listed_.exchange(true)) return;
  opening.next_.store(first_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  first_.store(&opening);
}

void Openings::close(Opening& opening) noexcept {
  Guard guard(lock_);
  if (opening.listed_.exchange(false)) {
    Atomic<Opening*>* link = &first_;
    while (link->load() != &opening) link = &link->load()->next_;
    link->store(opening.next_.load());
  }
  guard.unlock();
  for (Backoff backoff; opening.guests_.load(std::memory_order_acquire) != 0;) backoff();
}

Opening* Openings::find(OwnerTest wanted) noexcept {
  for (Atomic<Opening*>* link = &first_; Opening* const opening = link->load();) {
    if (!opening->has_work()) {
      opening->listed_.store(false);
      // Whoever adds work now either sees that, or has its work seen here.
      if (!opening->has_work()) {
        link->store(opening->next_.load());
        continue;
      }
      opening->listed_.store(true);
    }
    if (wanted(opening->owner_)) return opening;
    link = &opening->next_;
  }
  return nullptr;
}

bool Openings::any(OwnerTest wanted) noexcept {
  if (first_.load() == nullptr) return false;
  const Guard guard(lock_);
  return find(wanted) != nullptr;
}

bool Openings::join(OwnerTest wanted, OwnerTest admit, FunctionRef<bool()> leave) noexcept {
  if (first_.load() == nullptr) return false;
  Guard guard(lock_);
  Opening* const opening = find(wanted);
  if (opening == nullptr) return false;
  opening->guests_.fetch_add(1, std::memory_order_relaxed);
  guard.unlock();
  const bool admitted = admit(opening->owner_);
  while (admitted && !leave() && opening->advance()) {
  }
  opening->guests_.fetch_sub(1, std::memory_order_release);
  return admitted;
}

}  // namespace plait::detail
