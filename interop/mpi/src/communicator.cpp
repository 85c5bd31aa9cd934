// Checks a call's arguments and turns it into engine operations.

#include <mpi.h>

#include <array>
#include <utility>

#include "call.h"
#include "plait/mpi.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/detail/walk.h"
#include "progress.h"

namespace plait::detail::mpi {
namespace {

/// One call on its way to the engine. Operators would wait if foreign code shared an array, so this
/// pushes its own copies too.
class Draft {
 public:
  /// Has `write` push the call. If that throws, the other ranks are told why.
  static void make(Progress& progress, Verb verb, Series series, std::source_location site,
                   FunctionRef<void(Draft&)> write) {
    Draft draft(Ticket(progress, verb, series), site);
    try {
      write(draft);
    } catch (...) {
      if (draft.ticket_) {
        draft.ticket_.call().failure = std::current_exception();
        draft.ticket_.submit();
      }
      throw;
    }
  }

  [[nodiscard]] Signature& signature() noexcept { return ticket_.call().signature; }

  /// Takes `x` as this rank's share of the elements.
  void describe(const Array& x) {
    admit(x);
    signature().dtype = x.dtype();
    signature().count = x.size();
  }

  /// `out` if it is given and can hold the result, and otherwise a new array.
  [[nodiscard]] Array result(const Array* out, const Shape& shape) {
    if (out == nullptr) return fresh(shape);
    admit(*out);
    require_writable(*out, name_);
    if (out->dtype() != dtype()) {
      fail<TypeError>(name_, "the result is ", dtype(), ", but out holds ", out->dtype());
    }
    if (out->shape() != shape) {
      fail<ValueError>(name_, "the result has shape ", shape, ", but out has ", out->shape());
    }
    return *out;
  }

  /// An exchange that only reads `x`.
  void push_reader(const Array& x) {
    // A receive into the same buffer, as in a halo exchange, must not wait for a send to be taken.
    const bool sends = signature().verb == Verb::send;
    if (x.contiguous() && !sends) return push_exchange({reads(x)}, x, {}, 0);
    const Array copy = fresh(x.shape());
    push_copy(copy, x);
    if (sends) ticket_.call().copy = copy.buffer();
    push_exchange({reads(copy)}, copy, {}, 0);
  }

  /// An exchange that only overwrites `out`.
  void push_writer(const Array& out) {
    require_writable(out, name_);
    const Array packed = out.contiguous() ? out : fresh(out.shape());
    push_exchange({overwrites(packed)}, packed, {}, 0);
    if (!out.contiguous()) push_copy(out, packed);
  }

  /// An exchange that overwrites `out`, starting from `x` in the given row of it.
  void push_in_place(const Array& x, const Array& out, int row) {
    const std::int64_t position = row * x.size();
    const bool there =
        x.buffer() == out.buffer() && x.contiguous() && x.offset() == out.offset() + position;
    const bool direct = out.contiguous() && (there || !may_overlap(x, out));
    const Array packed = direct ? out : fresh(out.shape());
    push_exchange({reads(x), overwrites(packed)}, packed, direct && there ? Array() : x, position);
    if (!direct) push_copy(out, packed);
  }

 private:
  Draft(Ticket ticket, std::source_location site)
      : ticket_(std::move(ticket)), name_(name_of(signature().verb)), site_(site) {}

  [[nodiscard]] DType dtype() noexcept { return signature().dtype; }
  [[nodiscard]] Array fresh(const Shape& shape) {
    return ArrayMaker::fresh(shape, dtype(), *engine_, name_);
  }

  /// Every array argument passes through here.
  void admit(const Array& array) {
    Engine& engine = host_engine_of(array, name_);
    if (engine_ != nullptr && engine_ != &engine) {
      fail<Error>(name_, "the arrays live on different engines");
    }
    engine_ = &engine;
  }

  void push_copy(const Array& to, const Array& from) {
    const auto body = [to, from](Context& context) {
      const std::array data = {first_element(to), first_element(from)};
      Walk(to.shape(), {to, from})
          .run(context, data.data(), cast_loop(to.dtype(), from.dtype(), "copy"));
    };
    engine_->push({overwrites(to), reads(from)}, body, {.name = name_, .lane = Lane::copy}, site_);
  }

  /// Copies `share`, if there is one, to `position` in `packed`, and hands that to MPI. It runs
  /// even if an input has failed, so that the other ranks hear of it.
  void push_exchange(AccessList accesses, const Array& packed, const Array& share,
                     std::int64_t position) {
    auto body = [ticket = std::move(ticket_), packed, share, position](Context& context,
                                                                       Completion done) mutable {
      Call& call = ticket.call();
      try {
        if (const std::exception_ptr failure = context.failure()) std::rethrow_exception(failure);
        call.data = first_element(packed);
        if (share.valid() && share.contiguous() && call.signature.verb == Verb::allreduce) {
          call.source = first_element(share);
        } else if (share.valid()) {
          gather(call.data + position * item_size(share.dtype()), share.dtype(), share);
        }
      } catch (...) {
        call.failure = std::current_exception();
      }
      call.done = std::move(done);
      ticket.submit();
    };
    engine_->push_async(accesses, std::move(body),
                        {.name = name_, .lane = Lane::copy, .always = true}, site_);
  }

  Ticket ticket_;
  const char* name_;
  std::source_location site_;
  Engine* engine_ = nullptr;
};

void require_rank(const Progress& progress, int rank, Verb verb) {
  if (rank < 0 || rank >= progress.size()) {
    fail<IndexError>(name_of(verb), "there is no rank ", rank, "; they run from 0 to ",
                     progress.size() - 1);
  }
}

Array push_allreduce(Progress& progress, const Array& x, const Array* out, Reduction reduction,
                     std::source_location site) {
  Array result;
  Draft::make(progress, Verb::allreduce, {}, site, [&](Draft& draft) {
    draft.describe(x);
    if (info(x.dtype()).kind == Kind::complex) {
      fail<TypeError>("allreduce", "expected real numbers, not ", x.dtype());
    }
    if (reduction > Reduction::max) {
      fail<ValueError>("allreduce", "the reduction must be sum, prod, min or max");
    }
    draft.signature().reduction = reduction;
    result = draft.result(out, x.shape());
    draft.push_in_place(x, result, 0);
  });
  return result;
}

Array push_allgather(Progress& progress, const Array& x, const Array* out,
                     std::source_location site) {
  Array result;
  Draft::make(progress, Verb::allgather, {}, site, [&](Draft& draft) {
    draft.describe(x);
    Shape shape = {progress.size()};
    shape.append(x.shape());
    result = draft.result(out, shape);
    draft.push_in_place(x, result, progress.rank());
  });
  return result;
}

}  // namespace
}  // namespace plait::detail::mpi

namespace plait::mpi {

using detail::mpi::Draft;
using detail::mpi::Series;
using detail::mpi::Verb;

template <class MpiComm>
Communicator::Communicator(MpiComm host) : progress_(detail::mpi::Progress::start(host)) {}

template Communicator::Communicator(MPI_Comm);

int Communicator::rank() const noexcept { return progress_->rank(); }

int Communicator::size() const noexcept { return progress_->size(); }

void Communicator::send(const Array& x, int to, std::source_location site) const {
  detail::mpi::require_rank(*progress_, to, Verb::send);
  Draft::make(*progress_, Verb::send, {Series::sends, to}, site, [&](Draft& draft) {
    draft.describe(x);
    draft.push_reader(x);
  });
}

void Communicator::receive(const Array& out, int from, std::source_location site) const {
  detail::mpi::require_rank(*progress_, from, Verb::receive);
  Draft::make(*progress_, Verb::receive, {Series::receives, from}, site, [&](Draft& draft) {
    draft.describe(out);
    draft.push_writer(out);
  });
}

void Communicator::broadcast(const Array& x, int root, std::source_location site) const {
  Draft::make(*progress_, Verb::broadcast, {}, site, [&](Draft& draft) {
    detail::mpi::require_rank(*progress_, root, Verb::broadcast);
    draft.describe(x);
    draft.signature().root = root;
    if (root == rank()) return draft.push_reader(x);
    draft.push_writer(x);
  });
}

Array Communicator::allreduce(const Array& x, const AllreduceOptions& options,
                              std::source_location site) const {
  return detail::mpi::push_allreduce(*progress_, x, nullptr, options.reduction, site);
}

void Communicator::allreduce(const Array& x, const Array& out, const AllreduceOptions& options,
                             std::source_location site) const {
  detail::mpi::push_allreduce(*progress_, x, &out, options.reduction, site);
}

Array Communicator::allgather(const Array& x, std::source_location site) const {
  return detail::mpi::push_allgather(*progress_, x, nullptr, site);
}

void Communicator::allgather(const Array& x, const Array& out, std::source_location site) const {
  detail::mpi::push_allgather(*progress_, x, &out, site);
}

}  // namespace plait::mpi
