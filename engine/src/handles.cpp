// What users hold: variables, contexts, completions and leases.

#include <atomic>
#include <new>
#include <string>
#include <vector>

#include "core.h"
#include "plait/engine/detail/extension.h"

namespace plait {
namespace detail {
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
  if (depth++ == 0) later = &left;
  for (act(item); !left.empty(); act(item)) {
    item = std::move(left.back());
    left.pop_back();
  }
  if (--depth == 0) later = nullptr;
}

std::string release_name(const Variable& var) noexcept {
  try {
    return "release of " + var.name;
  } catch (const std::bad_alloc&) {
    return "release";  // Too short to be allocated.
  }
}

void destroy(Variable*& var) noexcept {
  Core* const core = var->core;
  const Frame frame(*core, nullptr);
  try {
    if (var->resource) var->resource->release();
  } catch (...) {
    (void)core->failures.add(core->barrier(), release_name(*var), {}, std::current_exception());
  }
  core->failures.set(*var, nullptr);
  delete var;
  core->keeper.remove();
}

struct Fired {
  std::shared_ptr<Core> core;
  Operation* op;
};

void conclude(Fired& fired) noexcept {
  const Frame frame(*fired.core, fired.op);
  fired.core->hand_over(fired.core->conclude_async(*fired.op));
}

/// Spends a completion or a lease.
void fire(std::shared_ptr<Core> core, Operation& op) noexcept {
  const Phase phase = op.phase.exchange(Phase::fired);
  if (phase == Phase::abandoned) clear_away(*core, op);
  if (phase == Phase::open) unwind<Fired, conclude>({std::move(core), &op});
}

}  // namespace

void disown(Variable& var) noexcept {
  if (var.owners.fetch_sub(1, std::memory_order_acq_rel) == 1) unwind<Variable*, destroy>(&var);
}

void clear_away(Core& core, Operation& op) noexcept {
  const Frame frame(core, nullptr);
  destroy_belongings(op);
  for (const Use use : op.uses) disown(use.var());
}

Completion completion_of(Context& context) noexcept {
  return Internals::token<Completion>(Internals::core(context).shared_from_this(),
                                      Internals::operation(context));
}

Resource* resource_of(const Var& var) noexcept { return Internals::variable(var)->resource.get(); }

Engine& engine_of(const Var& var) noexcept { return Internals::variable(var)->core->view; }

std::optional<Mode> declared(const Context& context, const Resource* resource) noexcept {
  for (const Use use : Internals::operation(context).uses) {
    if (use.var().resource.get() == resource) return use.mode();
  }
  return std::nullopt;
}

void keep_until_end(Context& context, std::unique_ptr<Resource> resource) {
  Operation& op = Internals::operation(context);
  auto* const kept = new Kept{std::move(resource), nullptr};
  kept->next = op.kept.exchange(kept);
  op.notes.fetch_or(Operation::keeps, std::memory_order_relaxed);
}

}  // namespace detail

Var::Var(const Var& other) noexcept : state_(other.state_) {
  if (state_ != nullptr) state_->handles.fetch_add(1, std::memory_order_relaxed);
}

void Var::drop() noexcept {
  // The last one acquires what was done through the others.
  if (state_->handles.fetch_sub(1, std::memory_order_acq_rel) == 1) state_->core->retire(*state_);
}

std::string_view Var::name() const noexcept {
  return state_ == nullptr ? std::string_view() : state_->name;
}

std::uint64_t Var::version() const noexcept {
  return state_ == nullptr ? 0 : state_->version.load(std::memory_order_relaxed);
}

std::string_view Context::name() const noexcept { return op_->name(); }

Device Context::device() const noexcept { return detail::device_of(op_->device); }

void* Context::stream() const {
  if (device().is_cpu()) throw Error("stream: a CPU device has none; push to Device::cuda(n)");
  return core_->streams.of(*op_).handle();
}

const std::stop_token& Context::stop_token() const noexcept { return op_->stop; }

std::exception_ptr Context::failure() const {
  if ((op_->traits & detail::Operation::always) == 0) return nullptr;
  const detail::FailurePtr failure = detail::Failures::of_inputs(*op_);
  return failure ? std::make_exception_ptr(failure->error()) : nullptr;
}

void Context::parallel_for(std::int64_t count, std::int64_t grain,
                           detail::FunctionRef<void(std::int64_t, std::int64_t)> body) const {
  core_->loops.run(*core_, *op_, count, grain, body);
}

Completion::~Completion() {
  if (core_) fail(detail::make_error("its completion was dropped without firing"));
}

void Completion::operator()() noexcept {
  if (core_) detail::fire(std::move(core_), *op_);
}

void Completion::fail(std::exception_ptr cause) noexcept {
  if (!core_) return;
  op_->cause =
      cause ? std::move(cause) : detail::make_error("its completion failed, giving no cause");
  (*this)();
}

struct SharedCompletion::State {
  Completion completion;
  detail::Atomic<bool> taken = false;
};

SharedCompletion Completion::share() && {
  auto state = std::make_shared<SharedCompletion::State>();
  state->completion = std::move(*this);
  return SharedCompletion(std::move(state));
}

Completion SharedCompletion::take() const noexcept {
  return state_ && !state_->taken.exchange(true) ? std::move(state_->completion) : Completion();
}

void Lease::release() noexcept {
  if (core_) detail::fire(std::move(core_), *op_);
}

}  // namespace plait
