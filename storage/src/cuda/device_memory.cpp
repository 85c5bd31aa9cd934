#include "plait/storage/device_memory.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <sstream>
#include <thread>
#include <utility>

#include "cuda/device_pool.h"
#include "ledger.h"
#include "plait/storage/cuda.h"

namespace plait::detail {

namespace {

// Exit waits until none of these is left.
class ExitDelay {
 public:
  ExitDelay() noexcept {
    [[maybe_unused]] static const int at_exit = std::atexit(await_all);
    ++open;
  }
  ExitDelay(const ExitDelay&) = delete;
  ExitDelay& operator=(const ExitDelay&) = delete;
  ~ExitDelay() { --open; }

  // Whether exit may have done its waiting before one that now exists was made.
  static bool too_late() noexcept { return exiting; }

 private:
  // A forked child has no devices, and none of the loans' threads.
  static void await_all() {
    exiting = true;
    while (open != 0 && cuda_device_count() != 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  static inline constinit std::atomic<int> open = 0;
  static inline constinit std::atomic<bool> exiting = false;
};

// An import that its own consumers still use. It goes back to its producer when this ends.
class Loan {
 public:
  Loan(std::unique_ptr<Resource>& owner, ForeignStreams& consumers) noexcept
      : owner_(std::move(owner)) {
    consumers_.take_over(consumers);
  }
  ~Loan() { consumers_.synchronize(); }

 private:
  ExitDelay delay_;  // Goes last, since the others call the producer and the driver as they go.
  std::unique_ptr<Resource> owner_;
  ForeignStreams consumers_;
};

// The last handle may go on a worker, which must not wait for a stream unless there is no choice.
void give_back(std::unique_ptr<Resource>& owner, ForeignStreams& streams) noexcept {
  streams.forget_residents();  // The producer sees to its own stream.
  if (streams.gone()) return;
  try {
    auto loan = std::make_unique<Loan>(owner, streams);
    if (!ExitDelay::too_late()) std::thread([loan = std::move(loan)] {}).detach();
  } catch (const std::exception&) {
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
  add_reserved(reserved_);
}

DeviceMemory::~DeviceMemory() {
  remove_reserved(reserved_);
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
