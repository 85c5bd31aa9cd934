#pragma once

// One rank's part in an exchange, and what ranks tell each other about it.

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>

#include "plait/mpi/communicator.h"

namespace plait::detail::mpi {

using plait::mpi::Reduction;

enum class Verb : std::uint8_t { send, receive, broadcast, allreduce, allgather };

[[nodiscard]] const char* name_of(Verb verb) noexcept;

/// Adds `word` to a running hash.
[[nodiscard]] constexpr std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) noexcept {
  const std::uint64_t product = (hash ^ word) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 29U);
}

/// Tells calls apart that would otherwise match.
struct Mark {
  /// The number of the cluster's push that made the call, or 0 on a communicator.
  std::uint64_t push = 0;
  /// Of all a cluster's pushes up to that one, or else of the array's shape.
  std::uint64_t hash = 0;

  bool operator==(const Mark&) const = default;
};

/// What the calls of one exchange must agree on.
struct Signature {
  Verb verb = Verb::send;
  DType dtype = DType::uint8;
  Reduction reduction = Reduction::sum;
  std::uint8_t axes = 0;
  int root = 0;
  /// Of one rank's elements. In a cluster only the rank that gives them knows it.
  std::int64_t count = 0;
  Mark mark = {};
  std::array<std::int64_t, 3> leading = {};  ///< The first lengths, for messages.

  void describe(const Array& x) noexcept;
  [[nodiscard]] std::int64_t bytes() const { return count * item_size(dtype); }
  [[nodiscard]] bool in_cluster() const noexcept { return mark.push != 0; }
  /// Whether the call of `rank` leaves its elements as they are.
  [[nodiscard]] bool only_gives(int rank) const noexcept {
    return verb == Verb::send || (verb == Verb::broadcast && root == rank);
  }
  /// Whether the signatures are equal, with a send counting as a receive.
  [[nodiscard]] bool matches(const Signature& other) const noexcept;
};

/// Prints as `allreduce (sum) of 6 float32 in shape (2, 3)`.
std::ostream& operator<<(std::ostream& stream, const Signature& signature);

/// Calls that are numbered together: the collectives, or the sends to or receives from one rank.
struct Series {
  enum Kind : std::uint8_t { collectives, sends, receives };

  Kind kind = collectives;
  int peer = 0;

  std::strong_ordering operator<=>(const Series&) const = default;
};

/// The name of a call's operation, such as `receive on rank 0 from rank 1`. It allocates nothing.
class Title {
 public:
  Title(std::string_view what, int rank, Series series) noexcept;
  [[nodiscard]] std::string_view view() const noexcept { return {text_.data(), size_}; }

 private:
  static constexpr std::size_t longest_verb = 16;
  std::array<char, 64> text_ = {};
  std::size_t size_ = 0;
};

/// Names an exchange, as one rank sees it.
struct Key {
  Series series;
  std::uint64_t number = 0;

  std::strong_ordering operator<=>(const Key&) const = default;
};

/// Up to this many bytes in all, the elements travel in the notices, and need no other MPI call.
inline constexpr std::int64_t largest_small = 2048;

/// A call whose operation is running, or never will.
struct Call {
  Key key;
  Signature signature;
  /// The packed elements, which are read, written or both.
  std::byte* data = nullptr;
  /// An allreduce's packed input. Unless the exchange is small, it lies apart from `data`.
  const std::byte* source = nullptr;
  /// In a cluster, `resize(cell, bytes)` gives `data` once the sender has said how much will come.
  std::byte* (*resize)(void* cell, std::size_t bytes) = nullptr;
  void* cell = nullptr;
  /// The owners of `data` and `source`. MPI cannot be made to let go of them, so after an error
  /// they outlast `done`.
  std::array<Var, 2> memory;
  /// Why this rank cannot take part, if so.
  std::exception_ptr failure;
  /// In a cluster, the number of the push at which `failure` arose.
  std::uint64_t origin = 0;
  /// A cluster's receive is told the origin and the words of a failure that comes in place of data.
  std::function<void(std::uint64_t origin, const std::string& words)> on_failure;
  /// Unless there is a failure, it is valid until `done` has fired.
  Engine* engine = nullptr;
  Completion done;
};

/// A message from one rank to another.
struct Notice {
  enum Purpose : std::uint8_t {
    ready,     ///< The sender and the ranks below it have reached the call.
    decision,  ///< All ranks have reached the call, which now fails or takes place.
    closed,  ///< The sender will make no call of this series, from this number on. The payload says
             ///< why.
    gone,    ///< The sender will say nothing more.
    broken,  ///< The sender can no longer use the communicator.
    // Only a cluster sends the rest.
    waiting,   ///< The sender has waited long for the addressee's part in the call.
    history,   ///< The two have diverged, and the payload has the sender's latest pushes.
    diverged,  ///< The payload says where, and the mark has the number of that push.
  };
  struct Header {
    Purpose purpose = ready;
    bool failed = false;
    int rank = 0;  ///< The sender.
    Key key = {};  ///< As the addressee sees it.
    Signature signature = {};
    std::uint64_t origin = 0;  ///< The `Call::origin` of the sender's failure.
    std::size_t size = 0;      ///< Of the payload.
  };

  Header header;
  /// Why it has failed, or else the elements of a small exchange, as far as they are known.
  std::string payload = {};

  void fail(std::string why) {
    header.failed = true;
    payload = std::move(why);
  }
};

/// Why an exchange did not take place, in the words that all its ranks were told.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// Tells other ranks that `cause` arose on `rank`. One that came from a `Refusal` keeps its words,
/// so that it goes on naming the first rank, and does not grow.
[[nodiscard]] std::string describe_failure(int rank, const std::exception_ptr& cause);

}  // namespace plait::detail::mpi
