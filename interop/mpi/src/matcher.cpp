#include "matcher.h"

#include <algorithm>
#include <cstring>
#include <sstream>
#include <utility>

#include "combiner.h"
#include "plait/engine/detail/polling.h"

namespace plait::detail::mpi {
namespace {

/// Empty if the two reports match.
std::string mismatch(const Notice::Header& a, const Notice::Header& b) {
  if (a.signature.matches(b.signature)) return {};
  if (b.rank < a.rank) return mismatch(b, a);
  std::ostringstream text;
  text << "the calls do not match: rank " << a.rank << " has " << a.signature << ", but rank "
       << b.rank << " has " << b.signature;
  return text.str();
}

/// A cluster's failure moves with its value, so that the receiver reports it and not the sender.
bool forwards_failure(const Call& call) noexcept {
  return call.failure && call.signature.in_cluster() && call.signature.verb == Verb::send;
}

/// A rank that was at fault keeps its own exception, unless a cluster's send has taken that.
void refuse(Call call, const std::string& why) {
  call.memory = {};
  call.done.fail(call.failure && !forwards_failure(call) ? call.failure
                                                         : std::make_exception_ptr(Refusal(why)));
}

/// Adds a child's report to its parent's.
void merge(Notice& report, Notice& other) {
  if (report.header.failed) return;
  if (other.header.failed) return report.fail(std::move(other.payload));
  if (std::string why = mismatch(report.header, other.header); !why.empty())
    return report.fail(std::move(why));

  Signature& signature = report.header.signature;
  signature.count = std::max(signature.count, other.header.signature.count);
  if (other.payload.empty()) return;
  if (signature.verb == Verb::allreduce) {
    auto count = static_cast<int>(signature.count);
    combiner(signature.reduction, signature.dtype)(other.payload.data(), report.payload.data(),
                                                   &count, nullptr);
  } else {  // Each byte is known to one of them, and is zero in the other.
    report.payload.resize(other.payload.size());
    for (std::size_t i = 0; i != other.payload.size(); ++i)
      report.payload[i] = static_cast<char>(report.payload[i] | other.payload[i]);
  }
}

Handle duplicate(Handle host) {
  Handle comm = 0;
  library.Comm_dup(host, &comm);
  library.Comm_set_errhandler(comm, library.ERRORS_RETURN);
  return comm;
}

int ask(const Function<Handle, int*>& function, Handle comm) {
  int answer = 0;
  function(comm, &answer);
  return answer;
}

}  // namespace

Matcher::Matcher(Handle host, Observer& observer)
    : observer_(observer),
      comm_(duplicate(host)),
      rank_(ask(library.Comm_rank, comm_)),
      size_(ask(library.Comm_size, comm_)) {}

bool Matcher::saturated() const noexcept {
  const Call* call = transfers_.any();
  // Receives come last, and mostly have their call.
  for (auto next = undecided_.rbegin();
       call == nullptr && waiting_ != 0 && next != undecided_.rend(); ++next) {
    if (const std::optional<Call>& own = next->second.call; own && !own->failure) call = &*own;
  }
  return call != nullptr && is_saturated(*call->engine);
}

bool Matcher::listen() noexcept {
  bool heard = false;
  guarded([&] {
    const auto act = [&](Notice& notice) {
      if (!broken()) on_notice(notice);
    };
    while (!broken() && mailbox_.listen(act)) heard = true;
  });
  return heard;
}

void Matcher::begin(Call call) noexcept {
  if (broken()) return call.done.fail(breakdown_);
  guarded([&] {
    const auto end = ends_.find(call.key.series);
    if (end != ends_.end() && call.key.number >= end->second.number) {
      undecided_.erase(call.key);
      return refuse(std::move(call), end->second.why);
    }
    const auto rendezvous = undecided_.try_emplace(call.key).first;
    rendezvous->second.call = std::move(call);
    ++waiting_;
    Notice report = report_on(*rendezvous->second.call);
    gather(rendezvous, 0, report);
  });
}

bool Matcher::advance() noexcept {
  bool ended = false;
  guarded([&] {
    mailbox_.flush();
    ended = transfers_.test();
  });
  return ended;
}

void Matcher::close(const CallCounts& counts, FunctionRef<Notice()> closing_notice) noexcept {
  guarded([&] {
    Notice notice = closing_notice();
    notice.header.purpose = Notice::closed;
    for (int peer = 0; peer < size(); ++peer) {
      for (const Series series : {Series{}, {Series::sends, peer}, {Series::receives, peer}}) {
        const auto calls = counts.find(series);
        notice.header.key = {series, calls == counts.end() ? 0 : calls->second};
        tell(peer, notice);
      }
    }
  });
}

void Matcher::leave() noexcept {
  guarded([&] {
    for (int peer = 0; peer < size(); ++peer) tell(peer, {{.purpose = Notice::gone}});
  });
}

bool Matcher::try_to_free() noexcept {
  if (broken() || gone_ != size() || busy()) return false;
  mailbox_.close();
  library.Comm_free.unchecked(&comm_);
  return true;
}

const Call* Matcher::find(const Key& key) const noexcept {
  const auto found = undecided_.find(key);
  if (found == undecided_.end()) return nullptr;
  const std::optional<Call>& call = found->second.call;
  return call ? &*call : nullptr;
}

void Matcher::announce_waits() noexcept {
  guarded([&] {
    std::optional<Series> done;
    for (auto& [key, rendezvous] : undecided_) {
      if (!rendezvous.call || std::exchange(done, key.series) == key.series) continue;
      if (!std::exchange(rendezvous.aged, true)) continue;
      const Notice notice = {
          {.purpose = Notice::waiting, .key = key, .signature = rendezvous.call->signature}};
      const Neighbours near = neighbours(key.series);
      if (near.parent) tell(*near.parent, notice);
      for (int child = 0; child < near.children; ++child) tell(near.first_child + child, notice);
    }
  });
}

void Matcher::fail_divergent(const std::string& text) {
  divergence_ = text;
  for (auto next = undecided_.begin(); next != undecided_.end();) {
    const auto rendezvous = next++;
    if (std::exchange(rendezvous->second.held, false)) conclude(rendezvous);
  }
}

Matcher::Neighbours Matcher::neighbours(Series series) const noexcept {
  if (series.kind == Series::sends) return {std::nullopt, series.peer, 1};
  if (series.kind == Series::receives) return {series.peer, 0, 0};
  const int first_child = 2 * rank() + 1;
  return {rank() == 0 ? std::nullopt : std::optional((rank() - 1) / 2), first_child,
          std::clamp(size() - first_child, 0, 2)};
}

std::int64_t Matcher::total_bytes(const Signature& signature) const {
  return signature.bytes() * (signature.verb == Verb::allgather ? size() : 1);
}

Notice Matcher::report_on(const Call& call) const {
  const Signature& signature = call.signature;
  Notice report = {
      {.rank = rank(), .key = call.key, .signature = signature, .origin = call.origin}};
  if (call.failure) {
    report.fail(describe_failure(rank(), call.failure));
  } else if (const std::int64_t total = total_bytes(signature);
             total != 0 && total <= largest_small &&
             (signature.verb >= Verb::allreduce || signature.only_gives(rank()))) {
    const std::int64_t start = signature.verb == Verb::allgather ? rank() * signature.bytes() : 0;
    report.payload.resize(total);
    std::memcpy(&report.payload[start], call.source != nullptr ? call.source : call.data + start,
                signature.bytes());
  }
  return report;
}

void Matcher::tell(int rank, const Notice& notice) {
  Notice::Header header = notice.header;
  header.rank = rank_;
  if (Series& series = header.key.series; series.kind != Series::collectives) {
    series = {series.kind == Series::sends ? Series::receives : Series::sends, rank_};
  }
  mailbox_.tell(rank, header, notice.payload);
}

void Matcher::on_notice(Notice& notice) {
  const Key key = notice.header.key;
  switch (notice.header.purpose) {
    case Notice::ready:
      return gather(undecided_.try_emplace(key).first,
                    1 + notice.header.rank - neighbours(key.series).first_child, notice);
    case Notice::decision:
      return decide(undecided_.find(key), notice);
    case Notice::closed:
      end_series(key.series, {key.number, notice.payload});
      return observer_.on_notice(notice);
    case Notice::gone:
      ++gone_;
      return;
    case Notice::broken:
      return break_down(std::make_exception_ptr(Error(notice.payload)));
    default:
      return observer_.on_notice(notice);
  }
}

void Matcher::gather(Undecided::iterator rendezvous, int place, Notice& report) {
  rendezvous->second.reports.at(place) = std::move(report);
  if (rendezvous->second.count++ == neighbours(rendezvous->first.series).children)
    conclude(rendezvous);
}

/// This rank and its children have all reported.
void Matcher::conclude(Undecided::iterator rendezvous) {
  auto& reports = rendezvous->second.reports;
  const Neighbours near = neighbours(rendezvous->first.series);
  const Signature& own = reports[0].header.signature;
  for (int child = 1; child <= near.children && own.in_cluster(); ++child) {
    const Notice::Header& other = reports.at(child).header;
    if (own.matches(other.signature)) continue;
    if (divergence_.empty()) {
      rendezvous->second.held = true;
      return observer_.suspect(other.rank);
    }
    reports[0].fail(divergence_);
  }

  Notice all = std::move(reports[0]);
  for (int child = 1; child <= near.children; ++child) merge(all, reports.at(child));
  if (near.parent) return tell(*near.parent, all);
  all.header.purpose = Notice::decision;
  decide(rendezvous, all);
}

void Matcher::decide(Undecided::iterator rendezvous, const Notice& decision) {
  const Neighbours near = neighbours(rendezvous->first.series);
  for (int child = 0; child < near.children; ++child) tell(near.first_child + child, decision);
  Call& call = *rendezvous->second.call;
  if (decision.header.failed) {
    if (call.on_failure) call.on_failure(decision.header.origin, decision.payload);
    if (!forwards_failure(call) || !divergence_.empty())
      return refuse(take_call(rendezvous), decision.payload);
  } else {
    const bool takes = !call.signature.only_gives(rank());
    if (takes && call.resize != nullptr) {
      call.signature.count = decision.header.signature.count;
      call.data = call.resize(call.cell, call.signature.count);
    }
    if (total_bytes(call.signature) > largest_small) return transfers_.add(take_call(rendezvous));
    if (takes && !decision.payload.empty())
      std::memcpy(call.data, decision.payload.data(), decision.payload.size());
  }
  call.memory = {};  // So that it is free when a wait returns.
  take_call(rendezvous).done();
}

void Matcher::end_series(Series series, const End& end) {
  End& earliest = ends_.try_emplace(series, end).first->second;
  if (end.number < earliest.number) earliest = end;
  auto next = undecided_.lower_bound({series, end.number});
  while (next != undecided_.end() && next->first.series == series) {
    const auto rendezvous = next++;
    if (rendezvous->second.call) refuse(take_call(rendezvous), end.why);
  }
}

Call Matcher::take_call(Undecided::iterator rendezvous) noexcept {
  --waiting_;
  return std::move(*undecided_.extract(rendezvous).mapped().call);
}

void Matcher::guarded(FunctionRef<void()> action) noexcept try {
  if (broken()) return;
  try {
    action();
  } catch (...) {
    break_down(std::current_exception());
    for (int peer = 0; peer < size(); ++peer) {
      if (peer != rank())
        tell(peer, {{.purpose = Notice::broken}, describe_failure(rank(), breakdown_)});
    }
    mailbox_.flush_and_abandon();
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others cannot be told.
}

void Matcher::break_down(const std::exception_ptr& cause) noexcept {
  breakdown_ = cause;
  mailbox_.close();
  transfers_.abandon(cause);
  for (auto& [key, rendezvous] : std::exchange(undecided_, {})) {
    if (rendezvous.call) rendezvous.call->done.fail(cause);
  }
}

}  // namespace plait::detail::mpi
