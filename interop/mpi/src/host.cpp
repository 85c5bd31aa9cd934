// Joins Plait to the MPI library that a C++ program is built with.

#include <dlfcn.h>
#include <mpi.h>

#include <mutex>

#include "library.h"
#include "plait/mpi/cluster.h"

namespace plait::detail::mpi {
namespace {

template <class To, class From>
To as(From value) noexcept {
  if constexpr (std::is_pointer_v<From>) {
    return reinterpret_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

HostComm adopt(MPI_Comm comm) {
  static_assert(sizeof(MPI_Status) <= sizeof(Status));
  static std::once_flag once;
  std::call_once(once, [] {
#define PLAIT_FILL(name, ...) library.name.address = reinterpret_cast<void*>(&MPI_##name);
    PLAIT_MPI_FUNCTIONS(PLAIT_FILL)
#undef PLAIT_FILL
#define PLAIT_FILL(type, name) library.name = as<type>(MPI_##name);
    PLAIT_MPI_CONSTANTS(PLAIT_FILL)
#undef PLAIT_FILL
  });
  return {as<Handle>(comm)};
}

}  // namespace
}  // namespace plait::detail::mpi

template <class MpiComm>
plait::mpi::Communicator::Communicator(MpiComm host) : Communicator(detail::mpi::adopt(host)) {}

template plait::mpi::Communicator::Communicator(MPI_Comm);

template <>
plait::mpi::Cluster::Cluster(detail::mpi::HostComm, Engine&, const ClusterOptions&);

template <class MpiComm>
plait::mpi::Cluster::Cluster(MpiComm host, Engine& engine, const ClusterOptions& options)
    : Cluster(detail::mpi::adopt(host), engine, options) {}

template plait::mpi::Cluster::Cluster(MPI_Comm, Engine&, const ClusterOptions&);

// MPICH turns its locks off before it tells anyone that it is ending, and a thread that is inside
// it just then leaves one locked. So this comes first, by MPI's profiling interface. It does so
// with every library, since under the standard ABI no macro says which will be loaded. It is weak,
// and calls the next in line, so that a profiler can do the same.
[[gnu::weak]] int MPI_Finalize() {
  plait::detail::mpi::finish();
  void* const next = dlsym(RTLD_NEXT, "MPI_Finalize");
  return next == nullptr ? PMPI_Finalize() : reinterpret_cast<int (*)()>(next)();
}
