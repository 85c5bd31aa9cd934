#include <plait/plait.h>

#include <cstdint>
#include <vector>

int main() {
  const std::vector<std::int64_t> expected = {0, 5};
  const plait::Array shared =
      plait::from_dlpack(plait::to_dlpack(plait::array<std::int64_t>({0, 5})));
  const auto squared = plait::matmul(shared * 1.0, shared).item<double>();
  return shared.to_vector<std::int64_t>() == expected && squared == 25 ? 0 : 1;
}
