#pragma once

// What the machine allows this process.

#include <sched.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace plait::detail {

/// The cores that the calling thread may use.
[[nodiscard]] cpu_set_t thread_affinity() noexcept;

[[nodiscard]] std::vector<int> cores_of_numa_node(int node);

/// The cores that this process's control groups allow, rounded up, read from the files below
/// `root`.
[[nodiscard]] std::optional<int> cpu_quota(const std::string& root);

/// The bytes that the main thread's stack may grow to.
[[nodiscard]] std::size_t main_stack_size() noexcept;

}  // namespace plait::detail
