#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

namespace plait {

namespace detail {
struct Timeline;
struct Internals;
}  // namespace detail

struct TraceOptions {
  /// Later operations are counted but not kept. Each takes at most about 1 KB, usually 200 bytes.
  std::size_t max_operations = 250'000;
};

/// The operations that were pushed after `Engine::start_trace` and ended before `stop_trace`.
class Trace {
 public:
  /// Chrome trace JSON, which Perfetto opens.
  [[nodiscard]] std::string json() const;
  /// The dependency graph, for Graphviz, with the critical path marked.
  [[nodiscard]] std::string dot() const;
  /// Time by operation name, utilisation and the critical path.
  [[nodiscard]] std::string summary() const;
  /// Writes `dot()` to a `.dot` or `.gv` file, `summary()` to a `.txt` file and `json()` to any
  /// other. Throws `Error` if it cannot, and then an old file is as it was.
  void save(const std::filesystem::path& file) const;

 private:
  friend struct detail::Internals;
  explicit Trace(std::shared_ptr<const detail::Timeline> timeline) noexcept
      : timeline_(std::move(timeline)) {}

  std::shared_ptr<const detail::Timeline> timeline_;
};

}  // namespace plait
