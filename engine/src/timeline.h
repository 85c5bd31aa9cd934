#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "plait/engine/options.h"
#include "spin.h"

namespace plait::detail {

/// What a trace knows of one operation.
struct Span {
  std::uint64_t seq = 0;
  std::string name;
  std::vector<std::uint64_t> after;  ///< The numbers of those that it came after.
  Clock::time_point pushed, started, ended;
  Clock::time_point returned;  ///< When an async body did. Otherwise unset.
  std::size_t memory = 0;      ///< Bytes in use when it ended.
  std::uint64_t thread = 0;
  std::uint8_t device = 0;
  Lane lane = Lane::compute;
  bool has_body = true;  ///< A lease or a graph's run takes up no thread.
  bool failed = false;
};

/// The operations of one trace.
struct Timeline {
  /// Takes no more spans, and sorts them by number.
  void close();

  Clock::time_point start = Clock::now();
  Clock::time_point stop;
  int threads = 1;
  std::uint64_t first_seq = 0;
  std::size_t room = 0;  ///< For operations yet to be pushed. Guarded by the order lock.
  std::atomic<std::size_t> left_out = 0;

  std::mutex mutex;  ///< Guards the rest.
  bool closed = false;
  std::deque<Span> spans;
};

}  // namespace plait::detail
