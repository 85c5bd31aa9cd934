#include "plait/ops/detail/launch.h"

#include <algorithm>
#include <sstream>

#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/device_memory.h"

namespace plait::detail {
namespace {

std::string why_pushed(const char* name, std::span<const Operand> operands,
                       std::optional<InPlace::Stranger> stranger) {
  std::ostringstream text;
  text << name
       << " does not run in the body, but after all work that has been pushed so far, since ";
  if (!stranger)
    return text.str() + "only operators on the CPU run in a body, and only in one on the CPU";
  const auto [array, mode] = operands[stranger->index];
  if (stranger->made) {
    text << "other work has been pushed on";
  } else {
    text << "the operation did not declare that it " << (mode == Mode::read ? "reads" : "writes");
  }
  text << " the " << array->dtype() << " array of shape " << array->shape() << " (its "
       << (mode == Mode::read ? "input " + std::to_string(stranger->index) : "target") << ')';
  if (stranger->made) text << ", which may have been computed from an array that was not declared";
  return text.str();
}

}  // namespace

Route prepare_launch(const char* name, std::span<const Operand> operands,
                     const LaunchOptions& options, Access* accesses, Place* places) {
  Route route = {.engine = &engine_of(*operands[0].array, name)};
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
    accesses[i] = access_to(*array, mode, name);
    places[i] = {&memory, array->offset() * item_size(array->dtype())};
    route.lengthy = route.lengthy || array->size() > 16384;
    if (!memory.conflicts(mode)) continue;
    route.shared = true;
    if (DeviceMemory* shared = on_device(memory)) shared->foreign_streams().mark();
  }
  return route;
}

void before_push(const char* name, std::span<const Operand> operands, AccessList accesses,
                 const Route& route, const InPlace& attempt) {
  if (route.shared) require_wait(*route.engine, accesses, name);
  if (attempt.entangled())
    warn_about_body(*route.engine, [&] { return why_pushed(name, operands, attempt.stranger()); });
}

}  // namespace plait::detail
