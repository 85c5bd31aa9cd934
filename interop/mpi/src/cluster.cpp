// Decides, from the pushes alone, where each operation runs and which values travel.

#include "plait/mpi/cluster.h"

#include <algorithm>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "cluster_channel.h"
#include "copies.h"
#include "courier.h"
#include "origins.h"
#include "pacer.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/detail/message.h"

namespace plait::detail::mpi {

/// A cluster's state, which its values share.
class Flow {
 public:
  Flow(Handle host, Engine& engine, const plait::mpi::ClusterOptions& options)
      : joined_(make_named_var(engine, "cluster", std::make_unique<Origins>())),
        origins_(static_cast<Origins&>(*resource_of(joined_))),
        engine_(engine_of(joined_)),
        most_copies_(std::max<std::size_t>(options.copies, 1)),
        channel_(Channel::open<ClusterChannel>(host, "Cluster")),
        rank_(channel_->rank()),
        given_(channel_->size()),
        taken_(channel_->size()) {}

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return channel_->size(); }

  std::shared_ptr<Replica> submit(const std::shared_ptr<Flow>& self, const Push& push, Run run) {
    require_caller(push.caller);
    const int runner = runner_of(push);
    std::uint64_t word = mixed(push.result.hash, runner);
    for (const auto& [value, use] : push.operands) word = mixed(word, ((*value)->id << 2U) | use);

    auto result = std::make_shared<Replica>(self, push.result, pushes_ + 1, runner);
    step(word, push.site, [&](const Courier& courier) {
      for (const Operand& operand : push.operands) bring(operand, runner, courier);
      if (runner == rank_) result->local = run({engine_, reads(joined_), origins_, pushes_});
      for (const auto& [value, use] : push.operands) {
        if (use != Operand::reads) settle(**value, runner, courier);
      }
    });
    if (result->local.var) pacer_.follow(result->local.var);
    return result;
  }

  void get(const Replica& value, std::source_location site,
           FunctionRef<void(void*, bool, Engine&)> use) {
    require_caller("get");
    Local data;
    collective(value.id, site,
               [&](const Courier& courier) { return courier.broadcast(value, data); });
    use(data.cell, data.var != value.local.var, engine_);
  }

  void wait_all(std::source_location site) {
    require_caller("wait_all");
    std::exception_ptr failure;
    try {
      engine_.wait_all();
    } catch (const OpError&) {
      failure = std::current_exception();
    }
    try {
      collective(0, site, [&](const Courier& courier) { return courier.agree(failure); });
    } catch (const OpError&) {
      // This rank's own failure goes on as it was, and not as the cause of another.
      if (failure && !divergence_thrown_) std::rethrow_exception(failure);
      throw;
    }
  }

  void end() noexcept {
    if (in_forked_child()) return;
    if (std::uncaught_exceptions() > exceptions_) channel_->abandon();
    channel_->close();
    try {
      engine_.wait(joined_);
      if (channel_->divergence() != nullptr && !divergence_thrown_) halt({});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): this thread cannot wait.
    }
  }

 private:
  void require_caller(const char* caller) const {
    if (std::this_thread::get_id() != thread_ || stepping_ || !may_wait()) {
      fail<Error>(caller, "every rank must call a cluster in the same order, so only the thread ",
                  "that made it may, and no body");
    }
    if (channel_->closed() && channel_->divergence() == nullptr)
      fail<Error>(caller, "this rank has left the cluster, or MPI_Finalize has been called");
  }

  [[nodiscard]] int runner_of(const Push& push) const {
    const Operand* first = nullptr;
    const auto precedence = [](Operand::Use use) { return std::max(use, Operand::overwrites); };
    for (const Operand& operand : push.operands) {
      const Replica* const value = operand.replica->get();
      if (value == nullptr)
        fail<Error>(push.caller, "a value is empty (never made, or moved from)");
      if (value->flow.get() != this) fail<Error>(push.caller, "a value belongs to another cluster");
      if (first == nullptr || precedence(operand.use) < precedence(first->use)) first = &operand;
    }
    if (push.rank) {
      channel_->require_rank(*push.rank, push.caller);
      return *push.rank;
    }
    if (first == nullptr)
      fail<Error>(push.caller, "its ranges are empty, so name a rank with plait::mpi::on");
    return (*first->replica)->owner;
  }

  /// Records a push, and has `act` do this rank's share, unless the ranks have diverged. Returns
  /// whether it did.
  bool step(std::uint64_t word, std::source_location site, const auto& act) {
    bool acted = false;
    if (channel_->divergence() == nullptr) {
      History& history = channel_->history();
      const Mark mark = history.begin(mixed(word, most_copies_), site);
      pushes_ = mark.push;
      stepping_ = true;
      try {
        act(Courier(*channel_, engine_, joined_, origins_, mark, site));
        acted = true;
      } catch (...) {
        stepping_ = false;
        if (channel_->divergence() == nullptr) {
          channel_->abandon();  // The others count on transfers that it may not have pushed.
          throw;
        }
      }
      stepping_ = false;
      history.end();
    }
    if (!acted) halt(site);
    return acted;
  }

  /// `push` returns what to wait for.
  void collective(std::uint64_t word, std::source_location site, const auto& push) {
    Var done;
    const bool pushed = step(word, site, [&](const Courier& courier) { done = push(courier); });
    try {
      engine_.wait(pushed ? done : halted_);
    } catch (const OpError&) {
      divergence_thrown_ = channel_->divergence() != nullptr;
      throw;
    }
  }

  /// One operation fails in place of all that are left out, so that any wait reports it.
  void halt(std::source_location site) {
    if (halted_) return;
    halted_ = engine_.var();
    engine_.push(
        {writes(halted_)}, [text = *channel_->divergence()] { throw Refusal(text); },
        {.name = "cluster"}, site);
  }

  /// Null unless this rank is the value's owner or the runner, and those differ.
  Copies::Slot* slot_of(const Replica& value, int runner) {
    if (value.owner == runner) return nullptr;
    if (rank_ == value.owner) return &given_[runner].use(value.id, pushes_, most_copies_);
    return rank_ == runner ? &taken_[value.owner].use(value.id, pushes_, most_copies_) : nullptr;
  }

  /// Sees that the runner has the value's current version.
  void bring(const Operand& operand, int runner, const Courier& courier) {
    Replica& value = **operand.replica;
    Copies::Slot* const slot = slot_of(value, runner);
    if (slot == nullptr || slot->version == value.version) return;
    value.recurs = slot->version != 0;
    if (rank_ == runner && !value.slot) {
      if (!slot->turn) slot->turn = engine_.var();
      slot->holder = *operand.replica;
      value.local = value.type.make_empty(engine_);
      value.slot = slot->turn;
    }
    if (operand.use == Operand::overwrites && value.type.flat) return;
    slot->version = value.version;
    courier.carry(value, value.owner, runner);
  }

  /// Returns a modified value to its owner. The runner's copy stays good, and all others go.
  void settle(Replica& value, int runner, const Courier& courier) {
    if (std::exchange(value.version, pushes_) == pushes_) return;  // It is named twice.
    if (Copies::Slot* const slot = slot_of(value, runner)) {
      slot->version = value.version;
      courier.carry(value, runner, value.owner);
    } else if (value.slot && !value.recurs) {
      value.drop_copy();
    }
  }

  Var joined_;        // Every operation reads it, so that the end can wait for them all.
  Origins& origins_;  // It belongs to `joined_`, and so outlasts those operations.
  Engine& engine_;
  Pacer pacer_{engine_};
  std::size_t most_copies_;
  std::shared_ptr<ClusterChannel> channel_;
  int rank_;
  std::vector<Copies> given_;  // By the rank that has the copies.
  std::vector<Copies> taken_;  // By the rank that owns the values.

  std::thread::id thread_ = std::this_thread::get_id();
  int exceptions_ = std::uncaught_exceptions();
  std::uint64_t pushes_ = 0;
  bool stepping_ = false;  // A body may run inside a push.
  Var halted_;
  bool divergence_thrown_ = false;
};

void Replica::drop_copy() noexcept {
  const Var turn = std::exchange(slot, {});
  const Local copy = std::exchange(local, {});
  if (!turn) return;
  try {
    push_link(engine_of(turn), {overwrites(copy.var), overwrites(turn)}, "drop copy");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it only paces receives.
  }
}

std::shared_ptr<Replica> submit(const std::shared_ptr<Flow>& flow, const Push& push, Run run) {
  return flow->submit(flow, push, run);
}

void get(const std::shared_ptr<Replica>& replica, std::source_location site,
         FunctionRef<void(void*, bool, Engine&)> use) {
  if (replica == nullptr) fail<Error>("get", "the value is empty (never made, or moved from)");
  replica->flow->get(*replica, site, use);
}

}  // namespace plait::detail::mpi

namespace plait::mpi {

template <>
Cluster::Cluster(detail::mpi::HostComm host, Engine& engine, const ClusterOptions& options)
    : flow_(std::make_shared<detail::mpi::Flow>(host.handle, engine, options)) {}

Cluster::~Cluster() { flow_->end(); }

int Cluster::rank() const noexcept { return flow_->rank(); }

int Cluster::size() const noexcept { return flow_->size(); }

void Cluster::wait_all(std::source_location site) { flow_->wait_all(site); }

}  // namespace plait::mpi
