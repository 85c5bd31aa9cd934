// From an array to a tensor for another library.

#include <algorithm>
#include <memory>
#include <optional>

#include "plait/interop/detail/share.h"
#include "plait/interop/detail/tensors.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/device_memory.h"

namespace plait {
namespace {

using detail::describe;
using detail::Memory;
using detail::Share;
using detail::versioned;

// A consumer's use of device memory. The work that its stream has queued when this ends still uses
// the memory.
class ConsumerStream {
 public:
  ConsumerStream(detail::DeviceMemory& memory, detail::cuda::Handle stream, bool coherent)
      : streams_(memory.foreign_streams()) {
    streams_.mark();  // Plait's own work has finished, but another library's may not have.
    detail::cuda::with_context(memory.device(), [&] { streams_.lead(stream); });
    id_ = streams_.join(memory.device(), stream, coherent);
  }
  ConsumerStream(const ConsumerStream&) = delete;
  ConsumerStream& operator=(const ConsumerStream&) = delete;
  ~ConsumerStream() { streams_.leave(id_); }

 private:
  detail::ForeignStreams& streams_;
  detail::ForeignStreams::Id id_;
};

// The address of the first element, on the array's device.
std::byte* address_of(const Array& array) {
  if (array.size() == 0) return nullptr;
  return detail::memory_of(array.buffer()).unchecked_data() +
         array.offset() * item_size(array.dtype());
}

// A tensor with all that it points at: the shape, the strides, and the array or a copy of it.
template <class Managed>
class Export {
 public:
  Export(const Array& array, const ExportOptions& options, const char* caller)
      : shape_(array.shape()), strides_(array.strides()) {
    detail::require_handle(array, caller);
    const bool reversed = std::ranges::any_of(strides_, [](std::int64_t s) { return s < 0; });
    const bool copy = options.copy.value_or(reversed);
    if (reversed && !copy) {
      detail::fail<BufferError>(caller, "strides ", strides_, " are negative, which some ",
                                "consumers cannot take; ask for a copy, or export one");
    }
    // A write to a copy that nobody asked for would be lost.
    const bool read_only = options.read_only || (copy ? !options.copy : array.read_only());
    if (!versioned<Managed> && read_only && !options.read_only) {
      detail::fail<BufferError>(caller, "a legacy tensor cannot say that it is read-only; ",
                                "ask for read_only or copy");
    }

    if (copy) strides_ = detail::row_major_strides(shape_);
    std::byte* data = nullptr;
    if (!copy) {
      data = hold(array, read_only, options.sharing, options.stream);
    } else if (array.device().is_cpu()) {
      data = hold_copy(array);
    } else {
      data = hold(plait::copy(array), read_only, Sharing::deferred, options.stream);
    }

    managed.dl_tensor = {.data = data,
                         .device = describe(array.device()),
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

  // The exported array, unless a consumer has changed the pointer, dtype or layout of `tensor`.
  [[nodiscard]] Array array_if_unchanged(const DLTensor& tensor) const {
    const DLDevice device = describe(array_.device());
    const bool unchanged =
        array_.valid() && tensor.data == address_of(array_) && tensor.byte_offset == 0 &&
        tensor.device.device_type == device.device_type &&
        tensor.device.device_id == device.device_id &&
        detail::describes(tensor.dtype, array_.dtype()) && tensor.ndim == array_.rank() &&
        tensor.shape == shape_.data() && shape_ == array_.shape() &&
        tensor.strides == strides_.data() && strides_ == array_.strides();
    return unchanged ? array_ : Array();
  }

  Managed managed = {};

 private:
  static void deleter(Managed* tensor) noexcept {
    if (tensor != nullptr) delete static_cast<Export*>(tensor->manager_ctx);
  }

  std::byte* hold(const Array& array, bool read_only, Sharing sharing, void* stream) {
    const Mode mode = read_only ? Mode::read : Mode::write;
    const Access access(static_cast<const Var&>(array), mode);
    Lease turn = array.engine().acquire({access}, {});
    array_ = detail::with_read_only(array, read_only);
    auto* memory = detail::on_device(detail::memory_of(array.buffer()));
    if (memory != nullptr) order_on_device(*memory, sharing, stream);
    if (sharing == Sharing::coherent) {
      share_.emplace(array.buffer(), mode);
      // Operators that were called during the wait saw no sharing, and queued behind that turn.
      turn.release();
      turn = array.engine().acquire({access}, {});
    }
    std::byte* const address = address_of(array);
    if (share_ && address != nullptr) share_->publish();
    return address;
  }

  void order_on_device(detail::DeviceMemory& memory, Sharing sharing, void* stream) {
    memory.note_export();
    if (stream != no_stream) {
      consumer_.emplace(memory, detail::stream_to_mark(stream), sharing == Sharing::coherent);
    } else {  // The caller cannot see what other libraries have queued.
      memory.foreign_streams().mark();
      memory.foreign_streams().synchronize();
    }
  }

  // Copies without an operation, so that it works after the engine has ended.
  std::byte* hold_copy(const Array& array) {
    const detail::ReadingTurn turn(array, "to_dlpack");
    copy_ = Memory::make(detail::byte_size(array));
    detail::gather(copy_->data(), array.dtype(), array);
    return array.size() == 0 ? nullptr : copy_->data();
  }

  Shape shape_;
  Shape strides_;
  Array array_;
  std::unique_ptr<Memory> copy_;
  // These two come after `array_`, which keeps their memory alive. `consumer_` ends first, so that
  // an operator sees either the sharing or the last mark on the consumer's stream.
  std::optional<Share> share_;
  std::optional<ConsumerStream> consumer_;
};

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Array& array, const ExportOptions& options) {
  return &(new Export<DLManagedTensorVersioned>(array, options, "to_dlpack"))->managed;
}

DLManagedTensor* to_dlpack_legacy(const Array& array, const ExportOptions& options) {
  return &(new Export<DLManagedTensor>(array, options, "to_dlpack_legacy"))->managed;
}

namespace detail {

template <class Managed>
bool is_own_export(const Managed& tensor) noexcept {
  return Export<Managed>::made(tensor);
}

template <class Managed>
Array array_behind(const Managed& tensor) {
  return is_own_export(tensor) ? static_cast<Export<Managed>*>(tensor.manager_ctx)
                                     ->array_if_unchanged(tensor.dl_tensor)
                               : Array();
}

template bool is_own_export(const DLManagedTensor&) noexcept;
template bool is_own_export(const DLManagedTensorVersioned&) noexcept;
template Array array_behind(const DLManagedTensor&);
template Array array_behind(const DLManagedTensorVersioned&);

}  // namespace detail
}  // namespace plait
