#include "cluster_channel.h"

#include <cstdio>

namespace plait::detail::mpi {

Activity ClusterChannel::poll() noexcept {
  const auto now = std::chrono::steady_clock::now();
  const bool due = now >= announce_at_ && !left();
  if (due) {
    announce_at_ = now + listening_period / 2;
    matcher().announce_waits();
  }
  Activity activity = due ? advance() : Channel::poll();
  activity.listening = !left();
  return activity;
}

void ClusterChannel::hear(const Notice& notice) {
  const Notice::Header& header = notice.header;
  if (header.purpose == Notice::closed) {
    if (header.rank != 0 || header.key.series.kind != Series::collectives) return;
    first_ranks_end_ = notice;
    return compare_ends();
  }
  if (diverged_) return;
  if (header.purpose == Notice::diverged) return diverge(notice.load);
  if (left()) return;
  if (header.purpose == Notice::history) {
    diverge(History::compare(rank(), history_.excerpt(), header.rank, notice.load));
  } else if (history_.ended() >= header.signature.mark.push &&
             lacks(header.key, header.signature.mark)) {
    suspect(header.rank);
  }
}

void ClusterChannel::diverge(const std::string& where) {
  divergence_ = where;
  diverged_.store(true, std::memory_order_release);
  // Every rank passes it on, so that none sees a call fail for it before it has heard.
  for (int peer = 0; peer < size() && !left(); ++peer)
    matcher().tell(peer, {{.purpose = Notice::diverged}, where});
  matcher().fail_divergent(where);
  close();
}

void ClusterChannel::suspect(int peer) {
  if (suspects_.insert(peer).second)
    matcher().tell(peer, {{.purpose = Notice::history}, history_.excerpt()});
}

Notice ClusterChannel::farewell() {
  Notice notice = {{.failed = diverged_ || abandoned_, .signature = {.mark = history_.last()}},
                   divergence_};
  if (!diverged_) {
    notice.load = "rank " + std::to_string(rank()) + " left the cluster " +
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
  std::fprintf(stderr, "plait: the ranks diverged: %s, and %s\n", first_ranks_end_->load.c_str(),
               own_end_->load.c_str());
}

}  // namespace plait::detail::mpi
