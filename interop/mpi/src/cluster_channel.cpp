#include "cluster_channel.h"

#include <cstdio>
#include <utility>

namespace plait::detail::mpi {

Activity ClusterChannel::poll() noexcept {
  const auto now = std::chrono::steady_clock::now();
  const bool due = now >= announce_at_ && !left();
  if (due) {
    announce_at_ = now + listening_period / 2;
    matcher().announce_waits();
  }
  Activity activity = due ? advance() : Channel::poll();
  if (!closed() && divergence() != nullptr) close();
  activity.listening = !left();
  return activity;
}

void ClusterChannel::on_notice(const Notice& notice) {
  const Notice::Header& header = notice.header;
  if (header.purpose == Notice::closed) {
    if (header.rank != 0 || header.key.series.kind != Series::collectives) return;
    first_ranks_end_ = notice;
    return compare_ends();
  }
  if (header.purpose == Notice::diverged)
    return learn({header.signature.mark.push, notice.payload});
  // A closed rank still answers: one that is behind may have diverged earlier, and wait for it.
  if (left()) return;
  if (header.purpose == Notice::history) {
    learn(History::compare(rank(), history_.excerpt(), header.rank, notice.payload));
  } else if (history_.ended() >= header.signature.mark.push &&
             lacks(header.key, header.signature.mark)) {
    suspect(header.rank);
  }
}

void ClusterChannel::learn(Divergence found) {
  if (!divergences_.empty() && divergences_.back().push <= found.push) return;
  const auto& [push, text] = divergences_.emplace_back(std::move(found));
  earliest_.store(&divergences_.back(), std::memory_order_release);
  // Every rank passes it on, so that none sees a call fail for it before it has heard.
  const Notice notice = {{.purpose = Notice::diverged, .signature = {.mark = {.push = push}}},
                         text};
  for (int peer = 0; peer < size() && !left(); ++peer) matcher().tell(peer, notice);
  matcher().fail_divergent(text);
}

void ClusterChannel::suspect(int peer) {
  if (suspects_.insert(peer).second)
    matcher().tell(peer, {{.purpose = Notice::history}, history_.excerpt()});
}

Notice ClusterChannel::closing_notice() {
  const std::string* const diverged = divergence();
  Notice notice = {
      {.failed = diverged != nullptr || abandoned_, .signature = {.mark = history_.last()}}};
  if (diverged != nullptr) {
    notice.payload = *diverged;
  } else {
    notice.payload = "rank " + std::to_string(rank()) + " left the cluster " +
                     (abandoned_ ? "by an exception, " : "") + history_.last_place() +
                     (abandoned_ ? "" : "; every rank must make the same calls, `get` included");
  }
  own_end_ = notice;
  compare_ends();
  return notice;
}

/// Ranks that diverge after their last transfer have nothing left to fail.
void ClusterChannel::compare_ends() const {
  if (!own_end_ || !first_ranks_end_ || own_end_->header.failed ||
      first_ranks_end_->header.failed ||
      own_end_->header.signature.mark == first_ranks_end_->header.signature.mark) {
    return;
  }
  std::fprintf(stderr, "plait: the ranks diverged: %s, and %s\n", first_ranks_end_->payload.c_str(),
               own_end_->payload.c_str());
}

}  // namespace plait::detail::mpi
