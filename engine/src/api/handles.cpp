// What users hold: variables, contexts, completions and leases.

#include <algorithm>
#include <atomic>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "deps/compiled_graph.h"
#include "plait/engine/task_group.h"
#include "runtime/call_frame.h"
#include "runtime/runtime.h"
#include "sched/region.h"

namespace plait {
namespace {

/// For a thread outside the arenas, as on the copy and blocking lanes. It takes ranges of
/// [0, count) in turn with whichever children get a compute thread.
void share_as_children(const Context& context, std::int64_t count, std::int64_t threads,
                       detail::FunctionRef<void(std::int64_t, std::int64_t)> range) {
  const std::int64_t length = std::max<std::int64_t>(count / (16 * threads), 1);
  detail::Atomic<std::int64_t> next = 0;
  const auto take_ranges = [&] {
    for (std::int64_t first = next.load(); first != count;) {
      const std::int64_t last = first + std::min(length, count - first);
      if (next.compare_exchange_weak(first, last)) range(first, last);
    }
  };
  std::optional<TaskGroup> group;
  try {
    group.emplace(context);
    for (std::int64_t i = 1; i < std::min(threads, count); ++i) group->run(take_ranges);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it does with fewer children.
  }
  take_ranges();
  if (group) group->wait();
}

}  // namespace

Completion detail::completion_of(Context& context) noexcept {
  return Internals::token<Completion>(Internals::runtime(context).shared_from_this(),
                                      Internals::operation(context));
}

std::span<const Access> detail::flatten(std::initializer_list<AccessGroup> groups,
                                        std::vector<Access>& storage) {
  for (const auto& [accesses] : groups)
    storage.insert(storage.end(), accesses.begin(), accesses.end());
  return storage;
}

Var::Var(const Var& other) noexcept : state_(other.state_) {
  if (state_ != nullptr) state_->handles.fetch_add(1, std::memory_order_relaxed);
}

void Var::drop() noexcept {
  detail::tsan::release(&state_->owners);
  // The last one acquires what was done through the others.
  if (state_->handles.fetch_sub(1, std::memory_order_acq_rel) == 1)
    state_->runtime->retire(*state_);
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
  return runtime_->streams().handle(*op_);
}

const std::stop_token& Context::stop_token() const noexcept { return detail::stop_token_of(*op_); }

std::exception_ptr Context::failure() const {
  if (!op_->has(detail::Operation::always)) return nullptr;
  const detail::FailurePtr failure = detail::FailureLog::of_inputs(*op_);
  return failure ? std::make_exception_ptr(failure->error()) : nullptr;
}

std::exception_ptr Context::take_failure() const {
  std::exception_ptr taken = failure();
  if (taken) detail::FailureLog::of_inputs(*op_)->report(runtime_->tracker().next_seq());
  return taken;
}

int Context::worker() const {
  const detail::IsolatedRegion* const region = detail::IsolatedRegion::current();
  if (op_->lane != Lane::compute || !device().is_cpu() || region == nullptr)
    throw Error("worker: only a thread that runs a compute body of a CPU device has an index");
  const std::optional<std::size_t> index = region->worker_index();
  if (!index) {
    throw Error("worker: all " + std::to_string(runtime_->workers()) +
                " indices are taken; raise oneTBB's limit on threads before you make the engine");
  }
  if (detail::tsan::must_tell() && region->place().indices == nullptr)
    detail::tsan::borrow(&region->place());
  return static_cast<int>(*index);
}

void Context::parallel_for(std::int64_t count, std::int64_t grain,
                           detail::FunctionRef<void(std::int64_t, std::int64_t)> body) const {
  if (count < 0 || grain < 1) {
    throw Error("parallel_for: count is " + std::to_string(count) + " and grain is " +
                std::to_string(grain) + ", but they must be at least 0 and 1");
  }
  const std::int64_t pieces = count == 0 ? 0 : ((count - 1) / grain) + 1;
  detail::Atomic<bool> failed = false;
  std::exception_ptr error;
  const auto run_pieces = [&](std::int64_t first, std::int64_t last) noexcept {
    const detail::CallFrame frame(runtime_, op_);
    std::optional<detail::TracedSlice> slice;
    if (pieces > 1 && op_->has(detail::Operation::traced)) [[unlikely]] {
      slice.emplace(runtime_->recorder(), *op_, detail::SliceKind::piece, first * grain,
                    last == pieces ? count : last * grain);
    }
    try {
      for (; first != last && !failed.load(std::memory_order_relaxed); ++first) {
        const std::int64_t begin = first * grain;
        body(begin, begin + std::min(grain, count - begin));
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  };
  if (pieces <= 1) {
    run_pieces(0, pieces);
  } else if (const detail::IsolatedRegion* const region = detail::IsolatedRegion::current()) {
    region->parallel_for(pieces, run_pieces);
  } else {
    share_as_children(*this, pieces, runtime_->settings().bodies_at_once(), run_pieces);
  }
  if (error) std::rethrow_exception(error);
}

Completion::~Completion() {
  if (runtime_) fail(detail::make_error("its completion was dropped without firing"));
}

void Completion::operator()() noexcept {
  if (runtime_) detail::fire(std::move(runtime_), *op_);
}

void Completion::fail(std::exception_ptr cause) noexcept {
  if (!runtime_) return;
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
  if (runtime_) detail::fire(std::move(runtime_), *op_);
}

}  // namespace plait
