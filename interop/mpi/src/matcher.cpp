#include "matcher.h"

#include <algorithm>
#include <memory>
#include <sstream>
#include <utility>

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
  call.copy = {};
  call.done.fail(call.failure ? call.failure : std::make_exception_ptr(Refusal(why)));
}

std::string never_matched(int rank) {
  return "rank " + std::to_string(rank) +
         " dropped its communicator or ended MPI without making the matching call";
}

}  // namespace

void Matcher::begin(Call call) noexcept {
  if (broken()) return call.done.fail(breakdown_);
  guarded([&] {
    const auto end = ends_.find(call.key.series);
    if (end != ends_.end() && call.key.number >= end->second.number) {
      meetings_.erase(call.key);
      return refuse(std::move(call), never_matched(end->second.rank));
    }
    const Notice report = {{.key = call.key, .rank = rank(), .signature = call.signature},
                           call.failure ? blame(rank(), call.failure) : ""};
    const auto meeting = meetings_.try_emplace(call.key).first;
    meeting->second.call = std::move(call);
    ++waiting_;
    gather(meeting, report);
  });
}

bool Matcher::poll() noexcept {
  bool moved = false;
  guarded([&] {
    while (const std::optional<Notice> notice = wire_.listen()) {
      moved = true;
      if (!broken()) hear(*notice);
    }
    moved = wire_.test() || moved;
  });
  return moved;
}

void Matcher::close(const Tally& tally) noexcept {
  if (broken()) return;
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

bool Matcher::leave() noexcept {
  bool left = false;
  if (!broken() && !busy()) guarded([&] { left = wire_.leave(); });
  return left || broken();
}

Matcher::Family Matcher::family(Series series) const noexcept {
  if (series.kind == Series::sends) return {std::nullopt, series.peer, 1};
  if (series.kind == Series::receives) return {series.peer, 0, 0};
  const int first_child = 2 * rank() + 1;
  return {rank() == 0 ? std::nullopt : std::optional((rank() - 1) / 2), first_child,
          std::clamp(size() - first_child, 0, 2)};
}

/// `notice` has its key as this rank sees it.
void Matcher::tell(int rank, Notice notice) {
  notice.header.rank = wire_.rank();
  if (Series& series = notice.header.key.series; series.kind != Series::collectives) {
    series = {series.kind == Series::sends ? Series::receives : Series::sends, wire_.rank()};
  }
  wire_.tell(rank, notice);
}

void Matcher::hear(const Notice& notice) {
  const Key key = notice.header.key;
  switch (notice.header.purpose) {
    case Notice::ready:
      return gather(meetings_.try_emplace(key).first, notice);
    case Notice::verdict:
      return decide(meetings_.find(key), notice.failure);
    case Notice::closed:
      return end_series(key.series, {key.number, notice.header.rank});
    case Notice::broken:
      return break_down(std::make_exception_ptr(Error(notice.failure)));
  }
}

void Matcher::gather(Meetings::iterator meeting, const Notice& report) {
  auto& [call, first, reports] = meeting->second;
  if (reports++ == 0) {
    first = report;
  } else if (first.failure.empty()) {
    first.failure = report.failure.empty() ? mismatch(first.header, report.header) : report.failure;
  }
  const Family near = family(meeting->first.series);
  if (std::cmp_less_equal(reports, near.children)) return;
  if (near.parent) return tell(*near.parent, first);
  decide(meeting, std::string(first.failure));
}

void Matcher::decide(Meetings::iterator meeting, const std::string& failure) {
  const Key key = meeting->first;
  const Family near = family(key.series);
  for (int child = 0; child < near.children; ++child) {
    tell(near.first_child + child, {{.purpose = Notice::verdict, .key = key}, failure});
  }
  if (!failure.empty()) return refuse(adjourn(meeting), failure);
  if (key.series.kind != Series::collectives) {
    return wire_.start(std::make_shared<Call>(adjourn(meeting)));
  }
  wire_.run(*meeting->second.call);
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

void Matcher::guarded(FunctionRef<void()> action) noexcept {
  try {
    action();
  } catch (...) {
    if (broken()) return;
    break_down(std::current_exception());
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank()) continue;
      guarded([&] { tell(peer, {{.purpose = Notice::broken}, blame(rank(), breakdown_)}); });
    }
  }
}

void Matcher::break_down(const std::exception_ptr& cause) noexcept {
  breakdown_ = cause;
  wire_.abandon(cause);
  for (auto& [key, meeting] : std::exchange(meetings_, {})) {
    if (meeting.call) meeting.call->done.fail(cause);
  }
  waiting_ = 0;
}

}  // namespace plait::detail::mpi
