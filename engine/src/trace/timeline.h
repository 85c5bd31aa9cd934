#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "base/spin.h"
#include "plait/engine/options.h"

namespace plait::detail {

/// What a finished trace knows of one operation.
struct Span {
  std::uint64_t seq = 0;
  std::string name;
  std::vector<std::uint32_t> predecessors;  ///< Their indices in the timeline.
  Clock::time_point pushed, started, ended;
  Clock::time_point returned;  ///< When it let go of its thread.
  std::size_t memory = 0;      ///< Bytes in use when it ended.
  std::uint64_t thread = 0;
  Device device;
  Lane lane = Lane::compute;
  bool failed = false;
};

/// The operations of one finished trace.
struct Timeline {
  Clock::time_point start, stop;
  int threads = 1;
  std::size_t left_out = 0;
  std::vector<Span> spans;  ///< In push order.
};

// The three forms.
void write_json(const Timeline& timeline, std::ostream& out);
void write_dot(const Timeline& timeline, std::ostream& out);
void write_summary(const Timeline& timeline, std::ostream& out);

}  // namespace plait::detail
