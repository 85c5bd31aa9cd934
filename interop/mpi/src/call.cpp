#include "call.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <ostream>

namespace plait::detail::mpi {
namespace {

std::optional<std::string> text_of_refusal(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const Refusal& refusal) {
    return refusal.what();
  } catch (...) {
    return std::nullopt;
  }
}

}  // namespace

const char* name_of(Verb verb) noexcept {
  constexpr std::array names = {"send", "receive", "broadcast", "allreduce", "allgather"};
  return names[static_cast<std::size_t>(verb)];
}

Title::Title(std::string_view what, int rank, Series series) noexcept {
  const auto add = [this](std::string_view words, int number) {
    char* const next = std::ranges::copy(words, text_.data() + size_).out;
    size_ = std::to_chars(next, text_.data() + text_.size(), number).ptr - text_.data();
  };
  size_ = what.copy(text_.data(), longest_verb);
  add(" on rank ", rank);
  if (series.kind == Series::sends) add(" to rank ", series.peer);
  if (series.kind == Series::receives) add(" from rank ", series.peer);
}

void Signature::describe(const Array& x) noexcept {
  dtype = x.dtype();
  count = x.size();
  axes = static_cast<std::uint8_t>(x.rank());
  std::copy_n(x.shape().begin(), std::min<std::size_t>(axes, leading.size()), leading.begin());
  for (const std::int64_t length : x.shape()) {
    // A row may be received as a column: its elements keep their order.
    if (length != 1 || verb > Verb::receive) mark.hash = mixed(mark.hash, length + 1);
  }
}

bool Signature::matches(const Signature& other) const noexcept {
  return std::max(verb, Verb::receive) == std::max(other.verb, Verb::receive) &&
         dtype == other.dtype && reduction == other.reduction && root == other.root &&
         (count == other.count || in_cluster()) && mark == other.mark;
}

std::ostream& operator<<(std::ostream& stream, const Signature& signature) {
  constexpr std::array reductions = {"sum", "prod", "min", "max"};
  stream << name_of(signature.verb);
  if (signature.verb == Verb::broadcast) stream << " (root " << signature.root << ')';
  if (signature.verb == Verb::allreduce) {
    stream << " (" << reductions.at(static_cast<std::size_t>(signature.reduction)) << ')';
  }
  stream << " of " << signature.count << ' ' << signature.dtype;
  if (signature.axes == 1) return stream;
  stream << " in shape (";
  for (std::size_t axis = 0; axis < std::min<std::size_t>(signature.axes, signature.leading.size());
       ++axis)
    stream << (axis == 0 ? "" : ", ") << signature.leading.at(axis);
  return stream << (signature.axes > signature.leading.size() ? ", ...)" : ")");
}

std::string describe_failure(int rank, const std::exception_ptr& cause) {
  if (auto words = text_of_refusal(cause)) return *words;
  std::string text = "rank " + std::to_string(rank) + " failed";
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& error) {
    if (const auto* failure = dynamic_cast<const OpError*>(&error)) {
      if (auto words = text_of_refusal(failure->cause())) return *words;
    }
    return text + ": " + error.what();
  } catch (...) {
    return text;
  }
}

}  // namespace plait::detail::mpi
