#pragma once

// For Plait's own layers. It is not part of the supported interface.

#include <array>
#include <atomic>
#include <cstddef>
#include <new>
#include <utility>

namespace plait::detail {

/// Whether the program runs under AddressSanitizer or ThreadSanitizer, even if Plait was built
/// without it. Each request is then an exact allocation that is never reused, so that the one sees
/// every stray access, and the other takes no reuse for a race.
[[nodiscard]] bool sanitized() noexcept;

struct FreeBlock {
  FreeBlock* next;
};

inline void delete_blocks(FreeBlock* list) noexcept {
  while (list != nullptr) ::operator delete(std::exchange(list, list->next));
}
/// Full batches of free blocks of one size, which any thread may take.
using Shelf = std::array<std::atomic<FreeBlock*>, 48>;
/// One for each size, in words.
extern constinit std::array<Shelf, 256> shelves;

/// Frees what the shelves hold, which can be a few megabytes. Each thread keeps its own batches.
void empty_shelves() noexcept;

/// Memory for small objects that one thread makes and another destroys. `malloc` takes a lock for
/// each such object, which costs more than a small operation does. Here each thread keeps a batch
/// of free blocks, and full batches change threads through a shelf of bounded size, without a lock.
template <std::size_t size>
class Recycler {
 public:
  [[nodiscard]] static void* take() {
    Batch& batch = own_batch;
    if (batch.first == nullptr && !refill(batch)) return ::operator new(size);
    --batch.count;
    FreeBlock* taken = std::exchange(batch.first, batch.first->next);
    // The next block was last written on another core.
    for (std::size_t at = 0; at < size && batch.first != nullptr; at += 64) {
      __builtin_prefetch(reinterpret_cast<std::byte*>(batch.first) + at, 1);
    }
    return taken;
  }

  static void give(void* memory) noexcept {
    Batch& batch = own_batch;
    if (batch.count == batch_size) shelve(batch);
    if (batch.count == 0 && !may_keep()) return ::operator delete(memory);
    batch.first = ::new (memory) FreeBlock{batch.first};
    ++batch.count;
  }

 private:
  // A full shelf holds about half a megabyte of the large blocks.
  static constexpr int batch_size = size <= 512 ? 64 : 8;

  static_assert(size % sizeof(void*) == 0 &&
                size / sizeof(void*) < std::tuple_size_v<decltype(shelves)>);
  static constexpr Shelf& shelf = shelves[size / sizeof(void*)];

  struct Batch {
    FreeBlock* first;
    int count;
    bool thread_ended;
  };

  // Arranges to free the batch when this thread ends. Later destructors may still come here.
  static bool may_keep() noexcept {
    struct AtThreadEnd {
      ~AtThreadEnd() {
        discard(own_batch);
        own_batch.thread_ended = true;
      }
    };
    if (own_batch.thread_ended || sanitized()) return false;
    thread_local const AtThreadEnd at_end;
    return true;
  }

  static bool refill(Batch& batch) noexcept {
    for (std::atomic<FreeBlock*>& slot : shelf) {
      if (slot.load(std::memory_order_relaxed) == nullptr || !may_keep()) continue;
      batch.first = slot.exchange(nullptr, std::memory_order_acquire);  // Pairs with `shelve`.
      if (batch.first == nullptr) continue;
      batch.count = batch_size;
      return true;
    }
    return false;
  }

  static void shelve(Batch& batch) noexcept {
    for (std::atomic<FreeBlock*>& slot : shelf) {
      FreeBlock* empty = nullptr;
      if (slot.load(std::memory_order_relaxed) == nullptr &&
          slot.compare_exchange_strong(empty, batch.first, std::memory_order_release)) {
        batch.first = nullptr;
        break;
      }
    }
    discard(batch);
  }

  static void discard(Batch& batch) noexcept {
    delete_blocks(std::exchange(batch.first, nullptr));
    batch.count = 0;
  }

  static inline thread_local constinit Batch own_batch = {};
};

}  // namespace plait::detail
