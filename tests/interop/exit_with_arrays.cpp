// Returns from main with work queued, and uses an array and an export after the default engine has
// ended. It exits with 0 if they hold the right values.

#include <dlpack/dlpack.h>

#include <cstdint>
#include <cstdlib>
#include <vector>

#include "plait/plait.h"

namespace {

// Made before the default engine, and so destroyed after it.
struct Survivors {
  ~Survivors() {
    const bool right = array.to_vector<std::int64_t>() == std::vector<std::int64_t>(1000, 99) &&
                       *static_cast<std::int64_t*>(tensor->dl_tensor.data) == 7;
    tensor->deleter(tensor);
    if (!right) std::_Exit(1);
  }

  plait::Array array;
  DLManagedTensorVersioned* tensor = nullptr;
} survivors;

}  // namespace

int main() {
  survivors.tensor = plait::to_dlpack(plait::full({1000}, 7));
  survivors.array = plait::zeros({1000}, plait::DType::int64);
  for (int i = 0; i < 100; ++i) plait::assign(survivors.array, plait::full({1000}, i));
}
