#include "platform/machine.h"

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <thread>

#include "plait/engine/detail/extension.h"

namespace plait::detail {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Plait never sets one.
  const std::string_view text = value == nullptr ? "" : value;
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

cpu_set_t thread_affinity() noexcept {
  cpu_set_t set{};
  if (sched_getaffinity(0, sizeof set, &set) == 0) return set;
  // The machine has more cores than a set can name.
  for (unsigned core = 0; core < std::max(1U, std::thread::hardware_concurrency()); ++core)
    CPU_SET(core, &set);
  return set;
}

// The kernel lists them as in "0-3,8-11".
std::vector<int> cores_of_numa_node(int node) {
  std::ifstream list("/sys/devices/system/node/node" + std::to_string(node) + "/cpulist");
  std::vector<int> cores;
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    while (first <= last) cores.push_back(first++);
  }
  return cores;
}

// With plain strings, since GCC 12's `std::filesystem::path` crashes after an allocation has
// failed.
std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> least;
  const std::string mounts = root + "/sys/fs/cgroup/";
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // "id:controllers:path"
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool unified = controllers.empty();
    if (!unified && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    // A parent's quota binds too, and a container sees its own group at the top.
    const std::string top = mounts + controllers;
    for (std::string folder = top + line.substr(second + 1); folder.size() >= top.size();
         folder.erase(folder.rfind('/'))) {
      double quota = 0;
      double period = 0;
      if (unified) {
        std::ifstream(folder + "/cpu.max") >> quota >> period;
      } else {
        std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
        std::ifstream(folder + "/cpu.cfs_period_us") >> period;
      }
      if (quota > 0 && period > 0) {
        const double cores =
            std::min<double>(std::ceil(quota / period), least.value_or(CPU_SETSIZE));
        least = static_cast<int>(cores);
      }
    }
  }
  return least;
}

std::size_t main_stack_size() noexcept {
  rlimit limit{};
  if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return 64 << 20;
  return std::clamp<std::size_t>(limit.rlim_cur, 1 << 20, 1 << 30);
}

}  // namespace plait::detail
