#include "plait/storage/detail/device_memory.h"

#include <new>
#include <sstream>
#include <utility>

#include "cuda/device_pool.h"
#include "ledger.h"
#include "plait/engine/detail/extension.h"

namespace plait::detail {

namespace {

// An import that its own consumers still use. It goes back to its producer when this ends.
class Loan final : public Resource {
 public:
  Loan(std::unique_ptr<Resource>& owner, ForeignStreams& consumers) noexcept
      : owner_(std::move(owner)) {
    consumers_.take_over(consumers);
  }
  ~Loan() override { consumers_.synchronize(); }

 private:
  std::unique_ptr<Resource> owner_;
  ForeignStreams consumers_;
};

// The last handle may go on a worker, which must not wait for a stream.
void give_back(std::unique_ptr<Resource>& owner, ForeignStreams& streams) noexcept {
  streams.forget_residents();  // The producer sees to its own stream.
  if (streams.gone()) return;
  try {
    destroy_in_background(std::make_unique<Loan>(owner, streams));
  } catch (const std::bad_alloc&) {
    streams.synchronize();
  }
}

}  // namespace

DeviceMemory::DeviceMemory(std::size_t size, Device device, bool pinned)
    : Memory(size), home_(device), reserved_(size) {
  cuda::require(device);
  require_within_limit(size);
  if (!pinned) device_ = device;
  add_reserved(reserved_);
}

DeviceMemory::DeviceMemory(std::span<std::byte> bytes, Device device, std::size_t charge,
                           bool read_only, std::unique_ptr<Resource> owner)
    : Memory(bytes, read_only), home_(device), reserved_(charge), owner_(std::move(owner)) {
  device_ = device;
  add_imported(reserved_);
}

DeviceMemory::~DeviceMemory() {
  foreign() ? remove_imported(reserved_) : remove_reserved(reserved_);
  if (owner_) give_back(owner_, foreign_streams_);
  if (!block_) return;
  block_.mapped().foreign.take_over(foreign_streams_);
  device_pool::give(home_, device_.is_cpu(), std::move(block_));
  remove_live(size());
}

std::byte* DeviceMemory::allocate() {
  const std::lock_guard lock(allocating_);
  if (!block_) {
    block_ = device_pool::take(home_, device_.is_cpu(), size());
    add_live(size());
    remove_reserved(std::exchange(reserved_, 0));
    data_ = block_.mapped().data;
  }
  return address();
}

std::byte* DeviceMemory::reach(const Context* context) {
  if (context == nullptr || context->device() != device_) {
    std::ostringstream message;
    message << "the memory is on " << device_ << ", where only an operation on that device can "
            << "reach it; copy an array to the host with .to(cpu)";
    throw Error(message.str());
  }
  cuda::with_context(device_, [&] { foreign_streams_.lead(context->stream()); });
  return unchecked_data();
}

void DeviceMemory::download(std::size_t offset, std::span<std::byte> destination) {
  if (destination.empty()) return;
  const std::byte* source = unchecked_data() + offset;
  foreign_streams_.synchronize();
  cuda::with_context(device_, [&] {
    cuda::driver().download_now(destination.data(), source, destination.size());
  });
}

}  // namespace plait::detail
