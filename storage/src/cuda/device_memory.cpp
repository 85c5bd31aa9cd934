#include "plait/storage/detail/device_memory.h"

#include <new>
#include <sstream>
#include <utility>

#include "cuda/device_pool.h"
#include "ledger.h"
#include "plait/engine/detail/extension.h"

namespace plait::detail {

namespace {

// An import that was exported in turn. It goes back to its producer when this ends.
class Loan final : public Resource {
 public:
  Loan(std::unique_ptr<Resource>& owner, Device device) noexcept
      : owner_(std::move(owner)), device_(device) {}
  ~Loan() override {
    cuda::clean_up(device_, [] { cuda::driver().synchronize_context(); });
  }

 private:
  std::unique_ptr<Resource> owner_;
  Device device_;
};

// The last handle may go on a worker, which must not wait for the device.
void give_back(std::unique_ptr<Resource>& owner, Device device) noexcept {
  try {
    destroy_in_background(std::make_unique<Loan>(owner, device));
  } catch (const std::bad_alloc&) {
    const Loan here(owner, device);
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
  if (foreign()) {
    remove_imported(reserved_);
  } else {
    remove_reserved(reserved_);
  }
  if (owner_ && exported_) give_back(owner_, home_);
  if (!block_) return;
  device_pool::give(home_, device_.is_cpu(), std::move(block_), exported_);
  remove_live(size());
}

std::byte* DeviceMemory::allocate() {
  const std::lock_guard lock(allocating_);
  if (!block_) {
    block_ = device_pool::take(home_, device_.is_cpu(), size());
    add_live(size());
    remove_reserved(std::exchange(reserved_, 0));
    data_ = block_.mapped();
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
  // The plain copy would wait for whatever other libraries have on the default stream.
  const cuda::Handle stream = cuda::reading_stream(device_);
  cuda::with_context(device_, [&] {
    cuda::driver().download(destination.data(), source, destination.size(), stream);
    cuda::driver().synchronize_stream(stream);
  });
}

}  // namespace plait::detail
