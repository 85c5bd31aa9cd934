#include "plait/interop/dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "plait/engine/extension.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/memory.h"

static_assert(DLPACK_MAJOR_VERSION == 1);

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::Kind;
using detail::Memory;

template <class Managed>
constexpr bool versioned = std::same_as<Managed, DLManagedTensorVersioned>;

DLDataType describe(DType dtype) {
  constexpr std::array codes = {kDLBool, kDLInt, kDLUInt, kDLFloat, kDLComplex};  // By `Kind`.
  const auto kind = static_cast<std::size_t>(detail::info(dtype).kind);
  return {.code = static_cast<std::uint8_t>(dtype == DType::bfloat16 ? kDLBfloat : codes.at(kind)),
          .bits = static_cast<std::uint8_t>(8 * item_size(dtype)),
          .lanes = 1};
}

bool operator==(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

Array with_read_only(const Array& array, bool read_only) {
  return ArrayMaker::over(array.buffer(), array.dtype(), array.shape(), array.strides(),
                          array.offset(), read_only);
}

// Export.

// While it lives, operators that could conflict with foreign access in this mode are waits.
class Share {
 public:
  Share(const Array& array, Mode mode) : memory_(detail::memory_of(array.buffer())), mode_(mode) {
    memory_.share(mode_);
  }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { memory_.unshare(mode_); }

 private:
  Memory& memory_;
  Mode mode_;
};

// A tensor with all that it points at: the shape, the strides, and the array or a copy of it.
template <class Managed>
class Export {
 public:
  Export(const Array& array, const ExportOptions& options, const char* caller)
      : shape_(array.shape()), strides_(array.strides()) {
    Engine& engine = detail::engine_of(array, caller);
    const bool reversed = std::ranges::any_of(strides_, [](std::int64_t s) { return s < 0; });
    const bool copy = options.copy.value_or(reversed);
    if (reversed && !copy) {
      detail::fail<BufferError>(caller, "strides ", strides_, " are negative, which some ",
                                "consumers cannot take; allow a copy");
    }
    const bool read_only = options.read_only || (array.read_only() && !copy);
    if (!versioned<Managed> && read_only && !options.read_only) {
      detail::fail<BufferError>(caller, "a legacy tensor cannot say that this array is read-only; ",
                                "ask for read_only or copy");
    }

    const Mode mode = read_only || copy ? Mode::read : Mode::write;
    Lease turn = engine.acquire({Access(array, mode)});
    std::byte* data = detail::first_element(array);
    if (copy) {
      // Not an operation, so that it works after the engine has ended.
      copy_ = Memory::make(static_cast<std::size_t>(array.size() * item_size(array.dtype())));
      detail::gather(copy_->data(), array.dtype(), data, array, array.dtype());
      data = copy_->data();
      strides_ = detail::row_major_strides(shape_);
    } else {
      array_ = with_read_only(array, read_only);
      if (options.sharing == Sharing::coherent) {
        share_.emplace(array, mode);
        // Operators that were called during the wait saw no sharing, and queued behind that turn.
        turn.release();
        turn = engine.acquire({Access(array, mode)});
      }
    }

    managed.dl_tensor = {.data = array.size() == 0 ? nullptr : data,
                         .device = {.device_type = kDLCPU, .device_id = 0},
                         .ndim = array.rank(),
                         .dtype = describe(array.dtype()),
                         .shape = shape_.data(),
                         .strides = strides_.data(),
                         .byte_offset = 0};
    managed.manager_ctx = this;
    managed.deleter = deleter;
    if constexpr (versioned<Managed>) {
      managed.version = {.major = DLPACK_MAJOR_VERSION, .minor = DLPACK_MINOR_VERSION};
      managed.flags = (read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
                      (copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
    }
  }
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;
  ~Export() = default;

  static bool made(const Managed& tensor) noexcept { return tensor.deleter == deleter; }

  // The array that `tensor` shows, if it is one of Plait's, not a copy, and not changed since.
  static Array array_behind(const Managed& tensor) {
    if (!made(tensor)) return {};
    const Export& self = *static_cast<Export*>(tensor.manager_ctx);
    return self.array_.valid() && self.shows_array(tensor.dl_tensor) ? self.array_ : Array();
  }

  Managed managed = {};

 private:
  static void deleter(Managed* tensor) noexcept {
    if (tensor != nullptr) delete static_cast<Export*>(tensor->manager_ctx);
  }

  [[nodiscard]] bool shows_array(const DLTensor& tensor) const {
    return (array_.size() == 0 || tensor.data == detail::first_element(array_)) &&
           tensor.byte_offset == 0 && tensor.device.device_type == kDLCPU &&
           tensor.dtype == describe(array_.dtype()) && tensor.ndim == array_.rank() &&
           tensor.shape == shape_.data() && shape_ == array_.shape() &&
           tensor.strides == strides_.data() && strides_ == array_.strides();
  }

  Shape shape_;
  Shape strides_;
  Array array_;
  std::unique_ptr<Memory> copy_;
  std::optional<Share> share_;  // After `array_`, which keeps its memory alive.
};

// Import.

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
    if (describe(dtype) == type) return dtype;
  }
  refuse("the dtype with code ", +type.code, " and ", +type.bits, " bits is not supported");
}

// A foreign tensor's layout, checked.
struct Foreign {
  explicit Foreign(const DLTensor& tensor) : dtype(dtype_from(tensor.dtype)) {
    const auto device = tensor.device.device_type;
    if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost) {
      refuse("the tensor is on device type ", +device, "; only host memory is supported");
    }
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
    const std::int64_t parts = detail::info(dtype).kind == Kind::complex ? 2 : 1;
    return reinterpret_cast<std::intptr_t>(first) % (item_size(dtype) / parts) == 0;
  }

  // Whether two indices may lead to one element, as in a sliding window: some axis steps no further
  // than the finer axes reach.
  [[nodiscard]] bool may_repeat() const {
    for (std::size_t axis = 0; axis < shape.size() && !bytes.empty(); ++axis) {
      std::int64_t reach = 0;
      for (std::size_t finer = 0; finer < shape.size(); ++finer) {
        if (finer != axis && std::abs(strides[finer]) <= std::abs(strides[axis])) {
          reach += (shape[finer] - 1) * std::abs(strides[finer]);
        }
      }
      if (shape[axis] > 1 && reach >= std::abs(strides[axis])) return true;
    }
    return false;
  }

  // Bytewise, since the elements may be unaligned.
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
  Shape shape;
  Shape strides;
  std::byte* first = nullptr;
  std::span<std::byte> bytes;
  std::int64_t offset = 0;
};

// A variable leads to a view of its engine, not to the object, so compare two such views.
bool lives_on(const Array& array, Engine& engine) {
  return &detail::engine_of(array, "from_dlpack") == &detail::engine_of(engine.var());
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
  if (options.copy.value_or(!foreign.aligned())) {
    // A copy that nobody asked for must not take writes that the original would have refused.
    const bool was_read_only = !flags || (*flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
    return with_read_only(foreign.copied(engine),
                          options.read_only.value_or(was_read_only && !options.copy));
  }
  if (!foreign.aligned()) refuse("the data is not aligned for ", foreign.dtype, "; allow a copy");

  const bool read_only =
      flags ? wants_read_only(options, (*flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0)
            : options.read_only.value_or(true);
  const bool coherent = options.sharing == Sharing::coherent &&
                        (flags.value_or(0) & DLPACK_FLAG_BITMASK_IS_COPIED) == 0;
  // Only asynchronous operators can pile imports up, so only their imports are charged.
  Buffer buffer = detail::borrow_buffer(foreign.bytes, coherent ? 0 : foreign.bytes.size(),
                                        read_only, std::move(owner), engine);
  // Read-only binds Plait, not the producer, which may still write.
  if (coherent) detail::memory_of(buffer).share(Mode::write);
  const bool repeats = foreign.may_repeat();
  return ArrayMaker::over(std::move(buffer), foreign.dtype, std::move(foreign.shape),
                          std::move(foreign.strides), foreign.offset, read_only || repeats);
}

template <class Managed>
Array import_tensor(Managed* tensor, const ImportOptions& options) {
  if (tensor == nullptr) refuse("the tensor is null");
  std::unique_ptr<Managed, CallDeleter> owned(tensor);
  std::optional<std::uint64_t> flags;
  if constexpr (versioned<Managed>) {
    if (tensor->version.major != DLPACK_MAJOR_VERSION) {
      refuse("the tensor is of DLPack ", tensor->version.major, ".x; only 1.x is supported");
    }
    flags = tensor->flags;
  }
  if (const Array own = Export<Managed>::array_behind(*tensor);
      own.valid() && (options.engine == nullptr || lives_on(own, *options.engine))) {
    owned.reset();  // Ends the sharing first, so that the copy need not be waited for.
    if (options.copy == true) return with_read_only(copy(own), options.read_only.value_or(false));
    const bool flagged = (flags.value_or(0) & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
    return with_read_only(own, wants_read_only(options, flagged || own.read_only()));
  }
  return import_foreign(tensor->dl_tensor, flags,
                        std::make_unique<Owner<Managed>>(std::move(owned)), options);
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Array& array, const ExportOptions& options) {
  return &(new Export<DLManagedTensorVersioned>(array, options, "to_dlpack"))->managed;
}

DLManagedTensor* to_dlpack_legacy(const Array& array, const ExportOptions& options) {
  return &(new Export<DLManagedTensor>(array, options, "to_dlpack_legacy"))->managed;
}

Array from_dlpack(DLManagedTensorVersioned* tensor, const ImportOptions& options) {
  return import_tensor(tensor, options);
}

Array from_dlpack(DLManagedTensor* tensor, const ImportOptions& options) {
  return import_tensor(tensor, options);
}

bool detail::is_own_export(const DLManagedTensorVersioned& tensor) noexcept {
  return Export<DLManagedTensorVersioned>::made(tensor);
}

bool detail::is_own_export(const DLManagedTensor& tensor) noexcept {
  return Export<DLManagedTensor>::made(tensor);
}

}  // namespace plait
