// From another library's tensor to an array.

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "plait/engine/detail/extension.h"
#include "plait/interop/detail/share.h"
#include "plait/interop/detail/tensors.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/detail/walk.h"
#include "plait/storage/detail/device_memory.h"

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::with_read_only;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  detail::fail<BufferError>("from_dlpack", parts...);
}

struct CallDeleter {
  void operator()(auto* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

template <class Managed>
struct Owner final : detail::Resource {
  explicit Owner(std::unique_ptr<Managed, CallDeleter> owned) : tensor(std::move(owned)) {}
  std::unique_ptr<Managed, CallDeleter> tensor;
};

DType dtype_from(DLDataType type) {
  if (type.lanes != 1) refuse("the dtype has ", type.lanes, " lanes; only 1 is supported");
  for (std::size_t i = 0; i < detail::dtype_table.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (detail::describes(type, dtype)) return dtype;
  }
  refuse("the dtype with code ", +type.code, " and ", +type.bits, " bits is not supported");
}

Device device_from(DLDevice device) {
  const auto type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost) return {};
  if (type != kDLCUDA) {
    refuse("the tensor is on device type ", +type, "; only host and CUDA memory are supported");
  }
  try {
    detail::cuda::require(Device::cuda(device.device_id));
  } catch (const Error& absent) {
    refuse("the tensor is on device type ", +type, ", but ", absent.what());
  }
  return Device::cuda(device.device_id);
}

// A foreign tensor's layout, checked.
struct Foreign {
  explicit Foreign(const DLTensor& tensor)
      : dtype(dtype_from(tensor.dtype)), device(device_from(tensor.device)) {
    if (tensor.ndim < 0 || tensor.ndim > max_rank) {
      refuse("the tensor has ", tensor.ndim, " axes; it may have 0 to ", max_rank);
    }
    const auto rank = static_cast<std::size_t>(tensor.ndim);
    if (rank != 0 && tensor.shape == nullptr) refuse("the tensor has axes but a null shape");
    shape = std::span(tensor.shape, rank);
    std::int64_t size = 0;
    try {
      size = detail::checked_size(shape, dtype, "from_dlpack");
    } catch (const ValueError& error) {
      throw BufferError(error.what());
    }
    strides = detail::row_major_strides(shape);
    if (size == 0) return;
    if (tensor.data == nullptr) refuse("the tensor has elements but null data");
    for (std::size_t axis = 0; axis < rank && tensor.strides != nullptr; ++axis) {
      if (shape[axis] > 1) strides[axis] = tensor.strides[axis];
    }
    measure(tensor);
  }

  // Finds the bytes that the elements span.
  void measure(const DLTensor& tensor) {
    std::int64_t low = 0;
    std::int64_t high = 1;
    std::int64_t size = 0;
    bool overflow = false;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::int64_t reach = 0;
      std::int64_t& end = strides[axis] < 0 ? low : high;
      overflow = overflow || __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
                 __builtin_add_overflow(end, reach, &end);
    }
    // The bound leaves room for sums of offsets.
    if (overflow || __builtin_sub_overflow(high, low, &size) ||
        size > (std::int64_t{1} << 61) / item_size(dtype)) {
      refuse("shape ", shape, " with strides ", strides, " spans more memory than can exist");
    }
    std::uintptr_t address = 0;
    if (__builtin_add_overflow(reinterpret_cast<std::uintptr_t>(tensor.data), tensor.byte_offset,
                               &address) ||
        std::cmp_less_equal(address, -low * item_size(dtype)) ||
        __builtin_add_overflow(address, high * item_size(dtype), &address)) {
      refuse("shape ", shape, " with strides ", strides, " and byte offset ", tensor.byte_offset,
             " reaches outside the address space");
    }
    first = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
    offset = -low;
    bytes = {first + low * item_size(dtype), static_cast<std::size_t>(size * item_size(dtype))};
  }

  [[nodiscard]] bool aligned() const {
    return reinterpret_cast<std::intptr_t>(first) % detail::part_size(dtype) == 0;
  }

  // A view of the buffer that holds these elements, if Plait has exported that buffer. Without it,
  // each round trip through another library would keep all earlier ones alive.
  [[nodiscard]] Array in_own_buffer(const Engine& engine, bool read_only) const {
    if (!device.is_cpu() || bytes.empty()) return {};
    const Buffer own = detail::Share::buffer_around(bytes, read_only ? Mode::read : Mode::write);
    if (!own || detail::engine_of(own) != engine) return {};
    const detail::Memory& memory = detail::memory_of(own);
    const std::int64_t distance = first - memory.address();
    if (distance % item_size(dtype) != 0) return {};
    return ArrayMaker::over(own, dtype, shape, strides, distance / item_size(dtype), read_only);
  }

  // Copies byte by byte, since the elements may be unaligned.
  [[nodiscard]] Array copied(Engine& engine) const {
    Array result = ArrayMaker::fresh(shape, dtype, engine, "from_dlpack");
    const std::int64_t size = item_size(dtype);
    const auto copy = [size](std::byte* const* at, const std::int64_t* steps, std::int64_t count) {
      const std::int64_t run = steps[1] == size ? count : 1;
      for (std::int64_t i = 0; i < count; i += run) {
        std::memcpy(at[0] + i * size, at[1] + i * steps[1], static_cast<std::size_t>(run * size));
      }
    };
    detail::Walk(shape, {result, {shape, strides, size}})
        .run(std::array{detail::first_element(result), first}.data(), copy);
    return result;
  }

  DType dtype;
  Device device;
  Shape shape;
  Shape strides;
  std::byte* first = nullptr;
  std::span<std::byte> bytes;
  std::int64_t offset = 0;
};

bool flagged_read_only(std::optional<std::uint64_t> flags) {
  return (flags.value_or(0) & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
}

// Resolves `ImportOptions::read_only` for memory that is not copied.
bool wants_read_only(const ImportOptions& options, bool flagged) {
  if (flagged && options.read_only == false) {
    refuse("the tensor is read-only; ask for a copy to get a writable array");
  }
  return options.read_only.value_or(flagged);
}

// `flags` is unset for a legacy tensor.
Array import_foreign(const DLTensor& tensor, std::optional<std::uint64_t> flags,
                     std::unique_ptr<detail::Resource> owner, const ImportOptions& options) {
  Foreign foreign(tensor);
  Engine& engine = options.engine != nullptr ? *options.engine : default_engine();
  if (foreign.device.is_cpu() && options.copy.value_or(!foreign.aligned())) {
    // A write to a copy that nobody asked for would be lost.
    if (!options.copy && options.read_only == false)
      refuse("the data is not aligned for ", foreign.dtype, "; ask for a copy to write to");
    return with_read_only(foreign.copied(engine), options.read_only.value_or(!options.copy));
  }
  if (!foreign.aligned()) {
    refuse("the data is not aligned for ", foreign.dtype,
           foreign.device.is_cpu() ? "; allow a copy" : ", which a CUDA device requires");
  }
  const bool copies = options.copy == true;  // On a device, by an operator.
  const bool read_only = copies || (flags ? wants_read_only(options, flagged_read_only(flags))
                                          : options.read_only.value_or(true));
  const bool coherent = options.sharing == Sharing::coherent &&
                        (flags.value_or(0) & DLPACK_FLAG_BITMASK_IS_COPIED) == 0;
  const bool repeats = detail::may_repeat(foreign.shape, foreign.strides);
  if (Array own = foreign.in_own_buffer(engine, read_only || repeats); own.valid()) return own;
  // Only asynchronous operators can pile imports up, so only their imports are charged.
  const std::size_t charge = coherent ? 0 : foreign.bytes.size();
  Buffer buffer = detail::make_buffer(engine, charge, [&] {
    return detail::Memory::borrow(foreign.bytes, foreign.device, charge, read_only,
                                  std::move(owner));
  });
  detail::Memory& memory = detail::memory_of(buffer);
  // Read-only binds Plait, not the producer, which may still write.
  if (coherent || copies) memory.share(Mode::write);
  if (auto* on_device = detail::on_device(memory); on_device && options.stream != no_stream) {
    on_device->foreign_streams().join(foreign.device, detail::stream_to_mark(options.stream),
                                      coherent);
  }
  Array array = ArrayMaker::over(std::move(buffer), foreign.dtype, foreign.shape, foreign.strides,
                                 foreign.offset, read_only || repeats);
  return copies ? with_read_only(copy(array), options.read_only.value_or(false)) : array;
}

template <class Managed>
Array import_tensor(Managed* tensor, const ImportOptions& options) {
  if (tensor == nullptr) refuse("the tensor is null");
  std::unique_ptr<Managed, CallDeleter> owned(tensor);
  std::optional<std::uint64_t> flags;
  if constexpr (detail::versioned<Managed>) {
    if (tensor->version.major != DLPACK_MAJOR_VERSION) {
      refuse("the tensor is of DLPack ", tensor->version.major, ".x; only 1.x is supported");
    }
    flags = tensor->flags;
  }
  if (const Array own = detail::array_behind(*tensor);
      own.valid() && (options.engine == nullptr || own.engine() == *options.engine)) {
    owned.reset();  // Ends the sharing first, so that the copy need not be waited for.
    if (options.copy == true) return with_read_only(copy(own), options.read_only.value_or(false));
    return with_read_only(own,
                          wants_read_only(options, flagged_read_only(flags) || own.read_only()));
  }
  return import_foreign(tensor->dl_tensor, flags,
                        std::make_unique<Owner<Managed>>(std::move(owned)), options);
}

}  // namespace

Array from_dlpack(DLManagedTensorVersioned* tensor, const ImportOptions& options) {
  return import_tensor(tensor, options);
}

Array from_dlpack(DLManagedTensor* tensor, const ImportOptions& options) {
  return import_tensor(tensor, options);
}

}  // namespace plait
