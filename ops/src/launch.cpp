#include "plait/ops/detail/launch.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <string>

#include "fusion/tape.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/device_memory.h"

namespace plait::detail {
namespace {

// A kernel this small ends about as soon as another thread could have fetched its data.
constexpr std::int64_t small_bytes = 128 << 10;
constexpr std::chrono::microseconds small_work(100);
constexpr unsigned most_small_steps = 128;
// A longer kernel gains nothing from a tape unless it can fuse, so it starts at once.
constexpr std::chrono::milliseconds long_work(1);

enum class Switch : std::uint8_t { unread, off, on };
constinit std::atomic<Switch> fusion = Switch::unread;

/// For an operator that can neither run in the calling body nor leave it.
[[noreturn]] void refuse(const char* name, std::span<const Operand> operands,
                         std::optional<std::size_t> undeclared) {
  if (!undeclared) {
    fail<Error>(name,
                "it names an array that the operation declared, so it must run in the body. It "
                "cannot if it or the body is on a CUDA device, or if other work has been pushed on "
                "one of its arrays; call it outside the body, or on a copy of the declared array");
  }
  const auto [array, mode] = operands[*undeclared];
  const bool reads = mode == Mode::read;
  fail<Error>(name, "the operation did not declare that it ", reads ? "reads" : "writes", " the ",
              array->dtype(), " array of shape ", array->shape(), " (",
              reads ? "input " + std::to_string(*undeclared) : "the target",
              "); name that array in its ", reads ? "reads" : "writes");
}

}  // namespace

bool fusion_is_on() {
  if (fusion.load(std::memory_order_relaxed) == Switch::unread) [[unlikely]] {
    const std::string_view text = environment("PLAIT_FUSE");
    if (!text.empty() && text != "0" && text != "1")
      throw Error("PLAIT_FUSE is \"" + std::string(text) + "\", but must be 0 or 1");
    set_fusion(text != "0");
  }
  return fusion.load(std::memory_order_relaxed) == Switch::on;
}

void set_fusion(bool on) noexcept { fusion = on ? Switch::on : Switch::off; }

bool run_briefly(std::span<const Operand> operands, FunctionRef<void(std::byte* const*)> kernel) {
  if (operands[0].array->read_only() || !fusion_is_on()) return false;
  std::array<Access, Launch::max_operands> accesses;
  std::array<std::byte*, Launch::max_operands> data;
  // The result comes last, so that it is not allocated while an input is yet to be computed.
  for (std::size_t i = operands.size(); i-- > 0;) {
    const Array& array = *operands[i].array;
    if (!array.valid() || !array.device().is_cpu()) return false;
    Memory& memory = memory_of(array.buffer());
    const bool is_whole_result = i == 0 && byte_size(array) == memory.size();
    if (is_whole_result && memory.size() > small_bytes) return false;  // It may gain by fusing.
    std::byte* const start = is_whole_result ? memory.data() : memory.address();
    if (start == nullptr) return false;
    data[i] = start + array.offset() * item_size(array.dtype());
    accesses[i] = {static_cast<const Var&>(array), i == 0 ? Mode::write : Mode::read};
  }
  return run_under_lock(std::span(accesses).first(operands.size()), [&] { kernel(data.data()); });
}

Launch::Launch(const char* name, std::span<const Operand> operands, const LaunchOptions& options)
    : name_(name),
      operands_(operands),
      options_(options),
      engine_(engine_of(*operands[0].array, name)) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto [array, mode] = operands[i];
    if (i > 0 && &engine_of(*array, name) != &engine_) {
      fail<Error>(name, "the arrays live on different engines");
    }
    if (array->device() != options.device && options.lane == Lane::compute) {
      fail<Error>(name, "the arrays are on ", options.device, " and ", array->device(),
                  "; bring them to one device with .to(device)");
    }
    Memory& memory = memory_of(array->buffer());
    accesses_[i] = access_to(*array, mode, name);
    places_[i] = {&memory, array->offset() * item_size(array->dtype())};
    largest_ = std::max(largest_, array->size());
    bytes_ = std::max(bytes_, array->size() * item_size(array->dtype()));
    if (!memory.conflicts(mode)) continue;
    shared_ = true;
    if (DeviceMemory* foreign = on_device(memory)) foreign->foreign_streams().mark();
  }
}

BuiltInOptions Launch::built_in_options() const noexcept {
  // To ask an interpreter for its line takes as long as a small operator does.
  return {name_, may_fail() ? program_site(options_.site) : options_.site,
          duration_of(static_cast<double>(largest_) * options_.cost)};
}

bool Launch::shared() const noexcept {
  // Another thread may have exported an operand while the push helped or slept.
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    if (places_[i].memory->conflicts(operands_[i].mode)) return true;
  }
  return shared_;
}

void Launch::run_or_queue(FunctionRef<void(Context&, std::byte* const*)> kernel,
                          FunctionRef<void()> later) const {
  const auto body = [&](Context& context) {
    std::array<std::byte*, max_operands> data = {};
    for (std::size_t i = 0; i < operands_.size(); ++i) data[i] = places_[i].first(context);
    kernel(context, data.data());
  };
  const bool large = bytes_ > small_bytes;
  InlineExecution own(engine_, accesses());
  if (own && is_built_in()) return own.run(body, {name_, options_.site, large});
  own.give_up();
  if (own.forbids_push()) refuse(name_, operands_, own.undeclared());
  if (shared_) require_wait(engine_, accesses(), name_);

  const BuiltInOptions options = built_in_options();
  const bool small = is_built_in() && !large && options.work <= small_work && fusion_is_on();
  // Small operators on one result of a large one would stay on the tape for good, where they cost
  // more. So after many in a row, the thread catches up.
  static constinit thread_local unsigned small_in_a_row = 0;
  if (small) ++small_in_a_row;
  const bool catches_up = small && small_in_a_row % most_small_steps == 0;
  const bool has_run = small && run_if_ready(engine_, accesses(), body, options, catches_up);
  if (has_run || !small) small_in_a_row = 0;
  if (!has_run) later();
  if (shared()) engine_.wait(*operands_[0].array);
}

void Launch::queue(Kernel kernel) const {
  queue(std::make_unique<Step>(*this, operands_, Shape(), std::move(kernel)));
}

void Launch::queue(std::unique_ptr<Step> step) const {
  const BuiltInOptions options = built_in_options();
  const auto is_input = [](const Operand& operand) { return operand.mode == Mode::read; };
  // A failure needs a number of its own, since the earliest is the one that a wait reports.
  const bool may_defer = is_built_in() && !may_fail() && fusion_is_on() &&
                         std::ranges::all_of(operands_.subspan(1), is_input) &&
                         (!step->is_opaque() || options.work <= long_work);
  if (may_defer && record(engine_, step)) return;

  auto alone = [step = std::move(step)](Context& context) {
    std::array<std::byte*, max_operands> data = {};
    for (std::size_t k = 0; k < step->count; ++k) data[k] = step->views[k].place.first(context);
    step->run(context, data.data());
  };
  const Body body{&ErasedBody<decltype(alone), false>::type, &alone};
  if (is_built_in()) return push_built_in(engine_, accesses(), body, options);
  push_closure(engine_, accesses(), body, Calls::once,
               {.name = name_, .device = options_.device, .lane = options_.lane},
               program_site(options_.site));
}

}  // namespace plait::detail
