#include "wire.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>

#include "combiner.h"
#include "plait/ops/detail/message.h"

namespace plait::detail::mpi {
namespace {

constexpr int notice_tag = 0;
constexpr int elements_tag = 1;

/// Calls `move(start, bytes)` on pieces of the call's data. MPI counts in `int`, and takes
/// temporary memory in proportion to a message.
void in_pieces(const Call& call, FunctionRef<void(std::byte*, int)> move) {
  constexpr std::int64_t piece = std::int64_t{1} << 24;
  const std::int64_t bytes = call.signature.bytes();
  for (std::int64_t done = 0; done < bytes; done += piece) {
    move(call.data + done, static_cast<int>(std::min(piece, bytes - done)));
  }
}

/// An MPI object that is freed with its scope.
template <class Handle, int (*free)(Handle*)>
struct Owned {
  explicit Owned(Handle null) noexcept : handle(null), null_(null) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle != null_) free(&handle);
  }

  Handle handle;

 private:
  Handle null_;
};

void allreduce(const Call& call, MPI_Comm comm) {
  const DType dtype = call.signature.dtype;
  const auto size = static_cast<unsigned>(item_size(dtype));
  const auto reduce = [&](MPI_Datatype type, MPI_Op op) {
    in_pieces(call, [&](std::byte* start, int bytes) {
      const auto count = static_cast<int>(bytes / size);
      const void* from = call.source != nullptr ? call.source + (start - call.data) : MPI_IN_PLACE;
      check(MPI_Allreduce(from, start, count, type, op, comm), "MPI_Allreduce");
    });
  };
  if (call.signature.reduction == Reduction::sum) {  // The sums that networks are tuned for.
    if (dtype == DType::float32) return reduce(MPI_FLOAT, MPI_SUM);
    if (dtype == DType::float64) return reduce(MPI_DOUBLE, MPI_SUM);
  }
  const std::array words = {MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T};
  Owned<MPI_Op, MPI_Op_free> op(MPI_OP_NULL);
  check(MPI_Op_create(combiner(call.signature.reduction, dtype), 1, &op.handle), "MPI_Op_create");
  reduce(words.at(std::countr_zero(size)), op.handle);
}

void allgather(const Call& call, MPI_Comm comm) {
  in_pieces(call, [&](std::byte* start, int bytes) {
    // The ranks' pieces lie a whole row apart.
    Owned<MPI_Datatype, MPI_Type_free> piece(MPI_DATATYPE_NULL);
    Owned<MPI_Datatype, MPI_Type_free> row(MPI_DATATYPE_NULL);
    check(MPI_Type_contiguous(bytes, MPI_BYTE, &piece.handle), "MPI_Type_contiguous");
    check(MPI_Type_create_resized(piece.handle, 0, call.signature.bytes(), &row.handle),
          "MPI_Type_create_resized");
    check(MPI_Type_commit(&row.handle), "MPI_Type_commit");
    check(MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, start, 1, row.handle, comm), "MPI_Allgather");
  });
}

void broadcast(const Call& call, MPI_Comm comm) {
  in_pieces(call, [&](std::byte* start, int bytes) {
    check(MPI_Bcast(start, bytes, MPI_BYTE, call.signature.root, comm), "MPI_Bcast");
  });
}

}  // namespace

void check(int code, const char* function) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  fail<Error>(function, std::string_view(text.data(), length));
}

Wire::Wire(MPI_Comm host) {
  check(MPI_Comm_dup(host, &comm_), "MPI_Comm_dup");
  check(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check(MPI_Comm_rank(comm_, &rank_), "MPI_Comm_rank");
  check(MPI_Comm_size(comm_, &size_), "MPI_Comm_size");
}

MPI_Request* Wire::add_request(Load load) {
  if (requests_.size() == requests_.capacity()) requests_.reserve(2 * requests_.size() + 8);
  loads_.push_back(std::move(load));
  return &requests_.emplace_back(MPI_REQUEST_NULL);
}

void Wire::tell(int rank, const Notice& notice) {
  std::vector<char> bytes(sizeof notice.header + notice.failure.size());
  std::memcpy(bytes.data(), &notice.header, sizeof notice.header);
  std::ranges::copy(notice.failure, bytes.begin() + sizeof notice.header);
  MPI_Request* const request = add_request({.bytes = std::move(bytes)});
  const std::vector<char>& kept = loads_.back().bytes;
  // A synchronous send ends only when it has been received, which `leave` relies on.
  check(MPI_Issend(kept.data(), static_cast<int>(kept.size()), MPI_BYTE, rank, notice_tag, comm_,
                   request),
        "MPI_Issend");
}

std::optional<Notice> Wire::listen() {
  int arrived = 0;
  MPI_Status status;
  check(MPI_Iprobe(MPI_ANY_SOURCE, notice_tag, comm_, &arrived, &status), "MPI_Iprobe");
  if (arrived == 0) return std::nullopt;
  int count = 0;
  check(MPI_Get_count(&status, MPI_BYTE, &count), "MPI_Get_count");
  std::string bytes(count, '\0');
  check(MPI_Recv(bytes.data(), count, MPI_BYTE, status.MPI_SOURCE, notice_tag, comm_, &status),
        "MPI_Recv");
  Notice notice = {.header = {}, .failure = bytes.substr(sizeof(Notice::Header))};
  std::memcpy(&notice.header, bytes.data(), sizeof notice.header);
  return notice;
}

// The blocking collectives are the ones that MPI libraries tune, and no rank is still to come.
void Wire::run(const Call& call) {
  if (call.signature.verb == Verb::allreduce) return allreduce(call, comm_);
  if (call.signature.verb == Verb::allgather) return allgather(call, comm_);
  broadcast(call, comm_);
}

void Wire::start(const std::shared_ptr<Call>& call) {
  if (call->signature.count == 0) return call->done();
  const int peer = call->key.series.peer;
  in_pieces(*call, [&](std::byte* start, int bytes) {
    MPI_Request* const request = add_request({.call = call});
    if (call->signature.verb == Verb::send) {
      check(MPI_Isend(start, bytes, MPI_BYTE, peer, elements_tag, comm_, request), "MPI_Isend");
    } else {
      check(MPI_Irecv(start, bytes, MPI_BYTE, peer, elements_tag, comm_, request), "MPI_Irecv");
    }
  });
}

bool Wire::test() {
  if (!busy()) return false;
  indices_.resize(requests_.size());
  int ended = 0;
  check(MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &ended, indices_.data(),
                     MPI_STATUSES_IGNORE),
        "MPI_Testsome");

  bool moving = false;
  std::size_t kept = 0;
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    std::shared_ptr<Call>& call = loads_[i].call;
    moving = moving || (call && call->done);
    if (requests_[i] != MPI_REQUEST_NULL) {
      requests_[kept] = requests_[i];
      std::swap(loads_[kept++], loads_[i]);
    } else if (const std::shared_ptr<Call> piece = std::move(call); piece.use_count() == 1) {
      piece->copy = {};  // So that it is free when a wait returns.
      piece->done();
    }
  }
  requests_.resize(kept);
  loads_.resize(kept);
  return moving;
}

void Wire::abandon(const std::exception_ptr& cause) noexcept {
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    const Call* const call = loads_[i].call.get();
    if (call && call->signature.verb == Verb::receive && requests_[i] != MPI_REQUEST_NULL) {
      MPI_Cancel(&requests_[i]);
      MPI_Wait(&requests_[i], MPI_STATUS_IGNORE);
    }
  }
  for (const Load& load : loads_) {
    if (load.call) load.call->done.fail(cause);
  }
}

bool Wire::leave() {
  if (!barrier_) check(MPI_Ibarrier(comm_, &barrier_.emplace()), "MPI_Ibarrier");
  int passed = 0;
  check(MPI_Test(&*barrier_, &passed, MPI_STATUS_IGNORE), "MPI_Test");
  if (passed != 0) check(MPI_Comm_free(&comm_), "MPI_Comm_free");
  return passed != 0;
}

}  // namespace plait::detail::mpi
