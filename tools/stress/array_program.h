#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plait/engine.h"

namespace plait::stress {

struct ArrayFeatures {
  bool tiles = false;  ///< The program is the same without them.
  /// Failures, and leases that are held while other work is pushed. Both show what depends on what.
  bool obstacles = true;
};

/// Plays a random program of array operators, with views, overlap, failures, leases and exports.
/// Returns all that it could see, a line for each look. That should depend on the seed alone.
[[nodiscard]] std::vector<std::string> play_array_program(Engine& engine, std::uint64_t seed,
                                                          ArrayFeatures features = {});

/// Fails the run unless the two are the same.
void require_same(const std::vector<std::string>& found, const std::vector<std::string>& expected);

}  // namespace plait::stress
