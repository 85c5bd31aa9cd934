#pragma once

#include "plait/engine.h"

namespace plait {

/// Where a new buffer or array lives. Give an engine, a device, or `{engine, device}`. It borrows
/// the engine, so use it only as a parameter.
class Placement {
 public:
  Placement(Engine& engine, Device device = {}) noexcept
      : engine_(&engine), device_(device.is_cpu() ? Device() : device) {}
  /// On the default engine.
  Placement(Device device) : Placement(default_engine(), device) {}

  [[nodiscard]] Engine& engine() const noexcept { return *engine_; }
  /// `cpu(0)` stands for the memory of all CPU devices.
  [[nodiscard]] Device device() const noexcept { return device_; }

 private:
  Engine* engine_;
  Device device_;
};

/// How many CUDA devices there are: 0 if there is no driver, or it cannot start. The first call
/// loads the driver, as the first use of a device does.
[[nodiscard]] int cuda_device_count();

namespace detail {
bool offer_cuda() noexcept;
/// Including this header is what gives engines their CUDA devices, however the program is linked.
inline const bool cuda_offered = offer_cuda();
}  // namespace detail

}  // namespace plait
