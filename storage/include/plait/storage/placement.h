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

}  // namespace plait
