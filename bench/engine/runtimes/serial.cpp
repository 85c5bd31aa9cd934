// No runtime at all: what the bodies alone cost, and the reference for fingerprints.

#include "engine/workloads.h"

int main(int argc, char** argv) {
  bench::initialize(argc, argv);
  bench::SerialRuntime runtime;
  bench::add_streams(runtime, "streams", 1);
  bench::add_cholesky(runtime);
  return bench::run();
}
