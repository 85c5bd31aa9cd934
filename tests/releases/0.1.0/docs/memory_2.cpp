#include <dlpack/dlpack.h>
#include <plait/plait.h>

#include <cassert>

int main() {
  DLManagedTensorVersioned* tensor = plait::to_dlpack(plait::array<std::int64_t>({0, 5}));
  // No handle is left. The tensor keeps its data, shape and strides alive.
  assert(tensor->dl_tensor.shape[0] == 2);
  const plait::Array back = plait::from_dlpack(tensor);  // Takes ownership.
  assert(back.to_vector<std::int64_t>()[1] == 5);
}
