#pragma once

#include <vector>

#include "fusion/step.h"

namespace plait::detail {

/// Pushes a map that writes a tiled array, as one operation for each of the pieces that `cuts` make
/// of it. Where it reads results of the thread's open chain, each piece computes its own share of
/// them instead, if it can. Then it waits only for the tiles near it, and the chain is mostly void.
void push_in_pieces(const Launch& call, Step step, std::vector<Shape> cuts);

}  // namespace plait::detail
