// Small programs, right and wrong, for ThreadSanitizer. In each wrong one, "reader" or the main
// thread uses what "writer" writes, and nothing declares that.

#include <plait/engine.h>

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

namespace {

using namespace plait;

struct Case {
  Engine engine;
  Var var = engine.var();
  int data = 0;
  int copy = 0;

  void push_writer() {
    engine.push({writes(var)}, [this] { data = 1; }, {.name = "writer"});
  }
  void push_reader() {
    engine.push({}, [this] { copy = data; }, {.name = "reader"});
  }

  bool first_example() {
    const auto x = engine.submit([] { return 20; });
    const auto y = engine.submit([] { return 22; });
    return engine.submit([](int a, int b) { return a + b; }, reads(x), reads(y)).get() == 42;
  }

  bool scratch_for_each_worker() {
    std::vector<int> counts(engine.workers());
    for (int i = 0; i < 200; ++i) {
      engine.push({}, [&](Context& context) {
        context.parallel_for(4, 1, [&](std::int64_t, std::int64_t) { ++counts[context.worker()]; });
      });
    }
    engine.wait_all();
    for (const int count : counts) data += count;
    return data == 800;
  }

  bool releases_after_a_wait() {
    for (int i = 0; i < 50; ++i) {
      const Var first = engine.var("first", [this] { ++data; });
      engine.push({writes(first)}, [this] { ++copy; });
      engine.push({reads(first), writes(var)}, [] {});
      engine.wait(var);
    }
    return data == 50 && copy == 50;
  }

  bool scope_with_a_limit() {
    std::array<int, 100> squares = {};
    {
      Scope scope(engine, {.limit = 4});
      for (int i = 0; i < 100; ++i) scope.push({}, [&, i] { squares.at(i) = i * i; });
    }
    return squares.back() == 99 * 99;
  }

  bool forgotten_read() {
    push_writer();
    push_reader();
    return true;
  }

  bool forgotten_wait() {
    push_writer();
    return data == 1;
  }

  bool in_a_graph() {
    Graph graph(engine);
    graph.add({writes(var)}, [this] { data = 1; }, {.name = "writer"});
    graph.add({}, [this] { copy = data; }, {.name = "reader"});
    graph.run();
    return true;
  }

  bool in_a_scope() {
    Scope scope(engine, {.limit = 2});
    scope.push({writes(var)}, [this] { data = 1; }, {.name = "writer"});
    scope.push({}, [this] { copy = data; }, {.name = "reader"});
    return true;
  }

  bool among_dropped_results() {
    engine.submit({.name = "writer"}, [this] { return data = 1; });
    engine.submit({.name = "reader"}, [this] { return data; });
    return true;
  }

  bool in_a_reduction() {
    const Value<int> sum = engine.value<int>(0);
    const auto part = reduces(sum, std::plus());
    engine.submit({.name = "writer"}, [this](int& own) { own = data = 1; }, part);
    engine.submit({.name = "reader"}, [this](int& own) { own = data; }, part);
    return sum.get() == 2;
  }

  bool after_an_await() {
    const Value<int> one = engine.submit([] { return 1; });
    push_writer();
    const auto reader = [&]() -> Task<int> { co_return co_await one + data; };
    return engine.submit({.name = "reader"}, reader).get() == 2;
  }

  bool on_other_lanes() {
    engine.push({writes(var)}, [this] { data = 1; }, {.name = "writer", .lane = Lane::blocking});
    engine.push({}, [this] { copy = data; }, {.name = "reader", .lane = Lane::copy});
    return true;
  }

  bool much_later() {
    push_writer();
    for (int i = 0; i < 400; ++i) engine.push({}, [] {});
    push_reader();
    return true;
  }
};

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string_view, bool (Case::*)()> cases = {
      {"TheFirstExample", &Case::first_example},
      {"ScratchForEachWorker", &Case::scratch_for_each_worker},
      {"ReleasesAfterAWait", &Case::releases_after_a_wait},
      {"AScopeWithALimit", &Case::scope_with_a_limit},
      {"AForgottenRead", &Case::forgotten_read},
      {"AForgottenWait", &Case::forgotten_wait},
      {"InAGraph", &Case::in_a_graph},
      {"InAScope", &Case::in_a_scope},
      {"AmongDroppedResults", &Case::among_dropped_results},
      {"InAReduction", &Case::in_a_reduction},
      {"AfterAnAwait", &Case::after_an_await},
      {"OnOtherLanes", &Case::on_other_lanes},
      {"FourHundredOperationsLater", &Case::much_later},
  };
  if (count != 2 || !cases.contains(arguments[1])) return 2;
  Case program;
  const bool right = (program.*cases.at(arguments[1]))();
  program.engine.wait_all();
  return right ? 0 : 1;
}
