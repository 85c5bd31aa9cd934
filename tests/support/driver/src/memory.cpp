#include "memory.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "controls.h"
#include "streams.h"

namespace stand_in {
namespace {

constexpr int pinned = -1;
constexpr std::size_t alignment = 256;
constexpr std::size_t range_size = std::size_t{64} << 30U;

struct Block {
  std::uintptr_t address;
  std::size_t size;
  int device;
  const Context* only_for;           ///< Null if it is pinned for every context.
  std::shared_ptr<std::byte> bytes;  ///< Shared with the tasks that name it.

  [[nodiscard]] std::byte* at(std::uintptr_t place) const {
    return bytes.get() + (place - address);
  }
};

struct Account {
  std::size_t allocated = 0;
  std::size_t capacity = std::size_t{4} << 30U;
};

class Memory {
 public:
  Account& account(int device) { return accounts_.at(device + 1); }

  [[nodiscard]] bool is_device_address(std::uintptr_t address) const {
    return address - range_ < range_size;
  }

  /// The block that `address` points into, or just past.
  const Block* find(std::uintptr_t address) {
    const auto after = blocks_.upper_bound(address);
    if (after == blocks_.begin()) return nullptr;
    const Block& block = std::prev(after)->second;
    return address - block.address <= block.size ? &block : nullptr;
  }

  std::uintptr_t allocate(int device, std::size_t size, const Context* only_for) {
    Account& books = account(device);
    void* bytes = nullptr;
    require(size != 0);
    require(size <= books.capacity - std::min(books.capacity, books.allocated) &&
                size < range_size / 4 && posix_memalign(&bytes, alignment, size) == 0,
            CUDA_ERROR_OUT_OF_MEMORY);
    std::shared_ptr<std::byte> owner(static_cast<std::byte*>(bytes), &std::free);
    std::memset(bytes, 0xa5, size);
    const auto address = device == pinned ? reinterpret_cast<std::uintptr_t>(bytes) : place(size);
    blocks_.emplace(address, Block{address, size, device, only_for, std::move(owner)});
    books.allocated += size;
    return address;
  }

  void free(std::uintptr_t address, bool is_pinned) {
    may_block();
    current_context().require_sound();
    const auto found = blocks_.find(address);
    require(found != blocks_.end() && (found->second.device == pinned) == is_pinned);
    const Block& block = found->second;
    forbid(block.bytes.use_count() > 1, "queued work still names this memory");
    account(block.device).allocated -= block.size;
    blocks_.erase(found);
  }

 private:
  static std::uintptr_t reserve() {
    void* range = mmap(nullptr, range_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    forbid(range == MAP_FAILED, "there is no room for the devices' addresses");
    return reinterpret_cast<std::uintptr_t>(range);
  }

  /// Goes round the whole range before it uses an address again, and leaves gaps between blocks.
  std::uintptr_t place(std::size_t size) {
    const auto padded = [](std::size_t bytes) { return (bytes / alignment + 2) * alignment; };
    while (true) {
      if (next_ + padded(size) > range_ + range_size) next_ = range_;
      const auto blocker = blocks_.lower_bound(next_);
      if (blocker == blocks_.end() || blocker->first >= next_ + padded(size)) {
        return std::exchange(next_, next_ + padded(size));
      }
      next_ = blocker->first + padded(blocker->second.size);
    }
  }

  const std::uintptr_t range_ = reserve();
  std::uintptr_t next_ = range_;
  std::map<std::uintptr_t, Block> blocks_;
  std::array<Account, max_devices + 1> accounts_;
};

/// Linux maps a program's heap and stacks high up. What lies lower is a sanitizer's, or a number.
bool is_host_address(std::uintptr_t word) {
  if (word >> 40U < 0x55 || word >> 48U != 0) return false;
  char byte = 0;
  const iovec to = {&byte, 1};
  const iovec from = {reinterpret_cast<void*>(word), 1};  // NOLINT(performance-no-int-to-ptr)
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

std::byte* hold(const Block& block, std::uintptr_t address, std::size_t size, Task& task) {
  require(size <= block.size - (address - block.address));
  task.memory.push_back(block.bytes);
  return block.at(address);
}

/// With a null `context`, the memory may be any device's.
std::byte* on_device(CUdeviceptr address, std::size_t size, const Context* context, Task& task) {
  const Block* block = the<Memory>().find(address);
  require(block != nullptr && block->device != pinned);
  forbid(context != nullptr && block->only_for != context, "the memory is another device's");
  return hold(*block, address, size, task);
}

/// Whether the host's side of a copy is pinned. If so, `task` holds it.
bool hold_if_pinned(const void* host, std::size_t size, const Context& context, Task& task) {
  const auto address = reinterpret_cast<std::uintptr_t>(host);
  require(host != nullptr && !the<Memory>().is_device_address(address));
  const Block* block = the<Memory>().find(address);
  if (block == nullptr || address == block->address + block->size) return false;
  if (block->only_for != nullptr && block->only_for != &context) return false;
  hold(*block, address, size, task);
  return true;
}

Mark add_copy(Stream& stream, Task& task, void* to, const void* from, std::size_t size) {
  task.work = [=] { std::memcpy(to, from, size); };
  return stream.add(std::move(task));
}

constexpr const char* not_pinned = "the host's side of an asynchronous copy is not pinned";

}  // namespace

void translate(std::span<std::byte> parameter, const Context& context, Task& task) {
  for (std::uintptr_t word = 0; parameter.size() >= sizeof word;
       parameter = parameter.subspan(sizeof word)) {
    std::memcpy(&word, parameter.data(), sizeof word);
    const Block* block = the<Memory>().find(word);
    if (block == nullptr) {
      forbid(the<Memory>().is_device_address(word), "a parameter points to freed device memory");
      forbid(is_host_address(word), "a parameter points to host memory that is not pinned");
      continue;
    }
    forbid(block->device != pinned && block->only_for != &context,
           "a parameter points to another device's memory");
    word = reinterpret_cast<std::uintptr_t>(hold(*block, word, 0, task));
    std::memcpy(parameter.data(), &word, sizeof word);
  }
}

extern "C" CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  return call(__func__, [&] {
    require(bytes != nullptr);
    require_device(device);
    *bytes = the<Memory>().account(device).capacity;
  });
}

extern "C" CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return call(__func__, [&] {
    Context& context = current_context();
    context.require_sound();
    require(address != nullptr);
    *address = the<Memory>().allocate(context.device, size, &context);
  });
}

extern "C" CUresult cuMemHostAlloc(void** address, std::size_t size, unsigned flags) {
  return call(__func__, [&] {
    Context& context = current_context();
    context.require_sound();
    require(address != nullptr && flags <= (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    const Context* only_for = (flags & CU_MEMHOSTALLOC_PORTABLE) != 0 ? nullptr : &context;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    *address = reinterpret_cast<void*>(the<Memory>().allocate(pinned, size, only_for));
  });
}

extern "C" CUresult cuMemFree(CUdeviceptr address) {
  return call(__func__, [&] { the<Memory>().free(address, false); });
}

extern "C" CUresult cuMemFreeHost(void* address) {
  return call(__func__,
              [&] { the<Memory>().free(reinterpret_cast<std::uintptr_t>(address), true); });
}

extern "C" CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t size,
                                      CUstream stream) {
  return call(__func__, [&] {
    Stream& found = find_stream(stream);
    if (size == 0) return;
    Task task;
    forbid(!hold_if_pinned(from, size, found.context(), task), not_pinned);
    add_copy(found, task, on_device(to, size, &found.context(), task), from, size);
  });
}

extern "C" CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t size,
                                      CUstream stream) {
  return call(__func__, [&] {
    Stream& found = find_stream(stream);
    if (size == 0) return;
    Task task;
    const bool pageable = !hold_if_pinned(to, size, found.context(), task);
    if (pageable) may_block();  // Then it returns only when the copy is done.
    add_copy(found, task, to, on_device(from, size, &found.context(), task), size);
    if (pageable) synchronize(found.context(), found.add({}));
  });
}

extern "C" CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size,
                                      CUstream stream) {
  return call(__func__, [&] {
    Stream& found = find_stream(stream);
    if (size == 0) return;
    Task task;
    forbid(std::max(to, from) - std::min(to, from) < size, "the two ranges overlap");
    add_copy(found, task, on_device(to, size, nullptr, task), on_device(from, size, nullptr, task),
             size);
  });
}

extern "C" CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t size) {
  return call(__func__, [&] {
    may_block();
    Stream& stream = find_stream(CU_STREAM_LEGACY);
    if (size == 0) return;
    Task task;
    hold_if_pinned(to, size, stream.context(), task);
    const std::byte* source = on_device(from, size, &stream.context(), task);
    synchronize(stream.context(), add_copy(stream, task, to, source, size));
  });
}

/// From memory that is not pinned, it returns once the bytes are staged, as a real driver may. Only
/// work that is ordered after the legacy stream is sure to see them.
extern "C" CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t size) {
  return call(__func__, [&] {
    may_block();
    Stream& stream = find_stream(CU_STREAM_LEGACY);
    if (size == 0) return;
    Task task;
    std::byte* target = on_device(to, size, &stream.context(), task);
    if (hold_if_pinned(from, size, stream.context(), task)) {
      return synchronize(stream.context(), add_copy(stream, task, target, from, size));
    }
    synchronize(stream.context(), stream.add({}));
    const auto staged = std::make_shared<std::vector<std::byte>>(size);
    std::memcpy(staged->data(), from, size);
    task.memory.push_back(staged);
    add_copy(stream, task, target, staged->data(), size);
  });
}

extern "C" CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, std::size_t count,
                                     CUstream stream) {
  return call(__func__, [&] {
    Stream& found = find_stream(stream);
    require(to % sizeof value == 0 && count < range_size);
    if (count == 0) return;
    Task task;
    auto* words =
        reinterpret_cast<unsigned*>(on_device(to, count * sizeof value, &found.context(), task));
    task.work = [=] { std::fill_n(words, count, value); };
    found.add(std::move(task));
  });
}

extern "C" void stand_in_set_capacity(int device, std::size_t bytes) {
  const Lock lock;
  the<Memory>().account(device).capacity = bytes;
}

extern "C" std::size_t stand_in_allocated(int device) {
  const Lock lock;
  return the<Memory>().account(device).allocated;
}

}  // namespace stand_in
