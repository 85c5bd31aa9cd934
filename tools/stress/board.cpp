#include "board.h"

#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <new>
#include <system_error>

namespace plait::stress {

constexpr int board_descriptor = 100;

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

Board& make_board() {
  checked(dup2(checked(memfd_create("board", MFD_CLOEXEC), "memfd_create"), board_descriptor),
          "dup2");
  checked(ftruncate(board_descriptor, sizeof(Board)), "ftruncate");
  return *new (&board()) Board;
}

Board& board() {
  static void* const memory =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, board_descriptor, 0);
  if (memory == MAP_FAILED) checked(-1, "mmap");
  return *static_cast<Board*>(memory);
}

// Not a plain `fork`, whose child would have no oneTBB workers.
pid_t start_worker(const char* part, int log) {
  std::array<const char*, 3> arguments = {"plait-stress-worker", part, nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
  pid_t worker = 0;
  const int error = posix_spawn(&worker, "/proc/self/exe", &actions, nullptr,
                                const_cast<char**>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "posix_spawn");
  return worker;
}

}  // namespace plait::stress
