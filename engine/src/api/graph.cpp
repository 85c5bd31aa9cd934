#include "plait/engine/graph.h"

#include <memory>

#include "plait/engine/detail/extension.h"
#include "runtime/replay.h"

namespace plait {

Graph::Graph(Engine& engine)
    : var_(detail::make_var(
          engine, std::make_unique<detail::Replay>(detail::Internals::runtime(engine)))) {}

detail::Replay& Graph::replay() const {
  if (!var_) throw Error("Graph: this one has been moved from");
  return *static_cast<detail::Replay*>(detail::resource_of(var_));
}

void Graph::record(AccessList accesses, detail::Body body, const PushOptions& options,
                   std::source_location site) {
  replay().add(accesses, body, options, site);
}

void Graph::run(std::source_location site) { replay().push_run(var_, {}, {}, site); }

Value<void> Graph::submit(const std::stop_token& stop, std::source_location site) {
  detail::Replay& own = replay();
  Value<void> result = detail::make_empty_value<void>(detail::engine_of(var_), "graph run");
  own.push_run(var_, result, stop, site);
  return result;
}

void Graph::clear_failure(std::source_location site) {
  const std::vector<Access> outputs = replay().outputs();
  detail::Internals::variable(var_)->runtime->clear_failures(outputs, site);
}

}  // namespace plait
