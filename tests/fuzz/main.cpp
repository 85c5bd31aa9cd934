// libFuzzer's entry points. It leaves arguments that start with two dashes to the program.

#include <span>
#include <string_view>

#include "harness.h"
#include "plait/storage/budget.h"

namespace {

void (*target)(plait::fuzzing::Input&) = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    if (argument == "--dlpack") target = plait::fuzzing::fuzz_dlpack;
    if (argument == "--index") target = plait::fuzzing::fuzz_index;
    if (argument == "--npy") target = plait::fuzzing::fuzz_npy;
  }
  if (target == nullptr) {
    std::fputs("usage: fuzz --dlpack|--index|--npy [libFuzzer's options] [CORPUS or INPUT...]\n",
               stderr);
    std::_Exit(2);
  }
  plait::configure_memory({.limit = plait::fuzzing::memory_limit});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  plait::fuzzing::Input input(data, size);
  target(input);
  plait::fuzzing::engine().wait_all();
  const plait::MemoryStats left = plait::memory_stats();
  plait::fuzzing::require(left.live_bytes + left.reserved_bytes == 0, "all memory is given back");
  return 0;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
