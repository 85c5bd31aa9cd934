// The end of a variable, a completion or a lease, each of which may lead to the end of others.

#include <new>
#include <string>
#include <vector>

#include "runtime/call_frame.h"
#include "runtime/runtime.h"

namespace plait::detail {
namespace {

/// Calls `act(item)`, which may come back here through a user's destructors. Past some depth the
/// item is left for the outermost call, so that a chain of any length unwinds in a loop.
template <class Item, void (*act)(Item&) noexcept>
void unwind(Item item) noexcept {
  static constinit thread_local int depth = 0;
  static constinit thread_local std::vector<Item>* later = nullptr;
  if (depth >= 16) {
    try {
      later->push_back(item);
      return;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): then recursion must do.
    }
  }
  std::vector<Item> left;
  if (depth == 0) later = &left;
  ++depth;
  act(item);
  while (!left.empty()) {
    item = std::move(left.back());
    left.pop_back();
    act(item);
  }
  --depth;
  if (depth == 0) later = nullptr;
}

std::string release_name(const Variable& var) noexcept {
  try {
    return "release of " + var.name;
  } catch (const std::bad_alloc&) {
    return "release";  // Too short to be allocated.
  }
}

void destroy(Variable*& var) noexcept {
  Runtime& runtime = *var->runtime;
  const CallFrame frame(&runtime, nullptr);
  tsan::acquire(&var->owners);
  if (tsan::must_tell()) tsan::acquire_turn(*var, Mode::write);
  try {
    if (var->resource) var->resource->release();
  } catch (...) {
    (void)runtime.failures().add(runtime.tracker().next_seq(), release_name(*var), {},
                                 std::current_exception());
  }
  if (var->failure) runtime.failures().set(*var, nullptr);
  while (var->divisions != nullptr) delete std::exchange(var->divisions, var->divisions->next);
  delete var;
  tsan::release(&runtime);
  runtime.references().release();
}

struct Fired {
  std::shared_ptr<Runtime> runtime;
  Operation* op;
};

void complete(Fired& fired) noexcept {
  const CallFrame frame(fired.runtime.get(), fired.op);
  (void)fired.runtime->dispatcher().complete_async(*fired.op, Dispatcher::outside());
}

}  // namespace

void release_owner(Variable& var) noexcept {
  tsan::release(&var.owners);
  if (var.owners.fetch_sub(1, std::memory_order_acq_rel) == 1) unwind<Variable*, destroy>(&var);
}

void release_owners(Variable* list) noexcept {
  while (list != nullptr) release_owner(*std::exchange(list, list->next));
}

void fire(std::shared_ptr<Runtime> runtime, Operation& op) noexcept {
  tsan::release(op.clock());
  const Phase phase = op.phase.exchange(Phase::fired);
  if (phase == Phase::abandoned) free_abandoned(*runtime, op);
  if (phase != Phase::open) return;
  if (!op.has(Operation::suspends)) return unwind<Fired, complete>({std::move(runtime), &op});
  op.phase.store(Phase::queued, std::memory_order_relaxed);
  (void)runtime->dispatcher().distribute(JobList(op));
}

void free_abandoned(Runtime& runtime, Operation& op) noexcept {
  const CallFrame frame(&runtime, nullptr);
  if (tsan::must_tell()) tsan::acquire_turn(op);
  destroy_attachments(op);
  for (const Use use : op.uses) release_owner(whole_of(use.var()));
}

}  // namespace plait::detail
