#pragma once

#include "plan.h"

namespace plait::stress {

// Each plays one short round, and leaves nothing behind.
void play_programs(const Round& round);
void play_arrays(const Round& round);
void play_fusion(const Round& round);
void play_tiles(const Round& round);
void play_values(const Round& round);
void play_lifetime(const Round& round);
void play_crashes(const Round& round);
void play_failure(const Round& round);
void play_lifecycle(const Round& round);
void play_host(const Round& round);
void play_server(const Round& round);
void play_embedding(const Round& round);
void play_streams(const Round& round);

/// Random programs without the steps that sleep, so that it checks more operations a second.
void play_dense_programs(const Round& round);

// Parts of `play_lifecycle` that need a process of their own.
void play_exit(const Round& round);
void play_one_cpu(const Round& round);

}  // namespace plait::stress
