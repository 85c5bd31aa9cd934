#include "plait/engine/detail/recycler.h"

namespace plait::detail {

constinit std::array<Shelf, 256> shelves = {};

void empty_shelves() noexcept {
  for (Shelf& shelf : shelves) {
    for (std::atomic<FreeBlock*>& slot : shelf) {
      if (slot.load(std::memory_order_relaxed) == nullptr) continue;
      delete_blocks(slot.exchange(nullptr, std::memory_order_acquire));  // Pairs with `shelve`.
    }
  }
}

}  // namespace plait::detail
