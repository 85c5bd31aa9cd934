#include "call.h"

#include <array>
#include <optional>
#include <ostream>

namespace plait::detail::mpi {
namespace {

std::optional<std::string> words_of_refusal(const std::exception_ptr& cause) {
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

bool Signature::matches(const Signature& other) const noexcept {
  const auto as_sent = [](Signature signature) {
    if (signature.verb == Verb::receive) signature.verb = Verb::send;
    return signature;
  };
  return as_sent(*this) == as_sent(other);
}

std::ostream& operator<<(std::ostream& stream, const Signature& signature) {
  constexpr std::array reductions = {"sum", "prod", "min", "max"};
  stream << name_of(signature.verb);
  if (signature.verb == Verb::broadcast) stream << " (root " << signature.root << ')';
  if (signature.verb == Verb::allreduce) {
    stream << " (" << reductions.at(static_cast<std::size_t>(signature.reduction)) << ')';
  }
  return stream << " of " << signature.count << ' ' << signature.dtype;
}

std::string blame(int rank, const std::exception_ptr& cause) {
  std::string text = "rank " + std::to_string(rank) + " failed";
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& error) {
    if (const auto* failure = dynamic_cast<const OpError*>(&error)) {
      if (auto words = words_of_refusal(failure->cause())) return *words;
    }
    return text + ": " + error.what();
  } catch (...) {
    return text;
  }
}

}  // namespace plait::detail::mpi
