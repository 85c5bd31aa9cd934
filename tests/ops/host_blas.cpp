// A host that links OpenBLAS too keeps its settings, and Plait's products run on Plait's threads.

#include <cblas.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <iterator>

#include "plait/ops.h"

namespace {

void require(bool condition, const char* fault) {
  if (condition) return;
  std::cerr << fault << '\n';
  std::_Exit(1);
}

auto threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

// Plait's copy must have started before a global's initialiser uses it.
const double early = [] {
  plait::Engine engine({.schedule = plait::Schedule::serial});
  const plait::Array x = plait::ones({64, 64}, plait::DType::float64, engine);
  return plait::matmul(x, x).to_vector<double>()[0];
}();

}  // namespace

// Stops the threads of the host's OpenBLAS, as it does before a fork. Any threaded call to it would
// start them again.
extern "C" int blas_thread_shutdown_();  // NOLINT(readability-identifier-naming)

int main() {
  require(early == 64, "the product before main is wrong");
  openblas_set_num_threads(3);
  blas_thread_shutdown_();
  plait::Engine engine({.schedule = plait::Schedule::serial});
  const plait::Array x = plait::ones({512, 512}, plait::DType::float32, engine);
  require(plait::all(plait::matmul(x, x) == 512).to_vector<bool>()[0], "the product is wrong");
  require(openblas_get_num_threads() == 3, "the host's thread count has changed");
  std::cout << "threads: " << threads() << '\n';
}
