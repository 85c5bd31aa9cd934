#pragma once

#include "fusion/plan.h"

namespace plait::detail {

/// Runs a plan, once, in the operation that its tape has become. If an input has failed or memory
/// runs out, the steps run singly, and each fails or heals only its own result.
void play(Context& context, Plan& plan, int threads);

/// Runs a tape of one step whose result is needed, which takes no plan.
void play(Context& context, const Step& step);

}  // namespace plait::detail
