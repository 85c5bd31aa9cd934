#pragma once

// What the machine allows this process.

#include <sched.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plait::detail {

/// The cores that the calling thread may use.
[[nodiscard]] cpu_set_t thread_affinity() noexcept;

/// The cores that the calling thread may use or, if OpenMP has bound it to one of its places, the
/// cores of all the places.
[[nodiscard]] cpu_set_t program_affinity();

[[nodiscard]] std::vector<int> cores_of_numa_node(int node);

/// The cores that this process's control groups allow, rounded up, read from the files below
/// `root`.
[[nodiscard]] std::optional<int> cpu_quota(const std::string& root);

/// The process's memory that is in RAM, or 0 if the system does not say.
[[nodiscard]] std::int64_t resident_bytes() noexcept;

/// The bytes that the main thread's stack may grow to.
[[nodiscard]] std::size_t main_stack_size() noexcept;

}  // namespace plait::detail
