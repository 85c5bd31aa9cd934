#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "streams.h"

namespace bench {

/// Derives edges from reads and writes, for peers that take only edges. A default `Node` is none.
template <class Node>
class Edges {
 public:
  using Predecessors = std::vector<std::reference_wrapper<Node>>;

  explicit Edges(std::size_t variables) : variables_(variables) {}

  /// Adds the node `make(predecessors)`, which leaves out those for which `needed(node)` is false.
  template <std::size_t count>
  void add(const Ids<count>& reads, Ids<1> write, const auto& needed, const auto& make) {
    predecessors_.clear();
    const auto follow = [&](Node& node) {
      if (needed(node)) predecessors_.emplace_back(node);
    };
    for (const Id read : reads) follow(variables_[read].writer);
    Variable& written = variables_[write[0]];
    if (written.readers.empty()) follow(written.writer);  // Otherwise its readers follow it.
    for (Node& reader : written.readers) follow(reader);

    written.writer = make(predecessors_);
    written.readers.clear();
    for (const Id read : reads) variables_[read].readers.push_back(written.writer);
  }

  [[nodiscard]] const Node& writer(Id id) const { return variables_[id].writer; }
  /// Those since the writer.
  [[nodiscard]] const std::vector<Node>& readers(Id id) const { return variables_[id].readers; }

 private:
  struct Variable {
    Node writer = {};
    std::vector<Node> readers;
  };

  std::vector<Variable> variables_;
  Predecessors predecessors_;
};

/// The same for a graph that is built once, and so can afford to drop repeated edges.
template <class Node>
class GraphEdges {
 public:
  explicit GraphEdges(std::size_t variables) : edges_(variables) {}

  /// Adds `node` and returns its predecessors.
  std::vector<Node> add(const auto& reads, Ids<1> write, Node node) {
    std::vector<Node> distinct;
    const auto note = [&](const Node& other) {
      if (other != Node{} && std::ranges::count(distinct, other) == 0) distinct.push_back(other);
      return false;
    };
    edges_.add(reads, write, note, [&](const auto& /*none*/) { return node; });
    return distinct;
  }

 private:
  Edges<Node> edges_;
};

}  // namespace bench
