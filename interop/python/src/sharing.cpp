// DLPack's Python protocol.

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include <concepts>
#include <optional>
#include <string_view>
#include <utility>

#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;
using namespace nb::literals;
using Pair = std::optional<std::pair<int, int>>;

constexpr std::pair<int, int> cpu = {kDLCPU, 0};

template <class Managed>
constexpr bool versioned = std::same_as<Managed, DLManagedTensorVersioned>;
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

// The same tensor, with a deleter that any thread may call. NumPy's and PyTorch's own take the GIL,
// which would stall a worker, or abort the process during exit.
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
Array consume(nb::handle capsule, Managed* tensor, ImportOptions options, bool writable) {
  bool readable = true;  // Another major version has another layout, and is refused at once.
  if constexpr (versioned<Managed>) readable = tensor->version.major == DLPACK_MAJOR_VERSION;
  if (readable && !detail::is_own_export(*tensor)) {
    if (writable && !versioned<Managed>) options.read_only = false;
    if (tensor->deleter != nullptr) tensor = with_safe_deleter(tensor);
  }
  PyCapsule_SetName(capsule.ptr(), used_name<Managed>);
  return from_dlpack(tensor, options);
}

nb::object capsule_from(nb::handle source, std::optional<bool> copy) {
  const nb::object method = source.attr("__dlpack__");
  const nb::tuple version = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
  try {
    // Plait makes its own copies, which are aligned and count against the budget.
    return copy == false ? call(method, "max_version"_a = version, "copy"_a = false)
                         : call(method, "max_version"_a = version);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return call(method);  // It predates DLPack 1.0.
}

nb::capsule export_as(const Array& array, nb::handle stream, Pair max_version, Pair device,
                      const ExportOptions& options) {
  if (!stream.is_none()) fail<ValueError>("__dlpack__", "stream must be None for CPU memory");
  if (device && device != cpu) {
    fail<BufferError>("__dlpack__", "the array is on the CPU, (1, 0), and cannot go to device (",
                      device->first, ", ", device->second, ")");
  }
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
      [](const Producer& self, nb::handle stream, Pair max_version, Pair device,
         std::optional<bool> copy) {
        Offer offer = Unpack()(self);
        offer.options.copy = copy;
        return export_as(offer.array, stream, max_version, device, offer.options);
      },
      nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
      "dl_device"_a = nb::none(), "copy"_a = nb::none(),
      "Waits for pending work on the array, and returns a DLPack capsule.");
  producer.def("__dlpack_device__", [](const Producer&) { return cpu; }, "The CPU: (1, 0).");
}

}  // namespace

Array import_from(nb::handle source, ImportOptions options, bool writable) {
  dispose_pending();  // So that a loop of imports frees them as fast as it makes them.
  const nb::object capsule =
      PyCapsule_CheckExact(source.ptr()) ? nb::borrow(source) : capsule_from(source, options.copy);
  if (auto* tensor = tensor_in<DLManagedTensorVersioned>(capsule.ptr())) {
    return consume(capsule, tensor, options, writable);
  }
  if (auto* tensor = tensor_in<DLManagedTensor>(capsule.ptr())) {
    return consume(capsule, tensor, options, writable);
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
      [](nb::handle x, std::optional<std::string_view> device, std::optional<bool> copy,
         SharingLike sharing, bool writable) {
        if (device && device != "cpu")
          fail<ValueError>("from_dlpack", "the device is 'cpu' or None, not '", *device, "'");
        return import_from(x, {.copy = copy, .sharing = sharing}, writable);
      },
      "x"_a, nb::kw_only(), "device"_a = nb::none(), "copy"_a = nb::none(),
      "sharing"_a = "coherent", "legacy_writable"_a = false,
      "An array over the memory of x, which has __dlpack__ or is a DLPack capsule.\n\n"
      "Operators on it finish before they return, unless sharing='deferred' promises that nothing "
      "else touches the memory until a wait. A legacy tensor has no read-only flag, and is taken "
      "to be read-only unless legacy_writable is set.");
}

}  // namespace plait::python
