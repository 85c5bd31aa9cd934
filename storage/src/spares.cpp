#include "spares.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "ledger.h"
#include "plait/engine/detail/caller.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/engine/detail/recycler.h"
#include "plait/storage/detail/memory.h"
#include "size_class.h"

namespace plait::detail {
namespace {

constexpr std::size_t largest_spare = 128 << 10;

// The bytes that `Memory::make` sets aside for this size.
std::size_t capacity_for(std::size_t size) noexcept {
  return size <= small_size ? std::bit_ceil(std::max(size, small_size / 8))
                            : size_class(size).capacity;
}

class Spares {
 public:
  void add(Buffer& buffer, Memory& memory) noexcept {
    std::size_t i = find(0);
    if (i == count) i = evictions_++ % count;
    memory.set_aside();
    capacities_[i] = capacity_for(memory.size());
    memories_[i] = &memory;
    buffers_[i] = std::move(buffer);
  }

  [[nodiscard]] Buffer take(std::size_t size, Engine& engine) {
    const std::size_t i = find(capacity_for(size));
    // What a body makes is that body's own, which only a new variable can say.
    if (i == count || engine_of(buffers_[i]) != engine || InlineExecution(engine, {})) return {};
    capacities_[i] = 0;
    memories_[i]->renew(size);
    return std::move(buffers_[i]);
  }

 private:
  static constexpr std::size_t count = 8;

  [[nodiscard]] std::size_t find(std::size_t capacity) const noexcept {
    std::size_t i = 0;
    while (i < count && capacities_[i] != capacity) ++i;
    return i;
  }

  std::array<std::size_t, count> capacities_ = {};  // 0 for a free place.
  std::array<Memory*, count> memories_ = {};
  std::array<Buffer, count> buffers_;
  std::size_t evictions_ = 0;
};

constinit thread_local Spares* own_spares = nullptr;

// Null if the thread keeps none. Other destructors may come here after its end.
Spares* make_own_spares() noexcept {
  static constinit thread_local bool thread_ended = false;
  struct AtThreadEnd {
    ~AtThreadEnd() {
      thread_ended = true;
      drop_spares();
    }
  };
  if (thread_ended || sanitized()) return nullptr;
  thread_local const AtThreadEnd at_end;
  own_spares = new (std::nothrow) Spares;
  return own_spares;
}

}  // namespace

void recycle(Buffer& buffer) noexcept {
  if (!buffer) return;
  Memory& memory = memory_of(buffer);
  const bool is_pooled = !memory.foreign() && memory.device().is_cpu();
  if (!is_pooled || memory.size() > largest_spare || has_memory_limit() || !is_as_new(buffer) ||
      memory.address() == nullptr) {
    return;
  }
  Spares* spares = own_spares;
  if (spares == nullptr) spares = make_own_spares();
  if (spares != nullptr) spares->add(buffer, memory);
}

Buffer take_spare(std::size_t size, Placement where) {
  Spares* const spares = own_spares;
  if (spares == nullptr || size > largest_spare || !where.device().is_cpu() || has_memory_limit())
    return {};
  return spares->take(size, where.engine());
}

void drop_spares() noexcept { delete std::exchange(own_spares, nullptr); }

}  // namespace plait::detail
