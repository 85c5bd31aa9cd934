#pragma once

namespace plait {

/// How many CUDA devices there are: 0 if there is no driver, or it cannot start. The first call
/// loads the driver, as the first use of a device does.
[[nodiscard]] int cuda_device_count();

namespace detail {
bool offer_cuda() noexcept;
/// Including this header is what gives engines their CUDA devices, however the program is linked.
inline const bool cuda_offered = offer_cuda();
}  // namespace detail

}  // namespace plait
