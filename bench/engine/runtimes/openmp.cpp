// OpenMP tasks with `depend`, made by one thread of a team. Built with GCC and with LLVM, and
// configured by the OMP_* environment variables.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/workloads.h"

namespace {

using bench::Id;
using bench::Ids;

class Session {
 public:
  explicit Session(std::size_t variables) : tokens_(variables) {}

  template <std::size_t count>
  void push(Ids<count> reads, Ids<1> write, auto body) {
    // A clause with an iterator would cover all four cases, but builds its list at run time.
    if constexpr (count == 0) {
#pragma omp task firstprivate(body) depend(inout : *at(write[0]))
      body();
    } else if constexpr (count == 1) {
#pragma omp task firstprivate(body) depend(in : *at(reads[0])) depend(inout : *at(write[0]))
      body();
    } else if constexpr (count == 2) {
#pragma omp task firstprivate(body) depend(in : *at(reads[0]), *at(reads[1])) \
    depend(inout : *at(write[0]))
      body();
    } else {
      static_assert(count == 3);
#pragma omp task firstprivate(body) depend(in : *at(reads[0]), *at(reads[1]), *at(reads[2])) \
    depend(inout : *at(write[0]))
      body();
    }
  }

  void wait(Id id) {
#pragma omp taskwait depend(inout : *at(id))
  }

  static void wait_all() {
#pragma omp taskwait
  }

 private:
  std::uint64_t* at(Id id) { return &tokens_[id]; }

  std::vector<std::uint64_t> tokens_;  // A dependency is on an address.
};

struct Runtime {
  static void drive(std::size_t variables, const auto& program) {
    Session session(variables);
#pragma omp parallel
#pragma omp single
    program(session);
  }
};

}  // namespace

int main(int argc, char** argv) {
  bench::initialize(argc, argv);
  Runtime runtime;
  // With OMP_PROC_BIND, this thread's affinity mask is already down to one core.
  int threads = 0;
#pragma omp parallel reduction(+ : threads)
  ++threads;
  bench::add_workloads(runtime, threads);
  return bench::run();
}
