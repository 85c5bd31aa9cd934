// What `plait.mpi` is made of. It finds MPI through mpi4py, so the module links none.

#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <bit>
#include <optional>
#include <string>

#include "bindings.h"
#include "channel.h"
#include "library.h"

namespace plait::python {
namespace {

template <class T>
T mpi_constant(const nb::callable& value_of, const char* name) {
  const auto value = nb::cast<std::uintptr_t>(value_of(name));
  if constexpr (std::is_pointer_v<T>) {
    return std::bit_cast<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

/// `extension` is the file of `mpi4py.MPI`, which is linked to the library.
void load_mpi(const std::string& extension, const nb::callable& value_of) {
  using detail::mpi::Handle;
  using detail::mpi::library;
  void* const loaded = dlopen(extension.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [loaded](auto& function) {
    function.address = loaded == nullptr ? nullptr : dlsym(loaded, function.name);
    if (function.address == nullptr)
      throw Error(std::string("plait.mpi: mpi4py's MPI library has no ") + function.name);
  };
#define PLAIT_FILL(name, ...) find(library.name);
  PLAIT_MPI_FUNCTIONS(PLAIT_FILL)
#undef PLAIT_FILL
#define PLAIT_FILL(type, name) library.name = mpi_constant<type>(value_of, #name);
  PLAIT_MPI_CONSTANTS(PLAIT_FILL)
#undef PLAIT_FILL
}

/// Counts a send, a receive or else a collective as made, and failed.
void forfeit(const mpi::Communicator& comm, std::optional<int> to, std::optional<int> from,
             const std::string& why) {
  using detail::mpi::Series;
  const Series series = to     ? Series{Series::sends, *to}
                        : from ? Series{Series::receives, *from}
                               : Series{};
  if (series.peer < 0 || series.peer >= comm.size()) return;
  detail::mpi::Ticket ticket(detail::mpi::Channel::of(comm), {}, series);
  try {
    throw Error(why);
  } catch (const Error&) {
    ticket.forfeit();
  }
}

}  // namespace

void bind_mpi(nb::module_& module) {
  using mpi::Communicator;
  module.def("_load_mpi", load_mpi);
  module.def("_finish_mpi", [] { detail::mpi::finish(); });
  nb::class_<Communicator>(module, "_Communicator")
      .def("__init__",
           [](Communicator* self, detail::mpi::Handle handle) {
             new (self) Communicator(detail::mpi::HostComm{handle});
           })
      .def_prop_ro("rank", [](const Communicator& self) { return self.rank(); })
      .def_prop_ro("size", [](const Communicator& self) { return self.size(); })
      .def("forfeit", forfeit, nb::arg().none(), nb::arg().none(), nb::arg())
      .def("send", [](const Communicator& self, const Array& x, int to) { self.send(x, to, {}); })
      .def("receive", [](const Communicator& self, const Array& out,
                         int from) { self.receive(out, from, {}); })
      .def("broadcast",
           [](const Communicator& self, const Array& x, int root) { self.broadcast(x, root, {}); })
      .def(
          "allreduce",
          [](const Communicator& self, const Array& x, const Array* out, std::uint8_t reduction) {
            const mpi::AllreduceOptions options = {static_cast<mpi::Reduction>(reduction)};
            if (out == nullptr) return self.allreduce(x, options, {});
            self.allreduce(x, *out, options, {});
            return *out;
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def(
          "allgather",
          [](const Communicator& self, const Array& x, const Array* out) {
            if (out == nullptr) return self.allgather(x, std::source_location());
            self.allgather(x, *out, {});
            return *out;
          },
          nb::arg(), nb::arg().none());
}

}  // namespace plait::python
