#include "plait/c_api.h"

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "plait/ops/elementwise.h"
#include "plait/ops/reductions.h"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Handle = std::shared_ptr<plait_array>;
using Values = std::vector<double>;

std::string error_of(plait_status status) {
  return std::to_string(status) + ' ' + plait_last_error();
}

Handle make(const Values& values, const std::vector<std::int64_t>& shape) {
  plait_array* array = nullptr;
  plait_array_create(nullptr, PLAIT_FLOAT64, static_cast<int>(shape.size()), shape.data(),
                     values.data(), &array);
  return {array, plait_array_release};
}

// The operator's last output, or null if it was refused.
Handle call(const char* name, const std::vector<Handle>& inputs,
            const std::vector<plait_attribute>& attributes = {}, std::size_t count = 1) {
  std::vector<plait_array*> raw;
  raw.reserve(inputs.size());
  for (const Handle& input : inputs) raw.push_back(input.get());
  std::array<plait_array*, 2> outputs = {};
  plait_invoke(nullptr, name, raw.data(), raw.size(), attributes.data(), attributes.size(),
               outputs.data(), count);
  if (count == 2) plait_array_release(outputs[0]);
  return {outputs.at(count == 2 ? 1 : 0), plait_array_release};
}

// Such as "2x1: 5 6", or the error.
std::string text_of(const Handle& array) {
  if (!array) return plait_last_error();
  std::ostringstream text;
  std::size_t size = 1;
  for (int axis = 0; axis < plait_array_rank(array.get()); ++axis) {
    text << (axis == 0 ? "" : "x") << plait_array_shape(array.get())[axis];
    size *= static_cast<std::size_t>(plait_array_shape(array.get())[axis]);
  }
  Values values(size);
  const Handle wide = call("astype", {array}, {{"dtype", PLAIT_FLOAT64}});
  const plait_status status = plait_array_read(wide.get(), values.data(), size * sizeof(double));
  if (status != PLAIT_OK) return error_of(status);
  text << ':';
  for (const double value : values) text << ' ' << value;
  return text.str();
}

void count(void* counter) { ++*static_cast<int*>(counter); }
plait_status succeed(plait_context* /*context*/, void* /*user*/) { return PLAIT_OK; }

TEST(CApi, DestructorsRunOnceWhetherABodyRunsIsSkippedOrIsRefused) {
  plait_engine* engine = nullptr;
  plait_var* var = nullptr;
  int released = 0;
  int destroyed = 0;
  plait_engine_options two = {};
  two.size = offsetof(plait_engine_options, max_pending);  // As the first header had it.
  two.threads = 2;
  two.schedule = -1;
  ASSERT_EQ(plait_engine_create(&two, &engine), PLAIT_OK);
  ASSERT_EQ(plait_var_create(engine, "v", count, &released, &var), PLAIT_OK);
  const plait_access bad = {var, 9};
  EXPECT_EQ(error_of(plait_push(engine, &bad, 1, succeed, &destroyed, count, nullptr)),
            "3 mode: 9 is out of range");

  const plait_access write = {var, PLAIT_WRITES};
  const plait_push_options options = {
      offsetof(plait_push_options, stop), "send", {}, 0, PLAIT_LANE_BLOCKING, nullptr, 0};
  const auto refuse = [](plait_context*, void*) { return plait_set_error(42, "no route"); };
  plait_push(engine, &write, 1, refuse, &destroyed, count, &options);
  plait_push(engine, &write, 1, succeed, &destroyed, count, nullptr);
  EXPECT_EQ(error_of(plait_wait(var)), "42 operation \"send\" failed: no route");
  plait_clear_failure(var);
  EXPECT_EQ(plait_wait(var), PLAIT_OK);
  plait_var_release(var);
  plait_engine_destroy(engine);
  EXPECT_THAT((std::array{destroyed, released}), ElementsAre(3, 1));
}

TEST(CApi, ATimedWaitGivesUpUntilTheCompletionFires) {
  const Handle x = make({1}, {});
  const plait_access write = {plait_array_var(x.get()), PLAIT_WRITES};
  std::promise<plait_completion*> started;
  const auto start = [](plait_context*, plait_completion* done, void* promise) {
    static_cast<std::promise<plait_completion*>*>(promise)->set_value(done);
  };
  plait_push_async(nullptr, &write, 1, start, &started, nullptr, nullptr);
  plait_completion* done = started.get_future().get();
  EXPECT_EQ(plait_wait_for(write.var, 0.001), PLAIT_TIMEOUT);
  plait_complete(done, PLAIT_INDEX_ERROR, nullptr);
  EXPECT_EQ(error_of(plait_wait_all(nullptr)), "2 an unnamed operation failed: status 2");
}

TEST(CApi, ABodyReachesOnlyWhatItDeclared) {
  const Handle x = make({1, 2}, {2});
  const plait_access read = {plait_array_var(x.get()), PLAIT_READS};
  const auto write = [](plait_context* context, void* array) {
    void* data = nullptr;
    return plait_array_data(context, static_cast<plait_array*>(array), PLAIT_WRITES, &data);
  };
  plait_push(nullptr, &read, 1, write, x.get(), nullptr, nullptr);
  EXPECT_THAT(error_of(plait_wait_all(nullptr)), HasSubstr("declared only reads"));
}

TEST(CApi, BadArgumentsGetAStatusAndAMessageOnTheirOwnThread) {
  plait_array* array = nullptr;
  const std::int64_t negative = -1;
  const plait_push_options unsized = {};
  const Handle x = make({1, 2}, {2});
  const std::vector<std::string> errors = {
      error_of(plait_wait(nullptr)),
      error_of(plait_push(nullptr, nullptr, 1, succeed, nullptr, nullptr, nullptr)),
      error_of(plait_push(nullptr, nullptr, 0, nullptr, nullptr, nullptr, nullptr)),
      error_of(plait_push(nullptr, nullptr, 0, succeed, nullptr, nullptr, &unsized)),
      error_of(plait_array_create(nullptr, 15, 0, nullptr, nullptr, &array)),
      error_of(plait_array_create(nullptr, PLAIT_INT8, 1, &negative, nullptr, &array)),
      error_of(plait_array_create(nullptr, PLAIT_INT8, -1, nullptr, nullptr, &array)),
      error_of(plait_array_read(x.get(), nullptr, 8))};
  const std::array expected = {"3 var: the argument is null",
                               "3 accesses: the argument is null",
                               "3 body: the argument is null",
                               "3 options: size is 0",
                               "4 plait_array_create: 15 is not a plait_dtype",
                               "negative extent",
                               "3 rank: -1 is out of range",
                               "the array has 16 bytes, not 8"};
  for (std::size_t i = 0; i < errors.size(); ++i) EXPECT_THAT(errors[i], HasSubstr(expected.at(i)));
  std::thread([] { plait_set_error(PLAIT_ERROR, std::string(5000, 'x').c_str()); }).join();
  EXPECT_THAT(plait_last_error(), HasSubstr("16 bytes"));
}

TEST(CApi, EveryRowOfTheTablesIsAnOperator) {
  const Handle x = call("astype", {make({1, 2}, {2})}, {{"dtype", PLAIT_INT32}});
  for (const auto& row : plait::detail::elementwise_table) {
    EXPECT_TRUE(call(row.name, std::vector(static_cast<std::size_t>(row.arity), x))) << row.name;
  }
  for (const auto& row : plait::detail::reduction_table)
    EXPECT_TRUE(call(row.name, {x})) << row.name;
}

TEST(CApi, OperatorsTakeTheirAttributesByName) {
  const Handle x = make({5, 6, 1, 2, 3, 4}, {3, 2});
  const Handle v = make({3, 1, 2}, {3});
  const Handle boxes = make({0, .5, 0, 0, 2, 2, 0, .9, 0, 0, 2, 1}, {2, 6});
  const auto text = [](const char* name, const std::vector<Handle>& inputs,
                       const std::vector<plait_attribute>& attributes = {}, std::size_t count = 1) {
    return text_of(call(name, inputs, attributes, count));
  };
  const std::vector<std::array<std::string, 2>> cases = {
      {text("subtract", {v, make({1}, {})}), "3: 2 0 1"},
      {text("sum", {x}, {{"axis", 0}, {"keepdims", 1}}), "1x2: 9 12"},
      {text("full", {}, {{"shape", 1}, {"shape", 2}, {"value", 7}}), "1x2: 7 7"},
      {text("arange", {}, {{"stop", 5}, {"step", 2}}), "3: 0 2 4"},
      {text("linspace", {}, {{"start", 0}, {"stop", 1}, {"num", 2}, {"endpoint", 0}}), "2: 0 0.5"},
      {text("eye", {}, {{"rows", 1}, {"cols", 2}, {"k", 1}}), "1x2: 0 1"},
      {text("uniform", {}, {{"seed", 1}, {"low", 2}, {"high", 2}}), ": 2"},
      {text("normal", {}, {{"seed", 1}, {"mean", 3}, {"stddev", 0}}), ": 3"},
      {text("integers", {}, {{"seed", 1}, {"shape", 2}, {"low", 4}, {"high", 5}}), "2: 4 4"},
      {text("copy", {v}), "3: 3 1 2"},
      {text("slice", {x}, {{"start", 1}, {"axis", 1}}), "3x1: 6 2 4"},
      {text("reshape", {x}, {{"shape", -1}}), "6: 5 6 1 2 3 4"},
      {text("broadcast_to", {v}, {{"shape", 2}, {"shape", 3}}), "2x3: 3 1 2 3 1 2"},
      {text("swapaxes", {x}, {{"axis1", 0}, {"axis2", 1}}), "2x3: 5 1 3 6 2 4"},
      {text("permute_dims", {x}, {{"axes", 1}, {"axes", 0}}), "2x3: 5 1 3 6 2 4"},
      {text("transpose", {x}), "2x3: 5 1 3 6 2 4"},
      {text("expand_dims", {v}, {{"axis", 1}}), "3x1: 3 1 2"},
      {text("squeeze", {call("expand_dims", {v})}), "3: 3 1 2"},
      {text("flip", {v}), "3: 2 1 3"},
      {text("take", {v, call("argsort", {v})}), "3: 1 2 3"},
      {text("concat", {v, v}), "6: 3 1 2 3 1 2"},
      {text("stack", {v, v}, {{"axis", 1}}), "3x2: 3 3 1 1 2 2"},
      {text("matmul", {v, x}), "2: 22 28"},
      {text("cumulative_sum", {v}, {{"include_initial", 1}}), "4: 0 3 4 6"},
      {text("sort", {v}, {{"descending", 1}}), "3: 3 2 1"},
      {text("topk", {v}, {{"k", 2}, {"largest", 0}}, 2), "2: 1 2"},
      {text("bipartite_matching", {x}, {{"threshold", 0}}, 2), "2: 2 0"},
      {text("box_iou", {make({0, 0, 2, 2}, {4}), make({0, 0, 2, 1}, {4})}), ": 0.5"},
      {text("box_nms", {boxes}, {{"overlap_thresh", .4}}), "2x6: 0 0.9 0 0 2 1 -1 -1 -1 -1 -1 -1"},
      {text("box_nms_indices", {boxes}, {{"overlap_thresh", .4}}), "2: 1 -1"},
      {text("var", {v}, {{"correction", 1}}), ": 1"},
      {text("sum", {make({200, 100}, {2})}, {{"dtype", PLAIT_UINT8}}), ": 44"},
      {text("box_decode", {make({1, 0, 0, 0}, {4}), make({0, 0, 2, 2}, {4})},
            {{"stds", .5}, {"stds", 1}, {"stds", 1}, {"stds", 1}}),
       "4: 1 0 3 2"},
      {text("summ", {x}), "plait_invoke: there is no operator 'summ'"},
      {text("sum", {x}, {{"axes", 0}}),
       "sum: there is no attribute 'axes'; it takes axis keepdims dtype"},
      {text("sum", {x}, {{"axis", .5}}), "sum: axis is 0.5, not a whole number up to 2.14748e+09"},
      {text("sort", {x}, {{"axis", 0}, {"axis", 1}}), "sort: axis is given more than once"},
      {text("add", {x}), "add: expected 2 inputs, not 1"},
      {text("add", {x, nullptr}), "inputs: the list or an entry is null"},
      {text("topk", {v}, {{"k", 1}}), "topk: expected 2 outputs, not 1"},
      {text("topk", {v}, {}, 2), "topk: the attribute k is required"}};
  for (const auto& [actual, expected] : cases) EXPECT_EQ(actual, expected);

  call("add", {v, v, v}, {}, 0);
  call("assign", {call("slice", {v}, {{"stop", 1}}), make({0}, {})}, {}, 0);
  EXPECT_EQ(text_of(v), "3: 0 2 4");
  EXPECT_THAT(text("take", {v, call("argsort", {call("concat", {v, v})})}),
              testing::StartsWith("2 "));
}

TEST(CApi, AnExportOutlivesItsArrayAndARefusedImportIsDeleted) {
  DLManagedTensorVersioned* tensor = nullptr;
  ASSERT_EQ(plait_to_dlpack(make({0, 5}, {2}).get(), PLAIT_DLPACK_READ_ONLY, &tensor), PLAIT_OK);
  EXPECT_EQ(tensor->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  plait_array* array = nullptr;
  ASSERT_EQ(plait_from_dlpack(nullptr, tensor, 0, &array), PLAIT_OK);
  const Handle back(array, plait_array_release);
  EXPECT_EQ(text_of(back), "2: 0 5");
  DLManagedTensor* legacy = nullptr;
  EXPECT_EQ(plait_to_dlpack_legacy(array, 0, &legacy), PLAIT_BUFFER_ERROR);

  int deleted = 0;
  DLManagedTensor foreign = {{}, &deleted, [](DLManagedTensor* self) { count(self->manager_ctx); }};
  const std::array statuses = {
      plait_from_dlpack_legacy(nullptr, &foreign, 0, &array),
      plait_from_dlpack_legacy(nullptr, &foreign, PLAIT_DLPACK_COPY | PLAIT_DLPACK_NO_COPY,
                               &array)};
  EXPECT_THAT(statuses, ElementsAre(PLAIT_BUFFER_ERROR, PLAIT_VALUE_ERROR));
  EXPECT_EQ(deleted, 2);
}

TEST(CApi, ARetainedHandleOutlivesTheFirst) {
  plait_array* second = nullptr;
  ASSERT_EQ(plait_array_retain(make({4, 2}, {2}).get(), &second), PLAIT_OK);
  EXPECT_EQ(text_of({second, plait_array_release}), "2: 4 2");
}

TEST(CApi, ABodysTimeoutIsNotTheWaits) {
  const auto body = [](plait_context*, void*) -> plait_status { return PLAIT_TIMEOUT; };
  ASSERT_EQ(plait_push(nullptr, nullptr, 0, body, nullptr, nullptr, nullptr), PLAIT_OK);
  EXPECT_EQ(plait_wait_all(nullptr), PLAIT_ERROR);
}

}  // namespace
