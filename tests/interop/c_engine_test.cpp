// The C interface's scopes, graphs, leases, cancellation and main thread.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "plait/c_api.h"

namespace {

plait_status increment(plait_context* /*context*/, void* counter) {
  ++*static_cast<int*>(counter);
  return PLAIT_OK;
}

plait_status refuse(plait_context* /*context*/, void* /*user*/) {
  return plait_set_error(PLAIT_FIRST_USER_STATUS, "no such file");
}

class CEngine : public testing::Test {
 protected:
  CEngine() {
    plait_engine_options settings = {};
    settings.size = sizeof settings;
    settings.schedule = PLAIT_SCHEDULE_PARALLEL;
    settings.on_main_thread_ready = [](void* calls) { ++*static_cast<std::atomic<int>*>(calls); };
    settings.user = &announced;
    plait_engine_create(&settings, &engine);
    plait_var_create(engine, "v", nullptr, nullptr, &var);
    write.var = var;
    options.size = sizeof options;
  }
  ~CEngine() override {
    plait_var_release(var);
    plait_engine_destroy(engine);
  }

  std::atomic<int> announced = 0;
  plait_engine* engine = nullptr;
  plait_var* var = nullptr;
  plait_access write = {nullptr, PLAIT_WRITES};
  plait_push_options options = {};
  int ran = 0;
};

TEST_F(CEngine, AScopeStopsAtAFailureButForAlways) {
  plait_scope* scope = nullptr;
  ASSERT_EQ(plait_scope_create(engine, 1, &scope), PLAIT_OK);
  const plait_async_body finish = [](plait_context* context, plait_completion* done, void* user) {
    plait_complete(done, increment(context, user), nullptr);
  };
  EXPECT_EQ(plait_scope_push_async(scope, &write, 1, finish, &ran, nullptr, nullptr), PLAIT_OK);
  EXPECT_EQ(plait_scope_push(scope, &write, 1, refuse, nullptr, nullptr, nullptr), PLAIT_OK);
  const plait_destructor add_ten = [](void* counter) { *static_cast<int*>(counter) += 10; };
  EXPECT_EQ(plait_scope_push(scope, nullptr, 0, increment, &ran, add_ten, nullptr), 1000);
  plait_status seen = PLAIT_OK;
  const plait_body look = [](plait_context* context, void* status) -> plait_status {
    *static_cast<plait_status*>(status) = plait_context_take_failure(context);
    return PLAIT_OK;
  };
  options.always = 1;
  EXPECT_EQ(plait_scope_push(scope, &write, 1, look, &seen, nullptr, &options), PLAIT_OK);
  EXPECT_EQ(plait_scope_wait(scope), 1000);
  EXPECT_THAT(plait_last_error(), testing::HasSubstr("no such file"));
  plait_scope_destroy(scope);
  EXPECT_EQ(seen, 1000);
  EXPECT_EQ(ran, 11);
}

TEST_F(CEngine, AStopOrAScopeCancelsWhatALeaseHoldsBack) {
  plait_lease* lease = nullptr;
  plait_scope* scope = nullptr;
  plait_stop* stop = nullptr;
  ASSERT_EQ(plait_acquire(engine, &write, 1, &lease), PLAIT_OK);
  plait_scope_create(engine, 0, &scope);
  plait_stop_create(&stop);
  const plait_access spared = {var, PLAIT_WRITES | PLAIT_IF_RUN};
  options.stop = stop;
  plait_push(engine, &spared, 1, increment, &ran, nullptr, &options);
  plait_scope_push(scope, &spared, 1, increment, &ran, nullptr, nullptr);
  EXPECT_EQ(plait_wait_all_for(engine, 0), PLAIT_TIMEOUT);
  plait_stop_request(stop);
  plait_stop_release(stop);
  plait_scope_cancel(scope);
  plait_lease_release(lease);
  EXPECT_EQ(plait_scope_wait(scope), PLAIT_CANCELLED);
  plait_scope_destroy(scope);
  EXPECT_EQ(plait_wait(var), PLAIT_OK);
  EXPECT_EQ(ran, 0);
}

TEST_F(CEngine, TheMainThreadIsToldAndRunsItsLane) {
  options.lane = PLAIT_LANE_MAIN_THREAD;
  plait_push(engine, &write, 1, increment, &ran, nullptr, &options);
  std::array<char, 200> text = {};
  EXPECT_EQ(plait_explain(var, text.data(), text.size()), PLAIT_OK);
  EXPECT_THAT(text.data(), testing::HasSubstr("the main thread"));
  plait_explain(var, text.data(), 9);
  EXPECT_STREQ(text.data(), "variable");
  std::size_t count = 0;
  EXPECT_EQ(plait_run_main_thread(engine, &count), PLAIT_OK);
  EXPECT_THAT((std::array{announced.load(), static_cast<int>(count), ran}), testing::Each(1));
}

TEST_F(CEngine, AGraphRunsUntilItIsStoppedAndShowsInATrace) {
  plait_graph* graph = nullptr;
  plait_stop* stop = nullptr;
  plait_var* result = nullptr;
  plait_graph_create(engine, &graph);
  options.name = "tick";
  EXPECT_EQ(plait_graph_add(graph, &write, 1, increment, &ran, nullptr, &options), PLAIT_OK);
  EXPECT_EQ(plait_start_trace(engine), PLAIT_OK);
  for (int i = 0; i < 3; ++i) plait_graph_run(graph, nullptr, nullptr);
  plait_stop_create(&stop);
  plait_stop_request(stop);
  plait_graph_run(graph, stop, &result);
  EXPECT_EQ(plait_wait(result), PLAIT_CANCELLED);
  plait_graph_clear_failure(graph);
  EXPECT_EQ(plait_wait(var), PLAIT_OK);
  EXPECT_EQ(ran, 3);
  const std::string path = testing::TempDir() + "plait_c_trace.txt";
  EXPECT_EQ(plait_stop_trace(engine, path.c_str()), PLAIT_OK);
  EXPECT_THAT((std::ostringstream() << std::ifstream(path).rdbuf()).str(),
              testing::HasSubstr("tick"));
  std::filesystem::remove(path);
  plait_var_release(result);
  plait_stop_release(stop);
  plait_graph_release(graph);
}

TEST_F(CEngine, ABodySharesALoopAndGetsAPiecesStatus) {
  const plait_body body = [](plait_context* context, void* total) -> plait_status {
    EXPECT_EQ(plait_context_stop_requested(context), 0);
    EXPECT_GE(plait_context_worker(context), 0);
    const auto add = [](int64_t begin, int64_t end, void* sum) -> plait_status {
      if (sum == nullptr) return PLAIT_INDEX_ERROR;
      *static_cast<std::atomic<int64_t>*>(sum) += end - begin;
      return PLAIT_OK;
    };
    EXPECT_EQ(plait_parallel_for(context, 1000, 7, add, total), PLAIT_OK);
    return plait_parallel_for(context, 1000, 7, add, nullptr);
  };
  std::atomic<int64_t> total = 0;
  plait_push(engine, &write, 1, body, &total, nullptr, nullptr);
  EXPECT_EQ(plait_wait(var), PLAIT_INDEX_ERROR);
  EXPECT_EQ(total, 1000);
  EXPECT_GT(plait_engine_workers(engine), 0);
}

TEST_F(CEngine, StatsCountWhatHasRun) {
  for (int i = 0; i < 5; ++i) plait_push(engine, &write, 1, increment, &ran, nullptr, nullptr);
  plait_wait(var);
  plait_stats stats = {};
  EXPECT_EQ(plait_engine_stats(engine, &stats), PLAIT_OK);
  EXPECT_EQ(stats.run, 5);
  EXPECT_EQ(plait_engine_stats(engine, nullptr), PLAIT_VALUE_ERROR);
}

TEST(CEngineOptions, ABindingKeepsADeviceOnItsCore) {
  const int core = sched_getcpu();
  std::array<plait_binding, 2> bindings = {{{}, {&core, 1, nullptr}}};
  plait_engine_options settings = {};
  settings.size = sizeof settings;
  settings.schedule = PLAIT_SCHEDULE_PARALLEL;
  settings.bindings = bindings.data();
  settings.binding_count = bindings.size();
  plait_engine* engine = nullptr;
  ASSERT_EQ(plait_engine_create(&settings, &engine), PLAIT_OK);
  plait_push_options options = {};
  options.size = sizeof options;
  options.device = {PLAIT_CPU, 1};
  const plait_body look = [](plait_context* /*context*/, void* cores) -> plait_status {
    return sched_getaffinity(0, sizeof(cpu_set_t), static_cast<cpu_set_t*>(cores));
  };
  cpu_set_t allowed = {};
  plait_push(engine, nullptr, 0, look, &allowed, nullptr, &options);
  plait_engine_destroy(engine);
  EXPECT_EQ(CPU_COUNT(&allowed), 1);
  EXPECT_TRUE(CPU_ISSET(core, &allowed));

  const int node = 9999;
  bindings[1].numa_node = &node;
  EXPECT_EQ(plait_engine_create(&settings, &engine), PLAIT_ERROR);
  EXPECT_THAT(plait_last_error(), testing::HasSubstr("bindings[1] names NUMA node 9999"));
  bindings[1].cores = nullptr;
  EXPECT_EQ(plait_engine_create(&settings, &engine), PLAIT_VALUE_ERROR);
}

}  // namespace
