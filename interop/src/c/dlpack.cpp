// The C interface's DLPack exchange.

#include <dlpack/dlpack.h>

#include <optional>
#include <utility>

#include "handles.h"
#include "status.h"

namespace plait::detail::c {
namespace {

// True or false if one of the two flags is set.
std::optional<bool> choice(int flags, int yes, int no) {
  constexpr int known = 2 * PLAIT_DLPACK_DEFERRED - PLAIT_DLPACK_READ_ONLY;
  if ((flags & ~known) != 0 || (flags & (yes | no)) == (yes | no)) {
    fail<ValueError>("flags", flags, " has an unknown flag, or two that contradict each other");
  }
  return (flags & (yes | no)) == 0 ? std::nullopt : std::optional((flags & yes) != 0);
}

Sharing sharing_from(int flags) {
  return (flags & PLAIT_DLPACK_DEFERRED) != 0 ? Sharing::deferred : Sharing::coherent;
}

template <class Managed>
plait_status export_tensor(Managed* (*make)(const Array&, const ExportOptions&),
                           const plait_array* array, int flags, Managed** tensor) {
  return guarded([&] {
    Managed*& result = cleared(tensor, "tensor");
    if ((flags & PLAIT_DLPACK_WRITABLE) != 0)
      fail<ValueError>("flags", "PLAIT_DLPACK_WRITABLE is for imports");
    result = make(required(array, "array").array,
                  {.read_only = (flags & PLAIT_DLPACK_READ_ONLY) != 0,
                   .copy = choice(flags, PLAIT_DLPACK_COPY, PLAIT_DLPACK_NO_COPY),
                   .sharing = sharing_from(flags)});
  });
}

template <class Managed>
plait_status import_tensor(plait_engine* engine, Managed* tensor, int flags, plait_array** array) {
  const plait_status status = guarded([&] {
    plait_array*& result = cleared(array, "array");
    const ImportOptions options = {
        .read_only = choice(flags, PLAIT_DLPACK_READ_ONLY, PLAIT_DLPACK_WRITABLE),
        .copy = choice(flags, PLAIT_DLPACK_COPY, PLAIT_DLPACK_NO_COPY),
        .sharing = sharing_from(flags),
        .engine = engine != nullptr ? &engine->engine : nullptr};
    result = new plait_array(from_dlpack(std::exchange(tensor, nullptr), options));
  });
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
  return status;
}

}  // namespace
}  // namespace plait::detail::c

using namespace plait;
using namespace plait::detail::c;

plait_status plait_to_dlpack(const plait_array* array, int flags,
                             DLManagedTensorVersioned** tensor) {
  return export_tensor(to_dlpack, array, flags, tensor);
}

plait_status plait_to_dlpack_legacy(const plait_array* array, int flags, DLManagedTensor** tensor) {
  return export_tensor(to_dlpack_legacy, array, flags, tensor);
}

plait_status plait_from_dlpack(plait_engine* engine, DLManagedTensorVersioned* tensor, int flags,
                               plait_array** array) {
  return import_tensor(engine, tensor, flags, array);
}

plait_status plait_from_dlpack_legacy(plait_engine* engine, DLManagedTensor* tensor, int flags,
                                      plait_array** array) {
  return import_tensor(engine, tensor, flags, array);
}
