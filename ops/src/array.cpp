#include "plait/ops/array.h"

#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/device_memory.h"

namespace plait {
namespace {

// A writable array repeats no element, so it covers its buffer if it is as large.
Access access_to(const Array& array, const detail::Memory& memory, Mode mode, const char* caller) {
  if (mode != Mode::read) detail::require_writable(array, caller);
  const bool partial = mode == Mode::overwrite && detail::byte_size(array) != memory.size();
  return {static_cast<const Var&>(array), partial ? Mode::write : mode};
}

Access access_to(const Array& array, Mode mode, const char* caller) {
  return access_to(array, detail::memory_of(array.buffer()), mode, caller);
}

}  // namespace

Engine& Array::engine() const { return detail::engine_of(*this, "engine"); }

void Array::require_one_element() const {
  detail::require_handle(*this, "item");
  if (size_ != 1) {
    detail::fail<ValueError>("item", "an array of shape ", shape_,
                             " is not one number; reduce it first");
  }
}

void Array::require_access(DType element, bool modifies, const char* caller) const {
  if (valid() && element != dtype_) {
    detail::fail<TypeError>(caller, "the array holds ", dtype_, ", not ", element);
  }
  if (modifies) detail::require_writable(*this, caller);
}

std::pair<Lease, void*> Array::acquire(bool modifies, std::source_location site) const {
  Lease turn =
      detail::engine_of(*this, "lease").acquire({modifies ? writes(*this) : reads(*this)}, site);
  return {std::move(turn), detail::first_element(*this)};
}

void Array::read(DType element, detail::FunctionRef<void*()> destination) const {
  Engine& engine = detail::engine_of(*this, "to_vector");
  if (!detail::holds_exactly(element, dtype_)) {
    detail::fail<TypeError>("to_vector", element, " cannot hold every ", dtype_,
                            "; ask for the array's own type, or convert it with astype");
  }
  const Lease turn = engine.acquire({reads(*this)});
  detail::gather(destination(), element, *this);
}

Access writes(const Array& array) { return access_to(array, Mode::write, "writes"); }
Access overwrites(const Array& array) { return access_to(array, Mode::overwrite, "overwrites"); }
Access commutes(const Array& array) { return access_to(array, Mode::commute, "commutes"); }

detail::Route detail::prepare_launch(const char* name, std::span<const Operand> operands,
                                     const LaunchOptions& options, Access* accesses,
                                     Place* places) {
  Route route = {.engine = &engine_of(*operands[0].array, name), .shared = false};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto [array, mode] = operands[i];
    if (i > 0 && &engine_of(*array, name) != route.engine) {
      fail<Error>(name, "the arrays live on different engines");
    }
    if (array->device() != options.device && options.lane == Lane::compute) {
      fail<Error>(name, "the arrays are on ", options.device, " and ", array->device(),
                  "; bring them to one device with .to(device)");
    }
    Memory& memory = memory_of(array->buffer());
    accesses[i] = access_to(*array, memory, mode, name);
    places[i] = {&memory, array->offset() * item_size(array->dtype())};
    if (!memory.conflicts(mode)) continue;
    route.shared = true;
    if (DeviceMemory* shared = on_device(memory)) shared->foreign_streams().mark();
  }
  if (route.shared) require_wait(*route.engine, std::span(accesses, operands.size()), name);
  return route;
}

}  // namespace plait
