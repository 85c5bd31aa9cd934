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

void Graph::run(std::source_location site) { replay().push_run(var_, site); }

}  // namespace plait
