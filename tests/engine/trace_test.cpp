// What a trace records beside the bodies of operations.

#include <functional>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

using ::testing::ContainsRegex;

class Tracing : public ::testing::Test {
 protected:
  Tracing() { engine.start_trace({.max_operations = 100}); }
  Trace finish() {
    engine.wait_all();
    return engine.stop_trace();
  }

  Engine engine{{.threads = 2, .schedule = Schedule::parallel}};
  std::latch together{2};
};

TEST_F(Tracing, ShowsEachPieceOfALoopWithItsIndices) {
  const auto body = [&](Context& context) {
    context.parallel_for(7, 4, [&](std::int64_t, std::int64_t) { together.arrive_and_wait(); });
  };
  engine.push({}, body, {.name = "blur"});
  EXPECT_THAT(finish().json(), AllOf(ContainsRegex(R"(blur \(piece\)[^}]*"begin":0,"end":4)"),
                                     ContainsRegex(R"(blur \(piece\)[^}]*"begin":4,"end":7)")));
}

TEST_F(Tracing, ShowsAChildThatAnotherThreadRan) {
  const auto body = [&](Context& context) {
    TaskGroup group(context);
    group.run([&] { together.arrive_and_wait(); });
    together.arrive_and_wait();
  };
  engine.push({}, body, {.name = "sort"});
  EXPECT_THAT(finish().json(), HasSubstr("sort (child)"));
}

TEST_F(Tracing, NamesTheMainThreadAndALease) {
  const Var model = engine.var("model");
  engine.acquire({writes(model)}).release();
  const std::string line = std::to_string(__LINE__ - 1);
  EXPECT_THAT(finish().json(), AllOf(HasSubstr(R"("name":"main thread")"),
                                     HasSubstr("lease of model at trace_test.cpp:" + line)));
}

TEST_F(Tracing, LetsOnlyTheCombiningOfAReductionFollowTheOneBefore) {
  const Value<int> sum = engine.value<int>(0);
  const auto body = [&](int& part) {
    together.arrive_and_wait();
    part = 1;
  };
  for (int i = 0; i < 2; ++i) engine.submit({.name = "add"}, body, reduces(sum, std::plus()));
  const std::string json = finish().json();
  EXPECT_THAT(json, AllOf(HasSubstr("add (combine)"), Not(HasSubstr(R"("cat":"open")"))));
}

TEST_F(Tracing, KeepsNoMorePiecesThanOperationsAndSaysSo) {
  engine.push({}, [](Context& context) {
    for (int i = 0; i < 200; ++i) context.parallel_for(2, 1, [](std::int64_t, std::int64_t) {});
  });
  const Trace trace = finish();
  const std::string json = trace.json();
  int pieces = 0;
  for (std::size_t at = 0; (at = json.find("(piece)", at + 1)) != std::string::npos;) ++pieces;
  EXPECT_EQ(pieces, 100);
  EXPECT_THAT(trace.summary(), HasSubstr("some pieces were left out"));
}

}  // namespace
}  // namespace plait::testing
