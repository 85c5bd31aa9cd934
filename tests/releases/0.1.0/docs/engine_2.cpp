#include <plait/engine.h>

#include <cassert>
#include <string>
#include <thread>

int main() {
  plait::Engine engine;
  const plait::Var var = engine.var();
  std::string reply;
  std::jthread network;

  engine.push_async({plait::overwrites(var)}, [&](plait::Completion done) {
    network = std::jthread([&reply, finish = std::move(done)]() mutable {
      reply = "pong";
      finish();
    });
  });
  const plait::Lease lease = engine.acquire({plait::reads(var)});
  assert(reply == "pong");
}
