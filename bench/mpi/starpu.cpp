// The flows under `starpu_mpi_task_insert`, with its cache of copies. STARPU_SCHED chooses the
// scheduler.

#include <starpu_mpi.h>

#include <tuple>

#include "mpi/flows.h"

namespace {

class OnStarPu {
 public:
  explicit OnStarPu(const bench::Tiles& tiles) : blocks_(tiles.blocks), handles_(blocks_.size()) {
    for (std::size_t id = 0; id < blocks_.size(); ++id) {
      const bool own = tiles.owners[id] == bench::rank();
      starpu_vector_data_register(&handles_[id], own ? STARPU_MAIN_RAM : -1,
                                  own ? reinterpret_cast<std::uintptr_t>(blocks_[id].data()) : 0,
                                  tiles.side * tiles.side, sizeof(double));
      starpu_mpi_data_register(handles_[id], static_cast<starpu_mpi_tag_t>(id), tiles.owners[id]);
    }
    side = tiles.side;
  }
  OnStarPu(const OnStarPu&) = delete;
  OnStarPu& operator=(const OnStarPu&) = delete;
  ~OnStarPu() { std::ranges::for_each(handles_, starpu_data_unregister); }

  template <auto kernel, class... Ids>
  void run(int /*side*/, int written, Ids... read) {
    static starpu_codelet codelet = make_codelet<kernel, sizeof...(Ids)>();
    const auto insert = [&](auto... accesses) {
      return starpu_mpi_task_insert(MPI_COMM_WORLD, &codelet, STARPU_RW, handles_[written],
                                    accesses..., 0);
    };
    bench::check(std::apply(insert, std::tuple_cat(std::tuple(STARPU_R, handles_[read])...)) == 0,
                 "StarPU refused a task");
  }
  static void finish() { starpu_mpi_wait_for_all(MPI_COMM_WORLD); }
  [[nodiscard]] const double* tile(int id) const { return blocks_[id].front().at; }

 private:
  static inline int side = 0;

  template <auto kernel, int reads>
  static starpu_codelet make_codelet() {
    starpu_codelet codelet;
    starpu_codelet_init(&codelet);
    codelet.where = STARPU_CPU;
    codelet.cpu_funcs[0] = [](void** buffers, void* /*argument*/) {
      std::array<double*, reads + 1> data = {};
      for (int i = 0; i <= reads; ++i) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        data.at(i) = reinterpret_cast<double*>(STARPU_VECTOR_GET_PTR(buffers[i]));
      }
      kernel(side, data[0], data.data() + 1);
    };
    codelet.nbuffers = reads + 1;
    std::fill_n(codelet.modes, reads + 1, STARPU_R);
    codelet.modes[0] = STARPU_RW;
    return codelet;
  }

  std::vector<bench::Block> blocks_;
  std::vector<starpu_data_handle_t> handles_;
};

}  // namespace

int main(int argc, char** argv) {
  bench::initialize(argc, argv);
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  starpu_conf configuration;
  starpu_conf_init(&configuration);
  configuration.ncpus = bench::cores();
  configuration.ncuda = 0;
  configuration.nopencl = 0;
  bench::check(starpu_mpi_init_conf(&argc, &argv, 0, MPI_COMM_WORLD, &configuration) == 0,
               "StarPU did not start");
  bench::add_flows<OnStarPu>();
  const int status = bench::run();
  starpu_mpi_shutdown();
  MPI_Finalize();
  return status;
}
