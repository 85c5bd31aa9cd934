#include "plait/engine/detail/in_place.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <vector>

#include "base/text.h"
#include "runtime/scope.h"
#include "runtime/wait.h"

namespace plait::detail {
namespace {

constexpr auto variable_of = [](Use use) { return &use.var(); };

std::span<const Use> sorted_uses(Operation& op) {
  if (const std::vector<Use>* uses = op.sorted_uses.load()) return *uses;
  struct Sorted final : Resource {
    std::vector<Use> uses;
  };
  auto sorted = std::make_unique<Sorted>();
  std::vector<Use>& uses = sorted->uses;
  uses.assign(op.uses.begin(), op.uses.end());
  std::ranges::sort(uses, {}, variable_of);
  op.keep(std::move(sorted));
  op.sorted_uses.store(&uses);
  return uses;
}

std::optional<Mode> mode_in(Operation& op, const Variable* var) {
  std::span<const Use> uses = op.uses;
  if (uses.size() > 32) uses = std::ranges::equal_range(sorted_uses(op), var, {}, variable_of);
  const auto found = std::ranges::find(uses, var, variable_of);
  return found == uses.end() ? std::nullopt : std::optional(found->mode());
}

bool made_by(const Operation& op, const Access& access) noexcept {
  return Internals::variable(access)->maker == op.seq;
}

bool modifies(const Access& access) noexcept { return access.mode() != Mode::read; }

/// Returns what `work` throws. It has a record of its own, so that its scratch ends with it.
std::exception_ptr call(Runtime& runtime, const Operation& body, FunctionRef<void(Context&)> work,
                        bool lengthy) noexcept {
  Operation part;
  part.seq = body.seq;
  part.origin = body.origin;
  part.kind = body.kind;
  part.graph = body.graph;
  part.queue = body.queue;
  part.type = no_body().type;
  std::exception_ptr thrown;
  try {
    std::optional<ScopedGilRelease> gil;
    if (lengthy) gil.emplace();
    Context context = Internals::context(runtime, part);
    work(context);
  } catch (...) {
    thrown = std::current_exception();
  }
  destroy_belongings(part);
  return thrown;
}

void count_writes(Runtime& runtime, const Operation& body, AccessList accesses) noexcept {
  const OrderLock lock(runtime.tracker().lock());
  bool derived = false;
  for (const Access& access : accesses)
    derived = derived || !made_by(body, access) || Internals::variable(access)->derived;
  for (const Access& access : accesses) {
    if (!modifies(access)) continue;
    Variable& var = *Internals::variable(access);
    var.version.fetch_add(1, std::memory_order_relaxed);
    var.derived = derived;
  }
}

}  // namespace

std::optional<Mode> declared(const Context& context, const Var& var) {
  return mode_in(Internals::operation(context), Internals::variable(var));
}

Standing standing_of(const Engine& engine, AccessList accesses) {
  Runtime& runtime = Internals::runtime(engine);
  Operation* const body = ExecutionScope::innermost_in(&runtime);
  Standing standing;
  if (body == nullptr) return standing;
  for (std::size_t i = 0; i != accesses.size(); ++i) {
    const Variable& var = *Internals::variable(accesses[i]);
    bool own = false;
    if (made_by(*body, accesses[i])) {
      const OrderLock lock(runtime.tracker().lock());
      const Mode mode = modifies(accesses[i]) ? Mode::write : Mode::read;
      own = var.history.predecessors(mode).front().op == nullptr;
      standing.entangled = standing.entangled || var.derived;
    } else if (const std::optional<Mode> mode = mode_in(*body, &var)) {
      own = *mode != Mode::read || !modifies(accesses[i]);
      standing.entangled = true;
    }
    if (!own && !standing.stranger) standing.stranger = i;
  }
  standing.in_place = !standing.stranger && device_of(body->device).is_cpu();
  return standing;
}

void run_in_place(const Engine& engine, AccessList accesses, FunctionRef<void(Context&)> work,
                  const InPlaceOptions& options) {
  Runtime& runtime = Internals::runtime(engine);
  FailureLog& failures = runtime.failures();
  const Operation& body = *ExecutionScope::innermost_in(&runtime);
  FailurePtr failure;
  for (const Access& access : accesses) {
    if (!failure && access.mode() != Mode::overwrite && made_by(body, access))
      failure = failures.of(*Internals::variable(access));
  }
  if (const auto thrown = failure ? nullptr : call(runtime, body, work, options.lengthy))
    failure = failures.add(body.seq, options.name, options.site, thrown);
  count_writes(runtime, body, accesses);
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
  if (!held) report(runtime, failure);
}

void warn_about_body(const Engine& engine, FunctionRef<std::string()> text) {
  static constinit std::array<std::atomic<std::size_t>, 32> warned = {};  // More would be noise.
  const Operation& body = *ExecutionScope::innermost_in(&Internals::runtime(engine));
  const std::string_view place = body.site.line() != 0 ? body.site.file_name() : body.name();
  const std::size_t key =
      (std::hash<std::string_view>()(place) + 2 * std::size_t{body.site.line()}) | 1U;
  for (std::atomic<std::size_t>& entry : warned) {
    std::size_t found = 0;
    if (entry.compare_exchange_strong(found, key))
      return warn("in " + title_of(body.name(), body.site) + ", " + text());
    if (found == key) return;
  }
}

}  // namespace plait::detail
