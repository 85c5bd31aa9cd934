#pragma once

// What the cases that need a process of their own share.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <source_location>
#include <string>

namespace plait::testing {

using Cases = std::map<std::string, void (*)()>;
Cases scarcity_cases();
Cases value_cases();

inline void require(bool holds, std::source_location site = std::source_location::current()) {
  if (holds) return;
  (void)std::fprintf(stderr, "failed at %s:%u\n", site.file_name(), site.line());
  _exit(1);
}

inline bool succeeded(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace plait::testing
