// The figures of a trace, on timelines that are written out here.

#include "trace/timeline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

namespace plait::detail {
namespace {

using std::chrono::milliseconds;

class Figures : public ::testing::Test {
 protected:
  static Clock::time_point at(int time) { return Clock::time_point(milliseconds(time)); }

  Span& add(std::uint64_t thread, int started, int ended, std::vector<Edge> predecessors = {}) {
    Span& span = timeline.spans.emplace_back();
    span.thread = thread;
    span.predecessors = std::move(predecessors);
    span.started = at(started);
    span.returned = span.ended = at(ended);
    return span;
  }
  [[nodiscard]] std::string summary() const {
    std::ostringstream text;
    write_summary(timeline, text);
    return text.str();
  }

  Timeline timeline{.start = at(0), .stop = at(100'000), .threads = 2, .spans = {}};
};

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST_F(Figures, OfReductionsLeaveOutTheirWaitForATurn) {
  // The first body takes 50 ms, and the others end meanwhile. Each is combined in 1 ms.
  for (std::uint32_t i = 0; i != 10; ++i) {
    const int n = static_cast<int>(i);
    Span& span = i == 0 ? add(1, 0, 50) : add(2, 5 * (n - 1), 5 * n, {{i - 1, true}});
    span.reduces = true;
    span.ended = at(51 + n);
    span.slices = {{SliceKind::combine, 1, at(50 + n), span.ended}};
  }
  EXPECT_THAT(summary(), HasSubstr("critical path: 60.000 ms, 10 operations"));
  EXPECT_THAT(summary(), ContainsRegex("10 +105.000 "));
  EXPECT_EQ(computing_time(timeline), milliseconds(105));
}

TEST_F(Figures, CountNoTimeTwiceWhereALaunchFollowsAnother) {
  add(1, 0, 10);
  add(1, 1, 20, {{0}});
  EXPECT_THAT(summary(), HasSubstr("critical path: 20.000 ms"));
}

TEST_F(Figures, CountThePiecesOfALoopOnceOnEachThread) {
  add(1, 0, 10).slices = {{SliceKind::piece, 1, at(0), at(10)},
                          {SliceKind::piece, 2, at(2), at(10)}};
  EXPECT_THAT(summary(), HasSubstr("utilisation: 90% of 2"));
}

TEST_F(Figures, CountALeaseAsFarAsItsHolderComputed) {
  add(1, 0, 10);
  Span& lease = add(2, 0, 10);
  lease.returned = lease.started;
  for (const int busy : {0, 10}) {
    lease.lease = milliseconds(busy);
    EXPECT_EQ(computing_time(timeline), milliseconds(10 + busy));
  }
}

TEST_F(Figures, CountNoMoreThreadsThanTheEngineHas) {
  for (const int thread : {1, 2, 3}) add(thread, 0, 10);
  EXPECT_THAT(summary(), HasSubstr("utilisation: 100% of 2"));
}

TEST_F(Figures, GiveTheMeanThe99thPercentileAndTheMaximum) {
  for (int length = 200; length != 0; --length) add(1, 0, length);
  EXPECT_THAT(summary(), ContainsRegex("200 +20100.000 +100500.000 +198000.000 +200000.000 "));
}

}  // namespace
}  // namespace plait::detail
