// DLPack's Python protocol.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "numpy_api.h"
#include "plait/interop/detail/tensors.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;
using detail::versioned;
using namespace nb::literals;
using Pair = std::optional<std::pair<int, int>>;

std::pair<int, int> pair_of(Device device) {
  const DLDevice described = detail::describe(device);
  return {described.device_type, described.device_id};
}

template <class Managed>
constexpr const char* fresh_name = versioned<Managed> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* used_name = versioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

template <class Managed>
Managed* tensor_in(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, fresh_name<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, fresh_name<Managed>));
}

template <class Managed>
nb::capsule capsule_of(Managed* tensor) {
  PyObject* capsule = PyCapsule_New(tensor, fresh_name<Managed>, [](PyObject* self) {
    if (auto* unconsumed = tensor_in<Managed>(self)) unconsumed->deleter(unconsumed);
  });
  if (capsule != nullptr) return nb::steal<nb::capsule>(capsule);
  tensor->deleter(tensor);
  nb::raise_python_error();
}

// Wraps a tensor with a deleter that any thread may call. NumPy's and PyTorch's deleters take the
// GIL, which would stall a worker, or abort the process during exit.
template <class Managed>
Managed* with_safe_deleter(Managed* tensor) {
  auto* wrapper = new Managed(*tensor);
  wrapper->manager_ctx = tensor;
  wrapper->deleter = [](Managed* self) {
    const auto call_deleter = [](void* inner) {
      static_cast<Managed*>(inner)->deleter(static_cast<Managed*>(inner));
    };
    dispose_with_gil(call_deleter, self->manager_ctx);
    delete self;
  };
  return wrapper;
}

template <class Managed>
Array consume(nb::handle capsule, Managed* tensor, ImportOptions options) {
  bool readable = true;  // Another major version has another layout, and is refused at once.
  if constexpr (versioned<Managed>) readable = tensor->version.major == DLPACK_MAJOR_VERSION;
  if (readable && !detail::is_own_export(*tensor) && tensor->deleter != nullptr) {
    tensor = with_safe_deleter(tensor);
  }
  // A legacy export of Plait's knows whether it is read-only, though its struct cannot say so.
  if (!versioned<Managed> && detail::is_own_export(*tensor) && options.read_only == false)
    options.read_only.reset();
  PyCapsule_SetName(capsule.ptr(), used_name<Managed>);
  return from_dlpack(tensor, options);
}

// DLPack's number for a CUDA stream.
void* stream_from(std::optional<std::intptr_t> number, const char* caller) {
  if (number && (*number == 0 || *number < -1)) {
    fail<ValueError>(caller, "stream is ", *number,
                     ", but must be a CUDA stream's address, None or ",
                     "1 for the legacy default stream, 2 for the thread's own, or -1 for none");
  }
  return reinterpret_cast<void*>(number.value_or(1));  // NOLINT(performance-no-int-to-ptr)
}

// DLPack cannot describe a mask or a lazy negation, and NumPy and PyTorch export the bare memory.
void refuse_hidden_meaning(nb::handle source) {
  refuse_masked(source);
  if (nb::hasattr(source, "is_neg") && call(source.attr("is_neg")).is(Py_True)) {
    fail<BufferError>("from_dlpack", "the tensor has its negative bit set, so its memory holds ",
                      "other values than it does; use tensor.resolve_neg()");
  }
}

bool can_use(std::int64_t device_type) {
  if (device_type == kDLCUDA) return cuda_device_count() > 0;
  return device_type == kDLCPU || device_type == kDLCUDAHost || device_type == kDLROCMHost;
}

// Asks the producer to bring its data to the host. Invalid if it cannot.
nb::object host_capsule_from(nb::handle method, nb::handle version, std::optional<bool> copy) {
  try {
    return call(method, "max_version"_a = version, "dl_device"_a = pair_of({}), "copy"_a = copy);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_BufferError) &&
        !error.matches(PyExc_NotImplementedError)) {
      throw;
    }
  }
  return {};
}

nb::object export_method_of(nb::handle source, std::int64_t device_type) {
  nb::object method = source.attr("__dlpack__");
  if (device_type != kDLCUDA) return method;
  return call(nb::module_::import_("plait._adapters").attr("on_own_device"), source, method);
}

// A producer may refuse any keyword, so it is asked only for what Plait cannot do itself.
nb::object capsule_from(nb::handle source, void* stream, const Request& request) {
  if (const Array* const own = array_in(source)) {  // A copy's read-only flag is heeded here.
    const auto copy = request.copy == false ? request.copy : std::nullopt;
    return capsule_of(to_dlpack(*own, {.copy = copy, .stream = stream}));
  }
  refuse_hidden_meaning(source);
  std::int64_t device_type = kDLCPU;
  if (nb::hasattr(source, "__dlpack_device__")) {
    const nb::object given = call(source.attr("__dlpack_device__"))[0];
    nb::try_cast(given, device_type);
  }
  const nb::object method = export_method_of(source, device_type);
  const nb::tuple version = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
  if (request.device && request.device->is_cpu() && !can_use(device_type)) {
    if (nb::object capsule = host_capsule_from(method, version, request.copy)) return capsule;
  }
  nb::dict legacy;  // The keywords that DLPack had before 1.0.
  if (device_type == kDLCUDA) {
    legacy["stream"] = stream != nullptr ? reinterpret_cast<std::intptr_t>(stream) : 1;
  }
  try {
    // Plait makes its own copies, which are aligned and count against the budget.
    return request.copy == false
               ? call(method, "max_version"_a = version, "copy"_a = false, **legacy)
               : call(method, "max_version"_a = version, **legacy);
  } catch (const nb::python_error& error) {
    // DLPack cannot describe every layout, such as that of a field of records, but it can a copy.
    if (request.copy == true && error.matches(PyExc_BufferError) && PyArray_Check(source.ptr()))
      return call(call(source.attr("copy")).attr("__dlpack__"), "max_version"_a = version);
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return call(method, **legacy);
}

nb::capsule export_as(Array array, std::optional<std::intptr_t> stream, Pair max_version,
                      Pair device, ExportOptions options) {
  const char* caller = "__dlpack__";
  if (device && device != pair_of(array.device())) {
    if (device != pair_of({}) || options.copy == false) {
      fail<BufferError>(caller, "the array is on ", name_of(array.device()),
                        " and cannot go to device (", device->first, ", ", device->second,
                        "); move it with .to(device)");
    }
    array = array.to({});
    options.copy = true;
  }
  if (array.device().is_cpu() && stream)
    fail<ValueError>(caller, "stream must be None for CPU memory");
  options.stream = stream_from(stream, caller);
  // PyTorch would write to a copy that is flagged read-only, and that write would be lost.
  if (!options.copy && !options.read_only && !array.read_only()) options.copy = false;
  if (max_version && max_version->first >= DLPACK_MAJOR_VERSION) {
    return capsule_of(to_dlpack(array, options));
  }
  return capsule_of(to_dlpack_legacy(array, options));
}

struct SharingLike : Argument {
  static constexpr auto name = nb::detail::const_name("typing.Literal['coherent', 'deferred']");

  operator Sharing() const {
    std::string_view text;
    if (nb::try_cast(object, text) && text == "coherent") return Sharing::coherent;
    if (text == "deferred") return Sharing::deferred;
    fail<ValueError>("sharing", "expected 'coherent' or 'deferred', not ",
                     nb::repr(object).c_str());
  }
};

struct Offer {
  Array array;
  ExportOptions options;
};

template <class Producer, class Unpack>
void bind_protocol(nb::class_<Producer>& producer, Unpack /*unpack*/) {
  producer.def(
      "__dlpack__",
      [](const Producer& self, std::optional<std::intptr_t> stream, Pair max_version, Pair device,
         std::optional<bool> copy) {
        Offer offer = Unpack()(self);
        offer.options.copy = copy;
        return export_as(offer.array, stream, max_version, device, offer.options);
      },
      nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
      "dl_device"_a = nb::none(), "copy"_a = nb::none(),
      "Waits for pending work on the array, and returns a DLPack capsule.");
  producer.def(
      "__dlpack_device__",
      [](const Producer& self) { return pair_of(Unpack()(self).array.device()); },
      "(1, 0) for the CPU, and (2, N) for cuda:N.");
}

}  // namespace

Array import_from(nb::handle source, const ImportOptions& options, const Request& request) {
  dispose_pending();  // So that a loop of imports frees them as fast as it makes them.
  const nb::object capsule = PyCapsule_CheckExact(source.ptr())
                                 ? nb::borrow(source)
                                 : capsule_from(source, options.stream, request);
  if (auto* tensor = tensor_in<DLManagedTensorVersioned>(capsule.ptr())) {
    return consume(capsule, tensor, options);
  }
  if (auto* tensor = tensor_in<DLManagedTensor>(capsule.ptr())) {
    return consume(capsule, tensor, options);
  }
  fail<ValueError>("from_dlpack", nb::repr(capsule).c_str(),
                   " is not an unused DLPack capsule; a capsule can be consumed only once");
}

void bind_sharing(nb::module_& module, nb::class_<Array>& array) {
  bind_protocol(array, [](const Array& self) { return Offer{self, {}}; });
  nb::class_<Offer> offer(module, "Offer", "An array with options for export, from `offer`.");
  bind_protocol(offer, [](const Offer& self) { return self; });

  module.def(
      "offer",
      [](const Array& x, bool read_only, SharingLike sharing) {
        return Offer{x, {.read_only = read_only, .sharing = sharing}};
      },
      "x"_a, nb::kw_only(), "read_only"_a = false, "sharing"_a = "coherent",
      "What to give another library's from_dlpack in place of x, to choose how it is shared.\n\n"
      "With read_only, the consumer will only read. With sharing='deferred', operators on x stay "
      "asynchronous, and the consumer must not touch the memory until a wait.");
  module.def(
      "from_dlpack",
      [](nb::handle x, DeviceLike device, std::optional<bool> copy, SharingLike sharing,
         std::optional<bool> read_only, std::optional<std::intptr_t> stream) {
        const Array imported = import_from(x,
                                           {.read_only = read_only,
                                            .copy = copy,
                                            .sharing = sharing,
                                            .stream = stream_from(stream, "from_dlpack")},
                                           {device.if_given(), copy});
        return moved(imported, device.value_or(imported.device()), copy, "from_dlpack");
      },
      "x"_a, nb::kw_only(), "device"_a = nb::none(), "copy"_a = nb::none(),
      "sharing"_a = "coherent", "read_only"_a = nb::none(), "stream"_a = nb::none(),
      "An array over the memory of x, which has __dlpack__ or is a DLPack capsule.\n\n"
      "Operators on it finish before they return, unless sharing='deferred' promises that nothing "
      "else touches the memory until a wait. A legacy tensor has no read-only flag, and is taken "
      "to be read-only unless read_only=False. On a CUDA device, operators run after what the "
      "other library has queued on stream, by default the default one.");
}

}  // namespace plait::python
