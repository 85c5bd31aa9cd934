#pragma once

// The data and the near-empty bodies that the streams run.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "streams.h"

namespace bench {

/// What one variable guards, alone on its cache line.
struct alignas(64) Cell {
  std::uint64_t value = 0;
  std::uint32_t work = 0;  ///< Steps of `spin` that a padded body adds.

  bool operator==(const Cell&) const = default;
};

using Cells = std::vector<Cell>;

/// Cells that all differ.
Cells make_cells(std::size_t count, std::uint32_t work = 0);

/// Takes time in proportion to `steps`. It is compiled once, for all runtimes.
std::uint64_t spin(std::uint64_t value, std::uint32_t steps);

/// The steps of `spin` that take about this long: each takes four cycles, here of 3 GHz. The count
/// is fixed, so that every runtime, run and build does the same work.
constexpr std::uint32_t steps_for(std::int64_t nanoseconds) {
  return static_cast<std::uint32_t>(nanoseconds * 3 / 4);
}

/// Folds the read cells into the written one, so that a lost or misplaced operation changes the
/// result. It fits in 16 bytes, which a `std::function` holds without allocating.
template <bool padded, std::size_t count>
struct Mix {
  Cell* cells;
  Ids<count> reads;
  Id write;

  void operator()() const {
    Cell& out = cells[write];
    std::uint64_t value = out.value;
    for (const Id read : reads) value += cells[read].value;
    value = std::rotl(value * 0x9e3779b97f4a7c15, 23) + 1;
    out.value = padded ? spin(value, out.work) : value;
  }
};

/// Pushes a stream of `Mix` bodies and returns their number.
template <bool padded = false>
std::size_t push_stream(auto& session, const auto& stream, Cells& cells) {
  std::size_t operations = 0;
  Cell* const data = cells.data();
  stream([&]<std::size_t count>(Ids<count> reads, Ids<1> write) {
    session.push(reads, write, Mix<padded, count>{data, reads, write[0]});
    ++operations;
  });
  return operations;
}

/// Runs each body as it is pushed: the reference for every result.
struct SerialSession {
  static void push(auto /*reads*/, auto /*writes*/, const auto& body) { body(); }
  static void wait(Id /*variable*/) {}
  static void wait_for_slot(Id /*variable*/) {}
  static void wait_all() {}
};

/// The cells after `passes` serial runs of a stream.
Cells serial_result(const auto& stream, std::int64_t passes) {
  Cells cells = make_cells(stream.variables);
  SerialSession serial;
  for (std::int64_t pass = 0; pass < passes; ++pass) push_stream(serial, stream, cells);
  return cells;
}

}  // namespace bench
