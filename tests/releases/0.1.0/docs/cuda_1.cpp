#include <plait/plait.h>

#include <cassert>

int main() {
  if (plait::cuda_device_count() == 0) return 0;
  const plait::Device gpu = plait::Device::cuda(0);

  const plait::Array weights = plait::array<float>({1, 2, 3}).to(gpu);  // None of these waits.
  const plait::Array noise = plait::Rng(7).uniform({100, 3}, {.device = gpu});
  const plait::Array best = plait::max(noise * weights, 0).to(plait::Device::cpu());
  assert(plait::argmax(best).item<std::int64_t>() == 2);
}
