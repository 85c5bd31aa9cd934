#include "numpy_memory.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>

#include "numpy_api.h"
#include "plait/storage/detail/memory.h"

namespace plait::python {
namespace {

using detail::Memory;

// Each block starts with a pointer to its `Memory`, since NumPy does not always know a block's
// size.
constexpr std::size_t block_header = detail::memory_alignment;

Memory*& owner_of_block(void* data) noexcept {
  return *reinterpret_cast<Memory**>(static_cast<std::byte*>(data) - block_header);
}

void* new_block(std::size_t count, std::size_t size, bool zeroed) noexcept try {
  if (__builtin_mul_overflow(count, size, &size) || size > PY_SSIZE_T_MAX) return nullptr;
  std::unique_ptr<Memory> memory = Memory::make(block_header + size);
  const bool needs_clearing = zeroed && !memory->allocate_zeroed();
  std::byte* const data = memory->data() + block_header;
  if (needs_clearing) std::memset(data, 0, size);
  owner_of_block(data) = memory.release();
  return data;
} catch (const std::exception&) {
  return nullptr;  // NumPy raises `MemoryError`.
}

void free_block(void* /*context*/, void* data, std::size_t /*size*/) noexcept {
  if (data != nullptr) delete owner_of_block(data);
}

void* resize_block(void* context, void* data, std::size_t size) noexcept {
  void* const resized = new_block(1, size, false);
  if (resized == nullptr || data == nullptr) return resized;
  std::memcpy(resized, data, std::min(size, owner_of_block(data)->size() - block_header));
  free_block(context, data, 0);
  return resized;
}

constinit PyObject* pool_handler = nullptr;

}  // namespace

void make_numpy_allocator() {
  static PyDataMem_Handler handler = {
      "plait",
      1,
      {nullptr, [](void*, std::size_t size) { return new_block(1, size, false); },
       [](void*, std::size_t count, std::size_t size) { return new_block(count, size, true); },
       resize_block, free_block}};
  pool_handler = checked(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
}

PoolForNumpy::PoolForNumpy() {
  if (!detail::has_memory_limit() && checked(PyDataMem_GetHandler()).is(PyDataMem_DefaultHandler))
    previous_ = checked(PyDataMem_SetHandler(pool_handler));
}

PoolForNumpy::~PoolForNumpy() {
  if (!previous_) return;
  const nb::error_scope keep_the_error;
  Py_XDECREF(PyDataMem_SetHandler(previous_.ptr()));
}

bool is_from_pool(nb::handle ndarray) noexcept {
  return PyArray_HANDLER(as_ndarray(ndarray)) == pool_handler;
}

}  // namespace plait::python
