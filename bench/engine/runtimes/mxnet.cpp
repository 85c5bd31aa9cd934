// MXNet's engine, through the C interface of its wheel. That has no variables of its own, so each
// is an array that is never allocated. MXNET_CPU_WORKER_NTHREADS sets the number of workers.

#include <mxnet/c_api.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/lengths.h"
#include "engine/workloads.h"

namespace {

using bench::Id;
using bench::Ids;

constexpr std::array<std::int32_t, 2> cpu = {1, 0};  // An `mxnet::Context`.

void check(int status) { bench::check(status == 0, status == 0 ? "" : MXGetLastError()); }

class Session {
 public:
  explicit Session(std::size_t variables) : arrays_(variables) {
    const std::uint32_t length = 1;
    for (NDArrayHandle& array : arrays_)
      check(MXNDArrayCreate(&length, 1, cpu[0], cpu[1], 1, &array));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    for (NDArrayHandle array : arrays_) check(MXNDArrayFree(array));
    wait_all();
  }

  template <std::size_t count, class Body>
  void push(Ids<count> reads, Ids<1> write, const Body& body) {
    std::array<NDArrayHandle, count> inputs;
    std::ranges::transform(reads, inputs.begin(), [&](Id id) { return arrays_[id]; });
    check(MXEnginePushSyncND([](void* /*context*/, void* copy) { (*static_cast<Body*>(copy))(); },
                             new Body(body), [](void* copy) { delete static_cast<Body*>(copy); },
                             cpu.data(), inputs.data(), count, &arrays_[write[0]], 1));
  }

  void wait(Id id) { check(MXNDArrayWaitToRead(arrays_[id])); }
  static void wait_all() { check(MXNDArrayWaitAll()); }

 private:
  std::vector<NDArrayHandle> arrays_;
};

using Runtime = bench::PlainRuntime<Session>;

}  // namespace

int main(int argc, char** argv) {
  bench::initialize(argc, argv);
  Runtime runtime;
  bench::add_workloads(runtime, bench::cores());
  bench::add_lengths(runtime);
  const int status = bench::run();
  check(MXNotifyShutdown());
  return status;
}
