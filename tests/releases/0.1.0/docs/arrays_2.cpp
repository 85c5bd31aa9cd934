#include <plait/plait.h>

#include <cassert>

int main() {
  const plait::Array z = plait::zeros({2, 3}, plait::DType::float32);
  plait::default_engine().push({plait::writes(z)}, [z](plait::Context& context) {
    z.data<float>(context)[0] = 1;
  });
  const auto elements = z.lease<const float>();  // Waits for the write.
  assert(elements[0] == 1);
}
