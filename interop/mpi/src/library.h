#pragma once

// The host's MPI library, by its functions and constants. So all but host.cpp is compiled without
// <mpi.h>, and the Python module can use whichever library mpi4py has loaded.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "plait/mpi/communicator.h"

namespace plait::detail::mpi {

/// A handle is an `int` in MPICH and a pointer in Open MPI. Either is passed in a word, and written
/// to the start of one.
using Handle = std::uintptr_t;
static_assert(std::endian::native == std::endian::little);

/// Room for any library's `MPI_Status`.
using Status = std::array<std::uint64_t, 8>;
using UserFunction = void(void* in, void* in_out, int* count, void* type);
using CopyFunction = int(Handle comm, int key, void* state, void* value, void* copy, int* copied);
using DeleteFunction = int(Handle comm, int key, void* value, void* state);

#define PLAIT_MPI_FUNCTIONS(X)                                                 \
  X(Cancel, Handle*)                                                           \
  X(Comm_create_keyval, CopyFunction*, DeleteFunction*, int*, void*)           \
  X(Comm_dup, Handle, Handle*)                                                 \
  X(Comm_free, Handle*)                                                        \
  X(Comm_free_keyval, int*)                                                    \
  X(Comm_rank, Handle, int*)                                                   \
  X(Comm_set_attr, Handle, int, void*)                                         \
  X(Comm_set_errhandler, Handle, Handle)                                       \
  X(Comm_size, Handle, int*)                                                   \
  X(Comm_test_inter, Handle, int*)                                             \
  X(Error_string, int, char*, int*)                                            \
  X(Finalized, int*)                                                           \
  X(Iallgather, const void*, int, Handle, void*, int, Handle, Handle, Handle*) \
  X(Iallreduce, const void*, void*, int, Handle, Handle, Handle, Handle*)      \
  X(Ibcast, void*, int, Handle, int, Handle, Handle*)                          \
  X(Initialized, int*)                                                         \
  X(Irecv, void*, int, Handle, int, int, Handle, Handle*)                      \
  X(Isend, const void*, int, Handle, int, int, Handle, Handle*)                \
  X(Issend, const void*, int, Handle, int, int, Handle, Handle*)               \
  X(Op_create, UserFunction*, int, Handle*)                                    \
  X(Op_free, Handle*)                                                          \
  X(Query_thread, int*)                                                        \
  X(Test, Handle*, int*, Status*)                                              \
  X(Type_commit, Handle*)                                                      \
  X(Type_contiguous, int, Handle, Handle*)                                     \
  X(Type_create_resized, Handle, std::intptr_t, std::intptr_t, Handle*)        \
  X(Type_free, Handle*)                                                        \
  X(Wait, Handle*, Status*)

// clang-format off
#define PLAIT_MPI_CONSTANTS(X) \
  X(int, ANY_SOURCE) X(int, THREAD_FUNNELED) X(int, THREAD_MULTIPLE) X(int, THREAD_SINGLE) \
  X(void*, IN_PLACE) X(Handle, COMM_NULL) X(Handle, COMM_SELF) X(Handle, ERRORS_RETURN) \
  X(Handle, SUM) X(Handle, BYTE) X(Handle, DOUBLE) X(Handle, FLOAT) \
  X(Handle, UINT8_T) X(Handle, UINT16_T) X(Handle, UINT32_T) X(Handle, UINT64_T)
// clang-format on

/// Throws `Error`, with MPI's own words.
[[noreturn]] void throw_error(int code, const char* function);

template <class... Parameters>
struct Function {
  const char* name;
  void* address = nullptr;

  /// Throws if it fails.
  void operator()(Parameters... arguments) const {
    if (const int code = unchecked(arguments...); code != 0) throw_error(code, name);
  }
  int unchecked(Parameters... arguments) const noexcept {  // NOLINT(modernize-use-nodiscard)
    return reinterpret_cast<int (*)(Parameters...)>(address)(arguments...);
  }
};

/// Its members have MPI's names, less `MPI_`.
struct Library {
#define PLAIT_MEMBER(name, ...) Function<__VA_ARGS__> name = {"MPI_" #name};
  PLAIT_MPI_FUNCTIONS(PLAIT_MEMBER)
#undef PLAIT_MEMBER
#define PLAIT_MEMBER(type, name) type name = {};
  PLAIT_MPI_CONSTANTS(PLAIT_MEMBER)
#undef PLAIT_MEMBER
};

/// The process's one. It is filled in before the first communicator is made.
inline constinit Library library;

/// An `MPI_Request`, or none.
class Request {
 public:
  explicit operator bool() const noexcept { return active_; }

  /// Calls a nonblocking function, whose last argument this is.
  void start(const auto& function, auto... arguments) {
    function(arguments..., &handle_);
    active_ = true;
  }
  /// Whether it has ended, or there is none.
  [[nodiscard]] bool test();
  /// For a receive. Afterwards MPI writes nothing more.
  void cancel() noexcept;

 private:
  Handle handle_ = 0;
  bool active_ = false;
};

/// What a `Communicator` or a `Cluster` is made from, once `library` is filled in.
struct HostComm {
  Handle handle;
};

/// Closes all communicators and waits for this rank's calls. From then on, only a thread that waits
/// calls MPI.
void finish() noexcept;

}  // namespace plait::detail::mpi

template <>
plait::mpi::Communicator::Communicator(detail::mpi::HostComm host);
