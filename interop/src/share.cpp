#include "plait/interop/detail/share.h"

#include <functional>
#include <iterator>
#include <mutex>
#include <utility>

#include "plait/engine/detail/extension.h"
#include "plait/storage/detail/memory.h"

namespace plait::detail {

struct Share::Published {
  Published() { lock_across_fork(mutex); }

  std::mutex mutex;
  ByAddress by_address;
};

Share::Published& Share::published() {
  // An export may end during the exit.
  static auto* const all = make_singleton([] { return new Published; });
  return *all;
}

Share::Share(Buffer buffer, Mode mode) : buffer_(std::move(buffer)), mode_(mode) {
  memory_of(buffer_).share(mode_);
}

Share::~Share() {
  if (entry_) {
    const std::lock_guard lock(published().mutex);
    published().by_address.erase(*entry_);
  }
  memory_of(buffer_).unshare(mode_);
}

void Share::publish() {
  const Memory& memory = memory_of(buffer_);
  if (entry_ || !memory.device().is_cpu()) return;
  const std::lock_guard lock(published().mutex);
  entry_ = published().by_address.emplace(memory.address(), this);
}

Buffer Share::buffer_around(std::span<const std::byte> bytes, Mode mode) {
  const std::lock_guard lock(published().mutex);
  const ByAddress& all = published().by_address;
  const auto after = all.upper_bound(bytes.data());
  if (after == all.begin()) return {};
  const auto [start, share] = *std::prev(after);
  const bool inside = std::less_equal()(bytes.data() + bytes.size(), start + share->buffer_.size());
  return inside && (mode == Mode::read || share->mode_ != Mode::read) ? share->buffer_ : Buffer();
}

}  // namespace plait::detail
