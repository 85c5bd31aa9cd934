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

/// A rank that was at fault keeps its own exception.
void refuse(Call call, const std::string& why) {
  call.buffers = {};
  call.done.fail(call.failure ? call.failure : std::make_exception_ptr(Refusal(why)));
}

std::string never_matched(int rank) {
  return "rank " + std::to_string(rank) +
         " dropped its communicator or ended MPI without making the matching call";
}

/// Adds a child's report to its parent's.
void merge(Notice& report, Notice& other) {
  if (report.header.failed) return;
  if (other.header.failed) return report.fail(std::move(other.load));
  if (std::string why = mismatch(report.header, other.header); !why.empty())
    return report.fail(std::move(why));

  const Signature& signature = report.header.signature;
  if (other.load.empty()) return;
  if (signature.verb == Verb::allreduce) {
    auto count = static_cast<int>(signature.count);
    combiner(signature.reduction, signature.dtype)(other.load.data(), report.load.data(), &count,
                                                   nullptr);
  } else {  // Each byte is known to one of them, and is zero in the other.
    report.load.resize(other.load.size());
    for (std::size_t i = 0; i != other.load.size(); ++i)
      report.load[i] = static_cast<char>(report.load[i] | other.load[i]);
  }
}

bool only_gives(const Signature& signature, int rank) noexcept {
  return signature.verb == Verb::send ||
         (signature.verb == Verb::broadcast && signature.root == rank);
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

Matcher::Matcher(Handle host)
    : comm_(duplicate(host)),
      rank_(ask(library.Comm_rank, comm_)),
      size_(ask(library.Comm_size, comm_)) {}

bool Matcher::crowded() const noexcept {
  const Call* call = transfers_.any();
  for (auto next = meetings_.begin(); call == nullptr && waiting_ != 0 && next != meetings_.end();
       ++next) {
    if (const std::optional<Call>& own = next->second.call; own && !own->failure) call = &*own;
  }
  return call != nullptr && is_saturated(*call->engine);
}

bool Matcher::listen() noexcept {
  bool heard = false;
  guarded([&] {
    heard = mailbox_.listen([&](Notice& notice) {
      if (!broken()) hear(notice);
    });
  });
  return heard;
}

void Matcher::begin(Call call) noexcept {
  if (broken()) return call.done.fail(breakdown_);
  guarded([&] {
    const auto end = ends_.find(call.key.series);
    if (end != ends_.end() && call.key.number >= end->second.number) {
      meetings_.erase(call.key);
      return refuse(std::move(call), never_matched(end->second.rank));
    }
    const auto meeting = meetings_.try_emplace(call.key).first;
    meeting->second.call = std::move(call);
    ++waiting_;
    Notice report = report_on(*meeting->second.call);
    gather(meeting, 0, report);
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

void Matcher::close(const Tally& tally) noexcept {
  guarded([&] {
    for (int peer = 0; peer < size(); ++peer) {
      for (const Series series : {Series{}, {Series::sends, peer}, {Series::receives, peer}}) {
        const auto calls = tally.find(series);
        const Key end = {series, calls == tally.end() ? 0 : calls->second};
        tell(peer, {{.purpose = Notice::closed, .key = end}});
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

Matcher::Family Matcher::family(Series series) const noexcept {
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
  Notice report = {{.rank = rank(), .key = call.key, .signature = signature}};
  if (call.failure) {
    report.fail(blame(rank(), call.failure));
  } else if (const std::int64_t total = total_bytes(signature);
             total != 0 && total <= largest_small &&
             (signature.verb >= Verb::allreduce || only_gives(signature, rank()))) {
    const std::int64_t start = signature.verb == Verb::allgather ? rank() * signature.bytes() : 0;
    report.load.resize(total);
    std::memcpy(&report.load[start], call.source != nullptr ? call.source : call.data + start,
                signature.bytes());
  }
  return report;
}

/// `notice` has its key as this rank sees it.
void Matcher::tell(int rank, const Notice& notice) {
  Notice::Header header = notice.header;
  header.rank = rank_;
  if (Series& series = header.key.series; series.kind != Series::collectives) {
    series = {series.kind == Series::sends ? Series::receives : Series::sends, rank_};
  }
  mailbox_.tell(rank, header, notice.load);
}

void Matcher::hear(Notice& notice) {
  const Key key = notice.header.key;
  switch (notice.header.purpose) {
    case Notice::ready:
      return gather(meetings_.try_emplace(key).first,
                    1 + notice.header.rank - family(key.series).first_child, notice);
    case Notice::verdict:
      return decide(meetings_.find(key), notice);
    case Notice::closed:
      return end_series(key.series, {key.number, notice.header.rank});
    case Notice::gone:
      return void(++gone_);
    case Notice::broken:
      return break_down(std::make_exception_ptr(Error(notice.load)));
  }
}

void Matcher::gather(Meetings::iterator meeting, int place, Notice& report) {
  auto& reports = meeting->second.reports;
  reports.at(place) = std::move(report);
  const Family near = family(meeting->first.series);
  if (meeting->second.count++ != near.children) return;

  Notice all = std::move(reports[0]);
  for (int child = 1; child <= near.children; ++child) merge(all, reports.at(child));
  if (near.parent) return tell(*near.parent, all);
  all.header.purpose = Notice::verdict;
  decide(meeting, all);
}

void Matcher::decide(Meetings::iterator meeting, const Notice& verdict) {
  const Family near = family(meeting->first.series);
  for (int child = 0; child < near.children; ++child) tell(near.first_child + child, verdict);
  if (verdict.header.failed) return refuse(adjourn(meeting), verdict.load);

  Call& call = *meeting->second.call;
  if (total_bytes(call.signature) > largest_small) return transfers_.add(adjourn(meeting));
  if (!verdict.load.empty() && !only_gives(call.signature, rank()))
    std::memcpy(call.data, verdict.load.data(), verdict.load.size());
  call.buffers = {};  // So that they are free when a wait returns.
  adjourn(meeting).done();
}

void Matcher::end_series(Series series, End end) {
  End& earliest = ends_.try_emplace(series, end).first->second;
  if (end.number < earliest.number) earliest = end;
  auto next = meetings_.lower_bound({series, end.number});
  while (next != meetings_.end() && next->first.series == series) {
    const auto meeting = next++;
    if (meeting->second.call) refuse(adjourn(meeting), never_matched(end.rank));
  }
}

Call Matcher::adjourn(Meetings::iterator meeting) noexcept {
  --waiting_;
  return std::move(*meetings_.extract(meeting).mapped().call);
}

void Matcher::guarded(FunctionRef<void()> action) noexcept try {
  if (broken()) return;
  try {
    action();
  } catch (...) {
    break_down(std::current_exception());
    for (int peer = 0; peer < size(); ++peer) {
      if (peer != rank()) tell(peer, {{.purpose = Notice::broken}, blame(rank(), breakdown_)});
    }
    mailbox_.flush_for_good();
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others cannot be told.
}

void Matcher::break_down(const std::exception_ptr& cause) noexcept {
  breakdown_ = cause;
  mailbox_.close();
  transfers_.abandon(cause);
  for (auto& [key, meeting] : std::exchange(meetings_, {})) {
    if (meeting.call) meeting.call->done.fail(cause);
  }
}

}  // namespace plait::detail::mpi
