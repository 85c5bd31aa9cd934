#include <plait/engine.h>

#include <cassert>
#include <memory>
#include <optional>

std::optional<int> serve(plait::Engine& engine, int query, std::chrono::milliseconds deadline) {
  const auto answer = std::make_shared<int>();  // The closures may outlive this call.
  const plait::Var var = engine.var("answer");
  std::stop_source stop;
  engine.push({plait::overwrites(var)}, [=] { *answer = query; },
              {.name = "fetch", .lane = plait::Lane::blocking, .stop = stop.get_token()});
  engine.push({plait::writes(var)}, [=] { *answer *= 2; }, {.name = "score", .stop = stop.get_token()});
  if (engine.wait_for(var, deadline)) return *answer;
  stop.request_stop();
  return std::nullopt;
}

int main() {
  plait::Engine engine;
  assert(serve(engine, 21, std::chrono::minutes(1)) == 42);
}
