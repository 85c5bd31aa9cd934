// Each CASE must fail to compile, with Plait's own message.

#include <plait/mpi.h>

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

void misuse([[maybe_unused]] plait::mpi::Cluster& cluster) {
#if CASE == 1
  (void)cluster.value(0, [] { return std::map<int, int>(); });
#elif CASE == 2
  cluster.submit([] { return std::vector<std::string_view>(); }, plait::mpi::on(0));
#elif CASE == 3
  cluster.submit([] {});
#elif CASE == 4
  (void)cluster.value(0, [] { return std::array{std::optional<std::string_view>("text")}; });
#elif CASE == 5
  (void)cluster.value(0, 42);
#endif
}
