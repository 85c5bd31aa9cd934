#pragma once

#include <cstdint>
#include <iosfwd>

namespace plait {

enum class DeviceType : std::uint8_t { cpu, cuda };

/// Where an operation runs, or memory lies. Each device's scheduler is made on first use: its
/// queues for a CPU device, and two streams for a CUDA device.
class Device {
 public:
  static constexpr int max_cpus = 64;
  static constexpr int max_cudas = 32;

  /// `cpu(0)`.
  constexpr Device() noexcept = default;
  /// Pushing to an index outside [0, max_cpus) is an error. All CPU devices share one memory.
  [[nodiscard]] static constexpr Device cpu(int index = 0) noexcept {
    return {DeviceType::cpu, index};
  }
  /// Using one that is not there throws `Error`, with the reason.
  [[nodiscard]] static constexpr Device cuda(int index = 0) noexcept {
    return {DeviceType::cuda, index};
  }

  [[nodiscard]] constexpr DeviceType type() const noexcept { return type_; }
  [[nodiscard]] constexpr bool is_cpu() const noexcept { return type_ == DeviceType::cpu; }
  [[nodiscard]] constexpr int index() const noexcept { return index_; }
  bool operator==(const Device&) const = default;

 private:
  constexpr Device(DeviceType type, int index) noexcept : index_(index), type_(type) {}

  int index_ = 0;
  DeviceType type_ = DeviceType::cpu;
};

/// Prints as `cuda(0)`.
std::ostream& operator<<(std::ostream& stream, Device device);

}  // namespace plait
