#pragma once

// `malloc` gives large blocks back to the system, so a loop of NumPy's calls can spend half its
// time on page faults. Plait's pool keeps them.

#include <nanobind/nanobind.h>

namespace plait::python {

namespace nb = nanobind;

/// While one lives, NumPy takes the memory of this thread's new arrays from Plait's pool, unless
/// the user has set a memory limit or an allocator of their own.
class PoolForNumpy {
 public:
  PoolForNumpy();
  PoolForNumpy(const PoolForNumpy&) = delete;
  PoolForNumpy& operator=(const PoolForNumpy&) = delete;
  ~PoolForNumpy();

 private:
  nb::object previous_;
};

/// Whether an ndarray's own memory is from the pool, and so has been charged to the budget.
[[nodiscard]] bool is_from_pool(nb::handle ndarray) noexcept;

/// Call once, after `import_numpy`.
void make_numpy_allocator();

}  // namespace plait::python
