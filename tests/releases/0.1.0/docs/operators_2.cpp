#include <plait/plait.h>

#include <algorithm>
#include <cassert>

plait::Array leaky_relu(const plait::Array& input, float slope) {
  if (input.dtype() != plait::DType::float32) throw plait::TypeError("leaky_relu: expected float32");
  const plait::Array x = input.contiguous() ? input : plait::copy(input);
  const plait::Array y = plait::empty_like(x);
  const auto body = [x, y, slope](plait::Context& context) {
    const float* from = x.data<const float>(context);
    float* to = y.data<float>(context);
    context.parallel_for(x.size(), 1 << 15, [=](std::int64_t i, std::int64_t end) {
      for (; i < end; ++i) to[i] = std::max(from[i], slope * from[i]);
    });
  };
  x.engine().push({plait::reads(x), plait::overwrites(y)}, body, {.name = "leaky_relu"});
  return y;
}

int main() {
  const plait::Array y = leaky_relu(plait::flip(plait::array<float>({-4, 3})), 0.5F);
  assert((y.to_vector<float>() == std::vector<float>{3, -2}));
}
