// Checks a call's arguments and turns it into engine operations.

#include "plait/mpi/communicator.h"

#include <array>
#include <utility>

#include "call.h"
#include "channel.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/polling.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/detail/walk.h"
#include "plait/storage/detail/memory.h"

namespace plait::detail::mpi {
namespace {

constexpr std::int64_t largest_inline_copy = 32 << 10;

/// Whether foreign code shares the memory of `array`, and could conflict with such an access.
bool shared(const Array& array, Mode mode) { return memory_of(array.buffer()).conflicts(mode); }

/// One call on its way to the engine.
class Draft {
 public:
  /// Has `write` push the call. If that throws, the other ranks are told why.
  static void make(Channel& channel, Verb verb, Series series, std::source_location site,
                   FunctionRef<void(Draft&)> write) {
    Draft draft(Ticket(channel, verb, series), channel.rank(), site);
    try {
      write(draft);
    } catch (...) {
      if (draft.ticket_) draft.ticket_.forfeit();
      throw;
    }
  }

  [[nodiscard]] Signature& signature() noexcept { return ticket_.call().signature; }

  /// Takes `x` as this rank's share of the elements.
  void describe(const Array& x) {
    admit(x);
    signature().describe(x);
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

  /// It sends a copy, so that a receive into the same buffer, as in a halo exchange, does not wait
  /// for the send to be taken.
  void push_send(const Array& x) {
    if (shared(x, Mode::read)) require_wait(*engine_, {reads(x)}, name_);
    const Array copy = copy_of(x);
    push_exchange({reads(copy)}, copy);
    if (shared(x, Mode::read)) engine_->acquire({reads(copy)}, site_).release();
  }

  /// To wait here could deadlock, since the matching send may come after the peer's own receive.
  void push_receive(const Array& out) {
    require_writable(out, name_);
    if (shared(out, Mode::write)) {
      fail<Error>(name_, "another library shares the memory of out, and could see it before the ",
                  "message arrives; share it as deferred and wait for out before you use it, or ",
                  "receive into another array");
    }
    push_writer(out);
  }

  void push_broadcast(const Array& x, bool root) {
    if (!root) return coherently({}, x, [&] { push_writer(x); });
    coherently(x, {}, [&] {
      const Array packed = x.contiguous() ? x : copy_of(x);
      push_exchange({reads(packed)}, packed);
    });
  }

  void push_allreduce(const Array& x, const Array& out) {
    coherently(x, out, [&] {
      const Array packed = out.contiguous() ? out : fresh(out.shape());
      const bool apart = signature().bytes() <= largest_small || !may_overlap(x, packed);
      const Array source = x.contiguous() && apart ? x : copy_of(x);
      push_exchange({reads(source), overwrites(packed)}, packed, source);
      if (!out.contiguous()) push_copy(out, packed);
    });
  }

  /// `x` starts in the given row of `out`.
  void push_allgather(const Array& x, const Array& out, int row) {
    coherently(x, out, [&] {
      const std::int64_t position = row * x.size();
      const bool there =
          x.buffer() == out.buffer() && x.contiguous() && x.offset() == out.offset() + position;
      const bool direct = out.contiguous() && (there || !may_overlap(x, out));
      const Array packed = direct ? out : fresh(out.shape());
      push_exchange({reads(x), overwrites(packed)}, packed, direct && there ? Array() : x,
                    position);
      if (!direct) push_copy(out, packed);
    });
  }

 private:
  Draft(Ticket ticket, int rank, std::source_location site)
      : ticket_(std::move(ticket)),
        name_(name_of(signature().verb)),
        title_(name_, rank, ticket_.call().key.series),
        site_(program_site(site)) {}

  /// Has `push` push a collective, and waits for it if foreign code shares its input or its output.
  /// Either may be empty.
  void coherently(const Array& x, const Array& out, FunctionRef<void()> push) {
    const auto must_wait = [&] {
      return (x.valid() && shared(x, Mode::read)) || (out.valid() && shared(out, Mode::write));
    };
    const Array& last = out.valid() ? out : x;
    if (must_wait()) require_wait(*engine_, {reads(last), reads(x.valid() ? x : out)}, name_);
    push();
    if (must_wait()) engine_->wait(last);  // Another thread may have exported one meanwhile.
  }

  void push_writer(const Array& out) {
    require_writable(out, name_);
    const Array packed = out.contiguous() ? out : fresh(out.shape());
    push_exchange({overwrites(packed)}, packed);
    if (!out.contiguous()) push_copy(out, packed);
  }

  [[nodiscard]] Array copy_of(const Array& x) {
    Array copy = fresh(x.shape());
    push_copy(copy, x);
    return copy;
  }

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

  /// A body that copies little is not worth another thread.
  template <bool async, class F>
  void push(AccessList accesses, F&& body, const Array& copied, bool always) {
    const bool brief =
        !copied.valid() || copied.size() * item_size(copied.dtype()) <= largest_inline_copy;
    const PushOptions options = {
        .name = title_.view(), .lane = brief ? Lane::compute : Lane::copy, .always = always};
    if (brief) {
      with_body<async>(std::forward<F>(body), [&](Body erased) {
        push_direct(*engine_, accesses, erased, options, site_);
      });
    } else if constexpr (async) {
      engine_->push_async(accesses, std::forward<F>(body), options, site_);
    } else {
      engine_->push(accesses, std::forward<F>(body), options, site_);
    }
  }

  void push_copy(const Array& to, const Array& from) {
    const auto body = [to, from](Context& context) {
      const std::array data = {first_element(to), first_element(from)};
      Walk(to.shape(), {to, from})
          .run(context, data.data(), cast_loop(to.dtype(), from.dtype(), "copy"));
    };
    push<false>({overwrites(to), reads(from)}, body, from, false);
  }

  /// Hands `packed` to MPI. `share` is an allreduce's input, or else is first copied to `position`.
  /// It runs even if an input has failed, so that the other ranks hear of it.
  void push_exchange(AccessList accesses, const Array& packed, const Array& share = {},
                     std::int64_t position = 0) {
    const bool lent = signature().verb == Verb::allreduce;
    ticket_.call().engine = engine_;
    auto body = [ticket = std::move(ticket_), packed, share, position, lent](
                    Context& context, Completion done) mutable {
      Call& call = ticket.call();
      try {
        if (const std::exception_ptr failure = context.failure()) std::rethrow_exception(failure);
        call.data = first_element(packed);
        call.memory = {packed.buffer(), lent ? Var(share.buffer()) : Var()};
        if (lent) {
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
    push<true>(accesses, std::move(body), lent ? Array() : share, true);
  }

  Ticket ticket_;
  const char* name_;
  Title title_;
  std::source_location site_;
  Engine* engine_ = nullptr;
};

Array push_allreduce(Channel& channel, const Array& x, const Array* out, Reduction reduction,
                     std::source_location site) {
  Array result;
  Draft::make(channel, Verb::allreduce, {}, site, [&](Draft& draft) {
    draft.describe(x);
    if (info(x.dtype()).kind == Kind::complex) {
      fail<TypeError>("allreduce", "expected real numbers, not ", x.dtype());
    }
    if (reduction > Reduction::max) {
      fail<ValueError>("allreduce", "the reduction must be sum, prod, min or max");
    }
    draft.signature().reduction = reduction;
    result = draft.result(out, x.shape());
    draft.push_allreduce(x, result);
  });
  return result;
}

Array push_allgather(Channel& channel, const Array& x, const Array* out,
                     std::source_location site) {
  Array result;
  Draft::make(channel, Verb::allgather, {}, site, [&](Draft& draft) {
    draft.describe(x);
    Shape shape = {channel.size()};
    shape.append(x.shape());
    result = draft.result(out, shape);
    draft.push_allgather(x, result, channel.rank());
  });
  return result;
}

}  // namespace
}  // namespace plait::detail::mpi

namespace plait::mpi {

using detail::mpi::Draft;
using detail::mpi::Series;
using detail::mpi::Verb;

template <>
Communicator::Communicator(detail::mpi::HostComm host)
    : channel_(detail::mpi::Channel::open<detail::mpi::Channel>(host.handle, "Communicator")) {}

int Communicator::rank() const noexcept { return channel_->rank(); }

int Communicator::size() const noexcept { return channel_->size(); }

void Communicator::send(const Array& x, int to, std::source_location site) const {
  channel_->require_rank(to, "send");
  Draft::make(*channel_, Verb::send, {Series::sends, to}, site, [&](Draft& draft) {
    draft.describe(x);
    draft.push_send(x);
  });
}

void Communicator::receive(const Array& out, int from, std::source_location site) const {
  channel_->require_rank(from, "receive");
  Draft::make(*channel_, Verb::receive, {Series::receives, from}, site, [&](Draft& draft) {
    draft.describe(out);
    draft.push_receive(out);
  });
}

void Communicator::broadcast(const Array& x, int root, std::source_location site) const {
  Draft::make(*channel_, Verb::broadcast, {}, site, [&](Draft& draft) {
    channel_->require_rank(root, "broadcast");
    draft.describe(x);
    draft.signature().root = root;
    draft.push_broadcast(x, root == rank());
  });
}

Array Communicator::allreduce(const Array& x, const AllreduceOptions& options,
                              std::source_location site) const {
  return detail::mpi::push_allreduce(*channel_, x, nullptr, options.reduction, site);
}

void Communicator::allreduce(const Array& x, const Array& out, const AllreduceOptions& options,
                             std::source_location site) const {
  detail::mpi::push_allreduce(*channel_, x, &out, options.reduction, site);
}

Array Communicator::allgather(const Array& x, std::source_location site) const {
  return detail::mpi::push_allgather(*channel_, x, nullptr, site);
}

void Communicator::allgather(const Array& x, const Array& out, std::source_location site) const {
  detail::mpi::push_allgather(*channel_, x, &out, site);
}

}  // namespace plait::mpi
