// The order of operations on streams: what goes on at a launch, and what waits for the finish.

#include <atomic>
#include <stop_token>

#include "cuda/on_device.h"

namespace plait::testing {
namespace {

using CudaStreams = OnDevice;

std::uint64_t event_waits() { return PLAIT_DRIVER(stand_in_calls)("cuStreamWaitEvent"); }

TEST_F(CudaStreams, StreamDependantsLaunchAtOnceWhileAllElseWaitsForTheFinish) {
  const Array x = ints(1);
  std::atomic<bool> on_cpu = false;
  Hold hold;
  hold.push(engine, {writes(x)});
  push_set(x, 2).wait();
  push_set(x, 3, Lane::copy).wait();
  engine.push({reads(x)}, [&] { on_cpu = true; });

  EXPECT_FALSE(engine.wait_for(x, 20ms));
  EXPECT_FALSE(on_cpu);
  EXPECT_THAT(engine.explain(x), AllOf(HasSubstr("\"held\""), HasSubstr("launched on cuda(0)")));
  hold.release();
  engine.wait(x);
  EXPECT_TRUE(on_cpu);
  EXPECT_THAT(values(x), Each(3));
}

TEST_F(CudaStreams, AHeldStreamHoldsUpNoWorkerAndNoOtherStream) {
  Engine single({.threads = 1});
  const Array x = ints(1, {single, gpu});
  const Array y = ints(2, single);
  EXPECT_THAT(values(y.to(gpu).to(host)), Each(2));  // So that nothing below allocates.
  single.wait_all();
  Hold hold;
  hold.push(single, {writes(x)});
  const Array behind = x.to(host) + 1;
  EXPECT_THAT(values(y + 1), Each(3));
  hold.release();
  EXPECT_THAT(values(behind), Each(2));

  Hold again;
  again.push(single, {writes(x)});
  EXPECT_THAT(values(y.to(gpu).to(host)), Each(2));
}

TEST_F(CudaStreams, RedundantEventWaitsAreLeftOut) {
  PLAIT_NEEDS_STAND_IN();
  const Array a = ints(0);
  const Array b = ints(0);
  const Array finished = ints(0);
  engine.wait_all();
  Hold hold;
  hold.push(engine, {writes(a)});
  const std::uint64_t before = event_waits();
  push_set(a, 1).wait();
  push_set(b, 1).wait();
  push_set(finished, 1, Lane::copy).wait();
  EXPECT_EQ(event_waits(), before);

  push_set(b, 2, Lane::copy).wait();
  EXPECT_EQ(event_waits(), before + 1);
  push_set(a, 2, Lane::copy).wait();  // The wait for `b` covers it.
  EXPECT_EQ(event_waits(), before + 1);
  hold.release();
  EXPECT_THAT(values(a + b), Each(4));
}

TEST_F(CudaStreams, AClosureAndItsVariablesLastUntilTheFinish) {
  std::atomic<int> gone = 0;
  Hold hold;
  {
    const Var var = engine.var("v", [&] { ++gone; });
    hold.push(engine, {writes(var)});
    std::promise<void> launched;
    engine.push({writes(var)}, [&, kept = OnDestroy([&] { ++gone; })] { launched.set_value(); },
                {.device = gpu});
    launched.get_future().wait();
    EXPECT_FALSE(engine.wait_for(var, 10ms));
    EXPECT_EQ(gone, 0);
    hold.release();
    engine.wait(var);
    EXPECT_EQ(gone, 1);
  }
  engine.wait_all();
  EXPECT_EQ(gone, 2);
}

TEST_F(CudaStreams, ABodyThatThrowsFailsItsDependantsOnceItsQueuedWorkIsDone) {
  const Array x = ints(1);
  const Array untouched = ints(5);
  Hold hold;
  engine.push({writes(x)},
              [&](Context& context) {
                hold.at(stream_of(context));
                throw std::runtime_error("no kernel today");
              },
              {.device = gpu});
  untouched += x;
  EXPECT_FALSE(engine.wait_for(x, 20ms));
  hold.release();
  EXPECT_THAT([&] { engine.wait(untouched); },
              ThrowsMessage<OpError>(HasSubstr("no kernel today")));
  engine.clear_failure(untouched);
  EXPECT_THAT(values(untouched), Each(5));
}

TEST_F(CudaStreams, AnOverwriteThatIsStillOnTheDeviceHealsForThoseBehindIt) {
  const Array x = ints(1);
  engine.push({writes(x)}, fails("spoilt"));
  EXPECT_THROW(engine.wait(x), OpError);
  Hold hold;
  hold.push(engine, {});
  assign(x, 7);
  const Array y = x + 1;
  EXPECT_FALSE(engine.wait_for(y, 20ms));
  hold.release();
  EXPECT_THAT(values(y), Each(8));
}

TEST_F(CudaStreams, ACancelledOperationStillStandsBetweenItsNeighbours) {
  const Array x = ints(0);
  Hold hold;
  hold.push(engine, {writes(x)});
  push_set(x, 1).wait();
  const std::stop_source stop;
  stop.request_stop();
  engine.push({reads(x)}, [] { FAIL(); },
              {.device = gpu, .lane = Lane::copy, .stop = stop.get_token()});
  push_set(x, 2, Lane::copy);
  EXPECT_FALSE(engine.wait_for(x, 20ms));
  hold.release();
  EXPECT_THAT(values(x), Each(2));
}

TEST_F(CudaStreams, AnAlwaysOperationSeesItsInputsFailure) {
  const Array x = ints(0);
  bool saw = false;
  engine.push({writes(x)}, fails("spoilt"), {.device = gpu});
  engine.push({reads(x)}, [&](Context& context) { saw = context.failure() != nullptr; },
              {.device = gpu, .always = true});
  EXPECT_THROW(engine.wait_all(), OpError);
  EXPECT_TRUE(saw);
}

TEST_F(CudaStreams, LongProgramsAndGraphsGiveOneResultUnderEverySchedule) {
  for (const Schedule schedule : {Schedule::parallel, Schedule::serial, Schedule::shuffle}) {
    Engine own({.schedule = schedule});
    Array x = ints(0, {own, gpu});
    for (int i = 0; i < 1200; ++i) x = i % 100 == 0 ? (x.to(host) + 1).to(gpu) : x + 1;
    EXPECT_THAT(values(x), Each(1200));

    const Array y = ints(0, {own, gpu});
    const auto copy = [](const Array& to, const Array& from) {
      return [to, from](Context& context) {
        PLAIT_CALL(cuMemcpyDtoDAsync, address(to.data<std::int32_t>(context)),
                   address(from.data<const std::int32_t>(context)), 12, stream_of(context));
      };
    };
    Graph shift(own);
    shift.add({reads(x), writes(y)}, copy(y, slice(x, {1})), {.device = gpu});
    shift.add({reads(y), writes(x)}, copy(x, y), {.device = gpu, .lane = Lane::copy});
    assign(x, array<std::int32_t>({1, 2, 3, 4}, {own, gpu}));
    shift.run();
    shift.run();
    EXPECT_THAT(values(x), ElementsAre(3, 4, 4, 4));
  }
}

TEST_F(CudaStreams, MisuseIsAClearError) {
  const Array x = ints(1);
  EXPECT_THAT([&] { engine.push_async({}, [](Completion) {}, {.device = gpu}); },
              ThrowsMessage<Error>(HasSubstr("no completion")));
  EXPECT_THAT([&] { engine.push({}, [] {}, {.device = gpu, .lane = Lane::blocking}); },
              ThrowsMessage<Error>(HasSubstr("compute or copy")));
  const auto failure = [&](auto body, Device device) {
    engine.push({reads(x)}, body, {.device = device});
    return thrown_by([&] { engine.wait_all(); });
  };
  EXPECT_THAT(failure([](Context& c) { (void)c.stream(); }, host),
              HasSubstr("CPU device has none"));
  EXPECT_THAT(failure([&](Context& c) { (void)x.data<const std::int32_t>(c); }, host),
              HasSubstr(".to(cpu)"));
  EXPECT_THAT(failure([&] { engine.wait_all(); }, gpu), HasSubstr("cannot wait"));
  EXPECT_THAT([&] { (void)x.lease<std::int32_t>(); }, ThrowsMessage<Error>(HasSubstr(".to(cpu)")));
}

TEST_F(CudaStreams, ATraceShowsTheDevice) {
  engine.start_trace();
  engine.wait(ints(1) + 1);
  EXPECT_THAT(engine.stop_trace().json(), AllOf(HasSubstr("cuda(0)"), HasSubstr("\"add\"")));
}

}  // namespace
}  // namespace plait::testing
