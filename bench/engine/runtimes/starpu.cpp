// StarPU's implicit data dependencies, on handles without data, so that it manages no memory.
// Tasks are filled in directly, which is cheaper than starpu_task_insert.
//
// Configurations: a worker on every core ("default"), or one core left to the submitting thread
// ("spare-core"). STARPU_SCHED chooses the scheduler.

#include <starpu.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <vector>

#include "engine/lengths.h"
#include "engine/workloads.h"

namespace {

using bench::Id;
using bench::Ids;

template <class Body>
starpu_codelet make_codelet(int reads) {
  starpu_codelet codelet;
  starpu_codelet_init(&codelet);
  codelet.where = STARPU_CPU;
  codelet.cpu_funcs[0] = [](void** /*buffers*/, void* body) { (*static_cast<Body*>(body))(); };
  codelet.nbuffers = reads + 1;
  std::fill_n(codelet.modes, reads, STARPU_R);
  codelet.modes[reads] = STARPU_RW;
  return codelet;
}

class Session {
 public:
  explicit Session(std::size_t variables) : handles_(variables) {
    for (starpu_data_handle_t& handle : handles_) starpu_void_data_register(&handle);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    for (starpu_data_handle_t handle : handles_) starpu_data_unregister(handle);
  }

  template <std::size_t count, class Body>
  void push(Ids<count> reads, Ids<1> write, const Body& body) {
    static starpu_codelet codelet = make_codelet<Body>(count);
    starpu_task* task = starpu_task_create();
    task->cl = &codelet;
    std::ranges::transform(reads, task->handles, [&](Id id) { return handles_[id]; });
    task->handles[count] = handles_[write[0]];
    task->cl_arg = ::new (std::malloc(sizeof(Body))) Body(body);
    task->cl_arg_size = sizeof(Body);
    task->cl_arg_free = 1;
    bench::check(starpu_task_submit(task) == 0, "StarPU refused a task");
  }

  void wait(Id id) {
    bench::check(starpu_data_acquire(handles_[id], STARPU_R) == 0, "StarPU refused to acquire");
    starpu_data_release(handles_[id]);
  }

  static void wait_all() { starpu_task_wait_for_all(); }

 private:
  std::vector<starpu_data_handle_t> handles_;
};

using Runtime = bench::PlainRuntime<Session>;

}  // namespace

int main(int argc, char** argv) {
  const bool spare = bench::initialize(argc, argv, {"default", "spare-core"}) == "spare-core";
  const int cores = bench::cores();

  starpu_conf configuration;
  starpu_conf_init(&configuration);
  configuration.ncpus = spare ? std::max(1, cores - 1) : cores;
  configuration.ncuda = 0;
  configuration.nopencl = 0;
  bench::check(starpu_init(&configuration) == 0, "StarPU did not start");

  Runtime runtime;
  bench::add_workloads(runtime, cores);
  bench::add_lengths(runtime);
  const int status = bench::run();
  starpu_shutdown();
  return status;
}
