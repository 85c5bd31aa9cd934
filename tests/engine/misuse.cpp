// Calls that the compiler must refuse. The macro CASE chooses one.

#include <plait/engine.h>

#include <coroutine>
#include <functional>
#include <memory>
#include <string>
#include <vector>

struct Lazy {
  struct promise_type {
    Lazy get_return_object() { return {}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};

void misuse(plait::Engine& engine, const plait::Value<int>& n) {
#if CASE == 1
  engine.submit([](int&, int& x) { ++x; }, plait::writes(n), plait::reads(n));
#elif CASE == 2
  engine.submit([](int&) {}, plait::reduces(n, std::multiplies{}));
#elif CASE == 3
  engine.value(std::make_unique<int>()).get();
#elif CASE == 4
  engine.push({}, []() -> Lazy { co_return; });
#elif CASE == 5
  engine.submit([](const int&) -> Lazy { co_return; }, plait::reads(n));
#elif CASE == 6
  engine.submit([&]() -> plait::Task<int> { co_return co_await engine.value(1); });
#elif CASE == 7
  engine.submit([](plait::Context&, int, int x) { ++x; }, plait::reads(n), plait::writes(n));
#elif CASE == 8
  plait::Graph(engine).add({}, []() -> Lazy { co_return; });
#elif CASE == 9
  engine.push({}, [](plait::Context& context) {
    plait::TaskGroup(context).run([]() -> Lazy { co_return; });
  });
#elif CASE == 10
  const int sum = engine.submit([](int x, int y) { return x + y; }, plait::reads(n)).get();
#elif CASE == 11
  const plait::Value<int> one = engine.submit([] { return 1; }, plait::reads(n));
#elif CASE == 12
  plait::Scope(engine).submit([](const std::string&) {}, plait::reads(n));
#elif CASE == 13
  engine.submit([](const std::vector<int>&) {}, plait::reads(std::vector{n, n}));
#elif CASE == 14
  engine.submit([](int, int) {}, plait::reads(n), n);
#elif CASE == 15
  engine.submit([](int) {}, plait::reads(n), {.name = "late"});
#elif CASE == 16
  engine.submit([](int) {}, plait::reads(n), plait::PushOptions{});
#elif CASE == 17
  engine.submit({plait::reads(n)}, [](int) {});
#elif CASE == 18
  engine.submit([](auto&, auto&, auto&) {}, plait::reads(n));
#else
  engine.submit([](const int&) {}, plait::reads(n));
#endif
}
