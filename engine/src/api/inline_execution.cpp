#include "plait/engine/detail/inline_execution.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "plait/engine/detail/extension.h"
#include "runtime/call_frame.h"
#include "runtime/wait.h"

namespace plait::detail {
namespace {

constexpr auto variable_of = [](Use use) { return &use.var(); };

/// Has `op` keep these, for `mode_in` to search.
std::span<const Use> keep_sorted(Operation& op, std::vector<Use> unsorted) {
  struct Sorted final : Resource {
    std::vector<Use> uses;
  };
  auto sorted = std::make_unique<Sorted>();
  std::vector<Use>& uses = sorted->uses;
  uses = std::move(unsorted);
  std::ranges::sort(uses, {}, variable_of);
  op.keep(std::move(sorted));
  op.sorted_uses.store(&uses);
  return uses;
}

std::span<const Use> sorted_uses(Operation& op) {
  if (const std::vector<Use>* uses = op.sorted_uses.load()) return *uses;
  return keep_sorted(op, {op.uses.begin(), op.uses.end()});
}

std::optional<Mode> mode_in(Operation& op, const Variable* var) {
  std::span<const Use> uses = op.uses;
  if (uses.size() > 32 || op.sorted_uses.load() != nullptr)
    uses = std::ranges::equal_range(sorted_uses(op), var, {}, variable_of);
  const auto found = std::ranges::find(uses, var, variable_of);
  return found == uses.end() ? std::nullopt : std::optional(found->mode());
}

/// The least that `op` may do with all that an access names.
std::optional<Mode> mode_in(Operation& op, const Access& access) {
  Variable& var = *Internals::variable(access);
  const std::optional<Mode> of_whole = mode_in(op, &whole_of(var));
  if (parts_of(var) == nullptr || (of_whole && of_whole != Mode::read)) return of_whole;
  std::optional<Mode> least = Mode::overwrite;
  const auto include = [&](const Variable& part, Mode) {
    std::optional<Mode> mode = mode_in(op, &part);
    if (!mode) mode = of_whole;
    if (least) least = !mode || mode == Mode::read || least == Mode::overwrite ? mode : least;
  };
  if (&whole_of(var) != &var) {
    for_each_named(access, parts_of(var), include);
    return least;
  }
  // The operation may have named every part.
  const auto is_part = [&](Use use) { return &use.var() != &var && &whole_of(use.var()) == &var; };
  const Use* const any = std::ranges::find_if(op.uses, is_part);
  if (any == op.uses.end()) return of_whole;
  for (const Variable& part : parts_of(any->var())->variables) include(part, Mode::read);
  return least;
}

/// Whether `op` names any of the whole that an access is to.
bool touches(const Operation& op, const Access& access) noexcept {
  Variable& whole = whole_of(access);
  return parts_of(whole) != nullptr &&
         std::ranges::any_of(op.uses, [&](Use use) { return &whole_of(use.var()) == &whole; });
}

bool made_by(const Operation& op, const Access& access) noexcept {
  return Internals::variable(access)->maker == op.seq;
}

bool modifies(const Access& access) noexcept { return access.mode() != Mode::read; }

bool is_constant_for(const Operation& op, const Access& access) noexcept {
  const std::uint64_t from = Internals::variable(access)->constant_from.load();
  return from != 0 && from <= op.seq && !modifies(access);
}

/// The body for which this thread is in `run_callback`.
constinit thread_local const Operation* calling_back = nullptr;

/// Returns what `work` throws. It has a record of its own, so that its scratch ends with it.
std::exception_ptr call(Runtime& runtime, const Operation& body, FunctionRef<void(Context&)> work,
                        bool lengthy) noexcept {
  Operation record;
  record.seq = body.seq;
  record.origin = body.origin;
  record.kind = body.kind;
  record.graph = body.graph;
  record.cpu = body.cpu;
  record.type = no_body().type;
  std::exception_ptr thrown;
  try {
    std::optional<ScopedGilRelease> gil;
    if (lengthy) gil.emplace();
    Context context = Internals::context(runtime, record);
    work(context);
  } catch (...) {
    thrown = std::current_exception();
  }
  destroy_attachments(record);
  return thrown;
}

void count_writes(Runtime& runtime, AccessList accesses) noexcept {
  const OrderLock lock(runtime.tracker().lock());
  for (const Access& access : accesses) {
    if (modifies(access)) add_unshared(whole_of(access).version);
  }
}

FailurePtr failure_among(FailureLog& failures, Operation& body, AccessList accesses) {
  for (const Access& access : accesses) {
    const FailurePtr failure = access.mode() == Mode::overwrite ? nullptr : failures.of(access);
    if (!failure) continue;
    // A body that overwrites a failed variable is about to heal it. No other would be running.
    const std::optional<Mode> mode = mode_in(body, access);
    if (body.has(Operation::always) ? mode != Mode::overwrite : !mode) return failure;
  }
  return nullptr;
}

}  // namespace

std::optional<Mode> declared(const Context& context, const Access& access) {
  return mode_in(Internals::operation(context), access);
}

bool is_fresh(const Var& var) noexcept {
  Variable& state = *Internals::variable(var);
  const Operation* const body = CallFrame::innermost_in(state.runtime);
  if (body == nullptr || state.maker != body->seq || !state.ownership.try_enter(false))
    return false;
  state.ownership.leave(false);
  return true;
}

bool may_wait() noexcept { return CallFrame::may_wait(); }

void borrow(const Engine& engine, AccessList accesses) {
  Operation& body = *CallFrame::innermost_in(&Internals::runtime(engine));
  std::vector<Use> uses(body.uses.begin(), body.uses.end());
  for (const Access& access : accesses) {
    for_each_named(access, parts_of(*Internals::variable(access)), [&](Variable& var, Mode mode) {
      if (!mode_in(body, &var)) uses.emplace_back(&var, mode);
    });
  }
  keep_sorted(body, std::move(uses));
}

void mark_constant(const Var& var) noexcept {
  Variable& state = *Internals::variable(var);
  if (state.constant_from.load() != 0 || !CallFrame::may_wait()) return;
  std::uint64_t never = 0;
  state.constant_from.compare_exchange_strong(never, state.runtime->tracker().next_seq());
}

void run_callback(const Engine& engine, FunctionRef<void()> callback) {
  struct Restore {
    ~Restore() { calling_back = outer; }
    const Operation* outer;
  };
  const Operation* const body = CallFrame::innermost_in(&Internals::runtime(engine));
  const Restore restore{std::exchange(calling_back, body)};
  callback();
}

InlineExecution::InlineExecution(const Engine& engine, AccessList accesses)
    : runtime_(Internals::runtime(engine)),
      accesses_(accesses),
      body_(CallFrame::innermost_in(&runtime_)) {
  if (body_ == nullptr) return;
  std::size_t entered = 0;
  bool names_declared = false;
  for (std::size_t i = 0; i != accesses.size(); ++i) {
    const Access& access = accesses[i];
    bool own = false;
    if (made_by(*body_, access)) {
      own = entered == i && Internals::variable(access)->ownership.try_enter(modifies(access));
    } else if (is_constant_for(*body_, access)) {
      own = true;
    } else {
      const std::optional<Mode> mode = mode_in(*body_, access);
      own = mode && (*mode != Mode::read || !modifies(access));
      names_declared = names_declared || mode || touches(*body_, access);
      if (!own && !undeclared_) undeclared_ = i;
    }
    if (own && entered == i) ++entered;
  }
  forbids_push_ =
      body_ != calling_back && (names_declared || (undeclared_ && body_->lane != Lane::blocking));
  if (entered != accesses.size() || !device_of(body_->device).is_cpu()) leave(entered);
}

void InlineExecution::leave(std::size_t count) noexcept {
  for (const Access& access : accesses_.first(count)) {
    if (made_by(*body_, access)) Internals::variable(access)->ownership.leave(modifies(access));
  }
  body_ = nullptr;
}

std::exception_ptr InlineExecution::failure(bool taken) const {
  const FailurePtr found = failure_among(runtime_.failures(), *body_, accesses_);
  if (!found) return nullptr;
  if (taken) found->report(runtime_.tracker().next_seq());
  return std::make_exception_ptr(found->error());
}

void InlineExecution::run(FunctionRef<void(Context&)> work, const InlineOptions& options) const {
  FailureLog& failures = runtime_.failures();
  Operation& body = *body_;
  const AccessList accesses = accesses_;
  FailurePtr failure = failure_among(failures, body, accesses);
  if (const auto thrown = failure ? nullptr : call(runtime_, body, work, options.lengthy))
    failure = failures.add(body.seq, options.name, program_site(options.site), thrown);
  count_writes(runtime_, accesses);
  if (!failures.any() && !failure) return;

  bool held = std::ranges::any_of(accesses, modifies);
  for (const Access& access : accesses) {
    if (!modifies(access)) continue;
    if (!made_by(body, access)) {
      held = false;
    } else if (failure || access.mode() == Mode::overwrite) {
      failures.set(*Internals::variable(access), failure);
    }
  }
  if (!held) report(runtime_, failure);
}

}  // namespace plait::detail
