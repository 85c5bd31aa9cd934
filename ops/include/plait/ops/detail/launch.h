#pragma once

// The one way in which an operator reaches the engine.

#include <array>
#include <cstddef>
#include <cstdint>
#include <source_location>
#include <span>
#include <utility>

#include "plait/engine/detail/in_place.h"
#include "plait/ops/array.h"
#include "plait/storage/detail/memory.h"

namespace plait::detail {

/// An array and what a kernel does with it.
struct Operand {
  const Array* array;
  Mode mode;
};

[[nodiscard]] inline Operand input(const Array& array) { return {&array, Mode::read}; }
/// The kernel sets every element.
[[nodiscard]] inline Operand output(const Array& array) { return {&array, Mode::overwrite}; }
/// The kernel reads the old elements, or sets only some.
[[nodiscard]] inline Operand updated(const Array& array) { return {&array, Mode::write}; }

/// Where an operand starts. The access list keeps the memory alive, so a closure needs no handle.
struct Place {
  Memory* memory;
  std::int64_t byte_offset;
};

struct LaunchOptions {
  /// The user's call, if known.
  std::source_location site = {};
  /// The operands must be there too, unless this is a transfer on the copy lane.
  Device device = {};
  Lane lane = Lane::compute;
};

struct Route {
  Engine* engine;
  bool shared = false;   ///< Whether foreign code could conflict with the operation.
  bool lengthy = false;  ///< As in `InPlaceOptions`.
};

/// Checks the operands and fills in an access and a place for each.
[[nodiscard]] Route prepare_launch(const char* name, std::span<const Operand> operands,
                                   const LaunchOptions& options, Access* accesses, Place* places);

/// For an operator that is to be pushed. Throws if that would need a wait that is forbidden, and
/// warns if it was meant to run in a body.
void before_push(const char* name, std::span<const Operand> operands, AccessList accesses,
                 const Route& route, const InPlace& attempt);

/// Pushes `kernel(context, data)`, where `data[i]` points at the first element of `operands[i]`.
/// The first operand must be one that the kernel writes. If foreign code shares an operand and
/// could conflict, this is also a wait for the operation. In a body that owns all the operands, it
/// runs the kernel instead.
///
/// Pushing allocates nothing if `16 * count + sizeof(kernel)` is within `closure_bytes`.
template <std::size_t count, class Kernel>
void launch(const char* name, const Operand (&operands)[count], Kernel kernel,
            const LaunchOptions& options = {}) {
  std::array<Access, count> accesses;
  std::array<Place, count> places;
  const Route route = prepare_launch(name, operands, options, accesses.data(), places.data());
  auto body = [places, kernel = std::move(kernel)](Context& context) {
    std::array<std::byte*, count> data;
    for (std::size_t i = 0; i < count; ++i) {
      data[i] = places[i].memory->data(&context) + places[i].byte_offset;
    }
    kernel(context, data.data());
  };
  InPlace own(*route.engine, accesses);
  if (own && options.device.is_cpu() && options.lane == Lane::compute)
    return own.run(body, {name, options.site, route.lengthy});
  own.give_up();
  if (route.shared || own.entangled()) before_push(name, operands, accesses, route, own);
  route.engine->push(accesses, std::move(body),
                     {.name = name, .device = options.device, .lane = options.lane}, options.site);
  // Another thread may have exported an operand while the push helped or slept.
  bool shared = route.shared;
  for (std::size_t i = 0; i < count; ++i)
    shared = shared || places[i].memory->conflicts(operands[i].mode);
  if (shared) route.engine->wait(*operands[0].array);
}

}  // namespace plait::detail
