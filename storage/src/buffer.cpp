#include "plait/storage/buffer.h"

#include <optional>
#include <string>

#include "ledger.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/storage/budget.h"
#include "plait/storage/detail/memory.h"
#include "plait/storage/scratch.h"
#include "spares.h"

namespace plait {
namespace {

const Var& writable(const Buffer& buffer, const char* caller) {
  if (detail::memory_of(buffer).read_only()) {
    throw Error(std::string(caller) + ": the buffer is a read-only import");
  }
  return buffer;
}

}  // namespace

Buffer::Buffer(std::size_t size, Placement where) : Buffer(detail::take_spare(size, where)) {
  if (var_) return;
  detail::require_within_limit(size);  // Refuse before waiting.
  detail::wait_for_budget(where.engine(), size);
  var_ = detail::make_var(where.engine(), detail::Memory::make(size, where.device()));
}

Device Buffer::device() const { return detail::memory_of(*this).device(); }

std::size_t Buffer::size() const { return detail::memory_of(*this).size(); }

void* Buffer::declared_data(const Context& context, bool modifies) const {
  detail::Memory& memory = detail::memory_of(*this);
  const std::optional<Mode> mode = detail::declared(context, reads(var_));
  if (!mode) {
    throw Error(std::string("data: the operation did not declare this memory; add ") +
                (modifies ? "writes" : "reads") + "(...) to its access list");
  }
  if (modifies && *mode == Mode::read) {
    throw Error(
        "data: the operation declared only reads(...); ask for const elements, or declare "
        "writes(...)");
  }
  if (modifies) writable(*this, "data");
  return memory.data(&context);
}

Access writes(const Buffer& buffer) { return writes(writable(buffer, "writes")); }
Access overwrites(const Buffer& buffer) { return overwrites(writable(buffer, "overwrites")); }
Access commutes(const Buffer& buffer) { return commutes(writable(buffer, "commutes")); }

namespace detail {

Memory& memory_of(const Buffer& buffer) {
  if (!buffer) throw Error("the array or buffer is an empty handle: default-made or moved from");
  return *static_cast<Memory*>(resource_of(buffer));
}

Buffer make_buffer(Engine& engine, std::size_t charge,
                   FunctionRef<std::unique_ptr<Memory>()> make) {
  if (charge != 0) wait_for_budget(engine, charge);
  Buffer buffer;
  buffer.var_ = make_var(engine, make());
  return buffer;
}

void* scratch_bytes(Context& context, std::size_t count, std::size_t item_size) {
  std::size_t size = 0;
  if (__builtin_mul_overflow(count, item_size, &size)) {
    throw MemoryError("scratch: " + std::to_string(count) + " elements of " +
                      std::to_string(item_size) + " bytes can never fit in memory");
  }
  std::unique_ptr<Memory> memory = Memory::make(size, context.device());
  void* data = memory->unchecked_data();
  keep_until_end(context, std::move(memory));
  return data;
}

}  // namespace detail
}  // namespace plait
