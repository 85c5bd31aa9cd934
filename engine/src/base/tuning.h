#pragma once

// Every duration in the engine, and the counts that only affect speed, each with its reason.

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace plait::detail::tuning {

using namespace std::chrono_literals;

/// A body under this touches too little memory for a better order to repay its links and its task.
/// Under a quarter of this, even handing it to another core costs more than running it.
inline constexpr auto small_body = 600ns;
/// Each look at what a pusher is writing takes cache lines from it, so work gathers for this long.
inline constexpr auto gather_time = 8us;
/// About the cost of a sleep and a wake-up, and so the longest that a wait spins.
inline constexpr auto spin_time = 40us;
/// A oneTBB task that never ended would starve older work and the host's arenas. Work that has not
/// moved for a slice, with no body running, is not about to. Nor is deferred work that has not
/// grown.
inline constexpr auto time_slice = 4ms;
/// A thread that sleeps or helps looks this often for what sends no wake-up: an interpreter's
/// Ctrl-C, and a thread that the system refused before.
inline constexpr auto poll_time = 20ms;
/// The shuffled schedule lets work gather, so that it has something to shuffle.
inline constexpr auto shuffle_delay = 50ms;
/// A lane's idle thread ends after this, and an idle engine frees what a burst has left.
inline constexpr auto idle_time = 500ms;
/// How long backpressure, `fork` and a failed scope's push wait for work that may be waiting for
/// the calling thread.
inline constexpr auto patience = 1s;

/// Pending operations that a pusher may always have. Their records fit in the second cache.
inline constexpr std::uint64_t window = 1000;
/// The window is at least this many for each thread, or large machines would run dry.
inline constexpr std::uint64_t window_per_thread = 32;
/// Pushes between looks at the backlog.
inline constexpr std::uint64_t pushes_per_check = 128;

/// One body in this many is timed. A prime, so that no periodic program hides a type of body.
inline constexpr int timing_period = 61;
/// The next is timed sooner after one that was unlike its type, since a new phase may have begun.
inline constexpr int surprised_timing_period = 5;
/// The first bodies of a type wait for their code and data, so their times are left out.
inline constexpr int cold_bodies = 2;
/// About this many of a type's latest timed bodies make up its mean.
inline constexpr int samples_in_mean = 8;
/// A chain this long bounds the time of the whole program, so its head moves ahead of other work.
inline constexpr unsigned long_chain = 64;
/// A thread that follows a long chain runs this many jobs for each older job that it lets in.
inline constexpr int fairness_count = 32;
/// A ring with at most this many jobs is not left to one drainer: a waiter helps.
inline constexpr std::size_t short_batch = 16;
/// A thread keeps this many children as tasks, so that a thief need not wait for its next one.
inline constexpr int spare_children = 3;

/// The most operations that are moved ahead, or looked through, for one urgent push or one wait.
inline constexpr std::size_t most_expedited = 256;
/// A walk offers the order lock to other threads after this many operations.
inline constexpr std::size_t walk_stride = 256;

}  // namespace plait::detail::tuning
