#pragma once

// The constants that only affect speed, each with its reason.

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace plait::detail::tuning {

using namespace std::chrono_literals;

// How far pushes run ahead.

/// Pending operations that a pusher may always have. Their records fit in the second cache.
inline constexpr std::uint64_t window = 1000;
/// The window is at least this many for each thread, or large machines would run dry.
inline constexpr std::uint64_t window_per_thread = 32;
/// Past the window, pending operations may have taken their pusher this long to make. Closures may
/// hold memory, but a loop cannot fill much of it in this time.
inline constexpr auto lookahead_time = 20ms;
/// Pushes between looks at the clock and, past the window, at the backlog.
inline constexpr std::uint64_t pushes_per_check = 128;
/// A pusher that is too far ahead helps for this many operations, or else for `help_time`.
inline constexpr std::uint64_t help_count = 128;
inline constexpr auto help_time = 1ms;
/// If nothing ends in this time, the running bodies may be waiting for the pusher itself.
inline constexpr auto stall_time = 2ms;
/// After this many of those in a row, the pusher goes on.
inline constexpr int most_stalls = 10;

// Short bodies.

/// Below this, handing a body to another core costs more than running it.
inline constexpr auto tiny_body = 150ns;
/// Below this, a body touches too little memory for a better order to repay the links.
inline constexpr auto small_body = 600ns;
/// Timed bodies in a row that must agree before a device changes its way of running them.
inline constexpr int votes = 3;
/// Each look at the ring takes cache lines from the pusher, so a batch gathers for this long.
inline constexpr auto gather_time = 6us;
/// A second thread looks this often at a batch, and steps in if that has advanced by fewer tasks
/// than `batch_pace`. It is longer than `gather_time`, or gathering would look like a long body.
inline constexpr auto watch_interval = 16us;
inline constexpr std::uint64_t batch_pace = 16;

// Workers.

/// A worker reads the clock about this often, and at least once in `longest_round` tasks.
inline constexpr auto round_time = 16us;
inline constexpr int longest_round = 64;
/// A worker takes about this much work from another queue at once, and at most `largest_share`
/// tasks. Neighbours in push order tend to share data, and the queue's lock is taken less often.
inline constexpr auto share_time = 200us;
inline constexpr std::size_t largest_share = 32;
/// A worker turns to old work and to the next device after both of these. Each such turn holds up
/// the chain that it was following.
inline constexpr auto fairness_time = 1ms;
inline constexpr int fairness_count = 32;
/// A oneTBB task that never ended would starve the host's arenas.
inline constexpr auto hand_back_time = 8ms;
/// An idle thread spins for about the cost of a sleep and a wake-up.
inline constexpr auto spin_time = 100us;
/// An interpreter's thread runs no body, so it spins through a short wait for a worker.
inline constexpr auto interpreter_spin_time = 40us;
/// An idle thread looks for work at first this often, and then ever less often.
inline constexpr auto poll_interval = 250ns;
inline constexpr auto longest_poll_interval = 4us;

// Kernels.

/// A sequence is held back for this long after each step, which is more than an interpreter takes
/// between two, and for its work over `hold_divisor` on top, up to `longest_hold`.
inline constexpr auto shortest_hold = 8us;
inline constexpr int hold_divisor = 4;
inline constexpr auto longest_hold = 1ms;
/// An interpreter's thread runs kernels that take less than this, for as long as this, while it
/// waits. Meanwhile it cannot answer Ctrl-C.
inline constexpr auto brief_work = 20ms;

// Threads.

/// How long queued work waits for oneTBB's worker, or for the program's own thread, before a
/// fallback thread comes.
inline constexpr auto fallback_delay = 1ms;
/// A thread that pushes this often is using its core.
inline constexpr std::uint64_t busy_pushes = 256;
inline constexpr auto busy_time = 1ms;
/// An idle plain thread ends after this. A pool's last one stays.
inline constexpr auto idle_time = 500ms;
/// The shuffled schedule lets work gather, so that it has something to shuffle.
inline constexpr auto shuffle_delay = 50ms;

/// The most operations that are moved ahead for one urgent push or one wait.
inline constexpr std::size_t most_expedited = 256;

}  // namespace plait::detail::tuning
