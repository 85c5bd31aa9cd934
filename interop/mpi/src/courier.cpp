#include "courier.h"

#include <utility>

#include "plait/engine/detail/polling.h"

namespace plait::detail::mpi {
namespace {

Lane lane_for(const ValueType& type) { return type.waits ? Lane::blocking : Lane::compute; }

/// Has `call` give the earliest failure of an input that has failed.
void give_failure(int rank, Call& call, const Context& context,
                  const std::optional<Origins::Origin>& origin) {
  call.failure = context.failure();
  call.origin = origin ? origin->push : call.signature.mark.push;
  if (origin && origin->words && *origin->words != describe_failure(rank, call.failure)) {
    // The engine chose a later one, which is left for `wait_all`.
    call.failure = std::make_exception_ptr(Refusal(*origin->words));
  } else if (call.signature.verb == Verb::send) {
    context.take_failure();
  }
}

}  // namespace

void Courier::carry(const Replica& value, int from, int to) const {
  if (channel_.rank() == from) return send(value, to);
  receive(value, from);
}

void Courier::send(const Replica& value, int to) const {
  const Message message = outgoing(value);
  // It holds a packed value too, or the packing of later versions would run ahead of the receiver.
  push("send", ticket(Verb::send, {Series::sends, to}, message), message, value.local.var,
       {reads(message.local.var), reads(value.local.var), joined_});
}

void Courier::receive(const Replica& value, int from) const {
  const bool direct = value.type.bytes != nullptr;
  const Message message = direct ? Message{value.local, value.type} : fresh(value.type);
  const Access target = overwrites(value.local.var);
  push("receive", ticket(Verb::receive, {Series::receives, from}, message), message,
       value.local.var,
       {target, overwrites(message.local.var), value.slot ? overwrites(value.slot) : target,
        joined_});
  if (direct) return;
  const auto unpack = [&engine = engine_, &type = value.type, from = message.local.cell,
                       to = value.local.cell] {
    type.unpack(to, Unpacker(contents<Bytes>(from), &engine));
  };
  engine_.push({target, reads(message.local.var), joined_}, unpack,
               {.name = "unpack", .lane = lane_for(value.type)}, site_);
}

Var Courier::broadcast(const Replica& value, Local& data) const {
  const bool own = value.owner == channel_.rank();
  const Message message = own ? outgoing(value) : fresh(value.type);
  Ticket call = ticket(Verb::broadcast, {}, message);
  call.call().signature.root = value.owner;
  Var done = engine_.var();
  push("get", std::move(call), message, value.local.var,
       {overwrites(done), Access(message.local.var, own ? Mode::read : Mode::overwrite), joined_});
  data = message.local;
  return done;
}

Var Courier::agree(const std::exception_ptr& failure) const {
  const Message nothing = fresh(type_of<void>());
  Ticket call = ticket(Verb::broadcast, {}, nothing);
  call.call().failure = failure;
  push("wait_all", std::move(call), nothing, {}, {overwrites(nothing.local.var), joined_});
  return nothing.local.var;
}

Courier::Message Courier::outgoing(const Replica& value) const {
  if (value.type.bytes != nullptr) return {value.local, value.type};
  Message message = fresh(value.type);
  const auto pack = [&engine = engine_, &type = value.type, from = value.local.cell,
                     to = static_cast<Cell<Bytes>*>(message.local.cell)] {
    type.pack(from, Packer(to->data.emplace(), &engine));
  };
  engine_.push({overwrites(message.local.var), reads(value.local.var), joined_}, pack,
               {.name = "pack", .lane = lane_for(value.type)}, site_);
  return message;
}

Courier::Message Courier::fresh(const ValueType& type) const {
  const ValueType& wire = type.bytes != nullptr ? type : type_of<Bytes>();
  return {wire.make_empty(engine_), wire};
}

Ticket Courier::ticket(Verb verb, Series series, const Message& message) const {
  Ticket made(channel_, verb, series, mark_);
  Call& call = made.call();
  call.engine = &engine_;
  call.cell = message.local.cell;
  call.resize = message.type.resize;
  call.memory[0] = message.local.var;
  return made;
}

void Courier::push(const char* what, Ticket ticket, const Message& message, const Var& value,
                   AccessList accesses) const {
  const int rank = channel_.rank();
  const Title title(what, rank, ticket.call().key.series);
  auto body = [ticket = std::move(ticket), &type = message.type, rank, &origins = origins_,
               use = VarUse(value, Operand::reads)](Context& context, Completion done) mutable {
    Call& call = ticket.call();
    try {
      if (context.failure()) {
        give_failure(rank, call, context, origins.of(use));
      } else if (call.signature.verb == Verb::receive) {
        origins.heal(use);
        call.on_failure = [&origins, use](std::uint64_t origin, const std::string& words) {
          origins.receive(use, origin, words);
        };
      } else if (call.signature.only_gives(rank)) {
        const std::span<std::byte> bytes = type.bytes(call.cell);
        call.data = bytes.data();
        call.signature.count = std::ssize(bytes);
      }
    } catch (...) {
      call.failure = std::current_exception();
    }
    call.done = std::move(done);
    ticket.submit();
  };
  with_body<true>(std::move(body), [&](Body erased) {
    push_direct(engine_, accesses, erased, {.name = title.view(), .always = true}, site_);
  });
}

}  // namespace plait::detail::mpi
