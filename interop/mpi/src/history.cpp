#include "history.h"

#include <algorithm>
#include <map>
#include <span>
#include <sstream>
#include <tuple>
#include <utility>

#include "plait/mpi/codec.h"

namespace plait::detail::mpi {
namespace {

std::string line_of(std::source_location site) {
  if (site.line() == 0) return "an unknown line";
  return site.file_name() + (':' + std::to_string(site.line()));
}

/// Consecutive pushes, in a form that another process can read.
struct Excerpt {
  struct Step {
    std::uint32_t hash;
    std::uint32_t line;  ///< An index of `lines`.
  };
  using Packed = std::tuple<std::uint64_t, std::vector<Step>, std::vector<std::string>>;

  explicit Excerpt(std::string_view text) {
    std::tie(first, steps, lines) = Unpacker(std::as_bytes(std::span(text))).take<Packed>();
  }

  [[nodiscard]] std::uint64_t end() const { return first + steps.size(); }
  /// The nearest that it has.
  [[nodiscard]] const Step& at(std::uint64_t push) const {
    return steps.at(std::clamp(push, first, end() - 1) - first);
  }

  std::uint64_t first = 0;
  std::vector<Step> steps;
  std::vector<std::string> lines;
};

}  // namespace

Mark History::last() const noexcept {
  const std::uint64_t push = begun_.load();
  return {push, entries_[push % capacity].hash.load()};
}

std::string History::last_place() const {
  const std::uint64_t push = begun_.load();
  if (push == 0) return "before its first call";
  return "after its call at " + line_of(entries_[push % capacity].site.load());
}

std::string History::excerpt() const {
  const auto oldest_beside = [](std::uint64_t push) {
    return std::max(push, capacity) - capacity + 1;
  };
  const std::uint64_t newest = begun_.load();
  std::vector<std::pair<std::uint64_t, std::source_location>> copied;
  copied.reserve(capacity);
  for (std::uint64_t push = oldest_beside(newest); push <= newest; ++push)
    copied.emplace_back(entries_[push % capacity].hash.load(),
                        entries_[push % capacity].site.load());

  Excerpt::Packed packed;
  auto& [first, steps, lines] = packed;
  first = std::min(oldest_beside(reused_.load()), newest);
  std::map<std::pair<const char*, unsigned>, std::size_t> known;
  for (const auto& [hash, site] : std::span(copied).last(newest + 1 - first)) {
    const auto [line, fresh] = known.try_emplace({site.file_name(), site.line()}, lines.size());
    if (fresh) lines.push_back(line_of(site));
    steps.push_back({static_cast<std::uint32_t>(hash), static_cast<std::uint32_t>(line->second)});
  }
  Bytes bytes;
  Packer(bytes).put(packed);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Divergence History::compare(int rank, std::string_view excerpt, int other_rank,
                            std::string_view other_excerpt) {
  if (other_rank < rank) return compare(other_rank, other_excerpt, rank, excerpt);
  const Excerpt a(excerpt);
  const Excerpt b(other_excerpt);
  const std::uint64_t start = std::max(a.first, b.first);
  std::uint64_t push = start;
  while (push < std::min(a.end(), b.end()) && a.at(push).hash == b.at(push).hash) ++push;

  const bool exact = push > start || start == 1;
  const std::string& line = a.lines.at(a.at(push).line);
  const std::string& other_line = b.lines.at(b.at(push).line);
  std::ostringstream text;
  text << "the ranks diverged " << (exact ? "at" : "before") << " call " << push << ": rank "
       << rank << " was at " << line << ", and rank " << other_rank << " at " << other_line;
  if (exact && line == other_line)
    text << " with other values or another rank, or their clusters have other options";
  text << "; every rank must make the same calls, `get` included";
  return {exact ? push : 0, text.str()};
}

}  // namespace plait::detail::mpi
