#include "plait/storage/budget.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <charconv>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "cuda/device_pool.h"
#include "ledger.h"
#include "plait/engine/detail/backpressure.h"
#include "plait/engine/detail/built_in.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/recycler.h"
#include "plait/storage/detail/memory.h"
#include "pool.h"
#include "spares.h"

namespace plait {
namespace {

constexpr std::size_t default_headroom = std::size_t{128} << 20;
constexpr std::size_t default_cache_limit = std::size_t{256} << 20;
constexpr std::size_t largest_request = std::numeric_limits<std::ptrdiff_t>::max();

// Every count is a statistic that orders nothing else.
constexpr auto relaxed = std::memory_order_relaxed;

std::size_t excess(std::size_t a, std::size_t b) { return a > b ? a - b : 0; }

bool passes(std::size_t bytes, std::size_t limit, double stretch) {
  return static_cast<double>(bytes) > static_cast<double>(limit) * stretch;
}

// Often one thread allocates and another frees, so each has a running total on its own cache line.
struct Counts {
  [[nodiscard]] std::size_t live() const {
    const std::size_t gone = freed.load(relaxed);
    return excess(allocated.load(relaxed), gone);
  }
  [[nodiscard]] std::size_t in_memory() const { return live() + imported.load(relaxed); }
  [[nodiscard]] std::size_t charged() const { return in_memory() + reserved.load(relaxed); }

  alignas(64) std::atomic<std::size_t> allocated = 0;
  std::atomic<std::size_t> freed_earlier = 0;  // Some past value of `freed`.
  std::atomic<std::size_t> peak = 0;

  alignas(64) std::atomic<std::size_t> freed = 0;
  std::atomic<std::size_t> reserved = 0;
  std::atomic<std::size_t> imported = 0;
  // The charge that remained when draining last freed no more, or the lowest seen since: an
  // estimate of what the program itself holds.
  std::atomic<std::size_t> held = 0;
};

constinit Counts counts;
constinit std::atomic<std::size_t> explicit_limit = 0;
constinit std::atomic<bool> configured = false;

// Returns 0 unless `text` is a positive size such as "1000000", "512M" or "1.5 GiB".
std::size_t parse_size(const std::string& text) {
  double number = 0;
  const char* end = text.data() + text.size();
  const char* rest = std::from_chars(text.data(), end, number, std::chars_format::fixed).ptr;
  std::string unit;
  for (const char c : std::string_view(rest, end)) {
    if (c != ' ') unit += static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  }
  double scale = 1;
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    if (unit == prefix || unit == prefix + "B" || (scale > 1 && unit == prefix + "IB")) {
      const double size = number * scale;
      return size >= 1 && size < 0x1p63 ? static_cast<std::size_t>(size) : 0;
    }
    scale *= 1024;
  }
  return 0;
}

std::size_t limit_from_environment() {
  const std::string text(detail::environment("PLAIT_MEMORY_LIMIT"));
  if (text.empty()) return 0;
  if (const std::size_t size = parse_size(text)) return size;
  throw Error(
      "PLAIT_MEMORY_LIMIT is \"" + text +
      "\"; it must be a positive number of bytes, with K, M, G or T if you like, as in 512M");
}

// 0 if there is no explicit limit.
std::size_t current_limit() {
  if (!configured) {
    [[maybe_unused]] static const bool once = [] {
      configure_memory({});
      return true;
    }();
  }
  return explicit_limit.load(relaxed);
}

}  // namespace

MemoryStats memory_stats() {
  return {.live_bytes = counts.live(),
          .cached_bytes = detail::BlockPool::instance().cached() + detail::device_pool::cached(),
          .peak_bytes = counts.peak.load(relaxed),
          .reserved_bytes = counts.reserved.load(relaxed) + counts.imported.load(relaxed)};
}

void trim_memory() {
  detail::drop_spares();
  detail::BlockPool::instance().trim();
  detail::device_pool::trim();
  detail::empty_shelves();
}

void configure_memory(const MemoryOptions& options) {
  const std::size_t limit = options.limit != 0 ? options.limit : limit_from_environment();
  const std::size_t cap = options.cache_limit.value_or(
      limit != 0 ? std::min(default_cache_limit, limit / 2) : default_cache_limit);
  detail::BlockPool::instance().set_cap(cap);
  detail::device_pool::set_caps(cap, limit != 0 ? cap : options.cache_limit);
  detail::set_memory_gauge([]() noexcept { return counts.live(); });
  explicit_limit.store(limit, relaxed);
  configured = true;
}

namespace detail {

bool has_memory_limit() noexcept { return explicit_limit.load(relaxed) != 0; }

void require_within_limit(std::size_t size) {
  const std::size_t limit = current_limit();
  if (limit != 0 && size > limit) {
    throw MemoryError("a request for " + std::to_string(size) +
                      " bytes can never fit in the memory limit of " + std::to_string(limit) +
                      " bytes; raise it with PLAIT_MEMORY_LIMIT or configure_memory");
  }
  if (size > largest_request) {
    throw MemoryError("a request for " + std::to_string(size) + " bytes can never fit in memory");
  }
}

void wait_for_budget(Engine& engine, std::size_t size) {
  if (const std::size_t limit = current_limit(); limit != 0) {
    const auto over = [&](double stretch) {
      return passes(counts.charged() + size, limit, stretch);
    };
    if (!over(1)) return;
    close_deferred(engine);  // It may be all that holds some memory.
    hold_back(engine, over, [&] { return passes(counts.in_memory() + size, limit, 1); });
    return;
  }
  if (size <= small_size) return;  // The bound on pending operations bounds these.
  // The request itself is not counted, so that one large result does not drain the engine.
  const auto over = [](double stretch) {
    const std::size_t charged = counts.charged();
    const std::size_t held = counts.held.load(relaxed);
    if (charged < held) counts.held.store(charged, relaxed);
    return passes(excess(charged, held), default_headroom, stretch);
  };
  if (!over(1)) return;
  // Only a drain shows what the program holds. A thread that is never held back, an idle engine or
  // a stretched limit says nothing of that, and would raise the limit without end.
  bool drained_in_vain = false;
  const auto pressing = [] {
    return passes(excess(counts.in_memory(), counts.held.load(relaxed)), default_headroom, 1);
  };
  const auto still_over = [&](double stretch) {
    drained_in_vain = over(stretch);
    return drained_in_vain;
  };
  hold_back(engine, still_over, pressing);
  if (drained_in_vain && over(1)) counts.held.store(counts.charged(), relaxed);
}

void add_live(std::size_t size) noexcept {
  const std::size_t allocated = counts.allocated.fetch_add(size, relaxed) + size;
  std::size_t peak = counts.peak.load(relaxed);
  if (excess(allocated, counts.freed_earlier.load(relaxed)) <= peak) return;
  const std::size_t freed = counts.freed.load(relaxed);
  counts.freed_earlier.store(freed, relaxed);
  const std::size_t live = excess(allocated, freed);
  while (live > peak && !counts.peak.compare_exchange_weak(peak, live, relaxed)) {
  }
}

void remove_live(std::size_t size) noexcept { counts.freed.fetch_add(size, relaxed); }
void add_reserved(std::size_t size) noexcept { counts.reserved.fetch_add(size, relaxed); }
void remove_reserved(std::size_t size) noexcept { counts.reserved.fetch_sub(size, relaxed); }
void add_imported(std::size_t size) noexcept { counts.imported.fetch_add(size, relaxed); }
void remove_imported(std::size_t size) noexcept { counts.imported.fetch_sub(size, relaxed); }

}  // namespace detail
}  // namespace plait
