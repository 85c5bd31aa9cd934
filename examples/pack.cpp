// A pipeline: files are read, hashed and compressed side by side, and archived in order. A scope's
// limit bounds how many are in memory, and a failure stops the job and leaves nothing running.
//
//   pack [FOLDER]     by default, the first 2,000 files of /usr/include

#include "pack.h"

#include <plait/engine.h>

#include <cstddef>
#include <cstdio>
#include <exception>
#include <stdexcept>

namespace {

void pack_all(plait::Engine& engine, const pack::Paths& paths, pack::Archive& archive) {
  const auto append = [&](const pack::Block& block) {
    archive.append(block);
    if (archive.files % (paths.size() / 4 + 1) == 0)
      std::printf(" %zu%%", 100 * archive.files / paths.size());
  };
  const plait::Var output = engine.var("archive");
  plait::Scope scope(engine, {.limit = 48});
  for (const auto& path : paths) {
    const auto block = scope.submit({.name = "read"}, [&path] { return pack::read(path); });
    scope.submit({.name = "compress"}, pack::hash_and_compress, plait::writes(block));
    scope.submit({.name = "append"}, append, plait::reads(block), plait::writes(output));
  }
  scope.wait();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2) throw std::invalid_argument("expected at most a FOLDER");
  pack::Paths paths = pack::files_in(argc > 1 ? argv[1] : "/usr/include");
  if (argc == 1 && paths.size() > 2000) paths.resize(2000);
  plait::Engine engine;

  std::printf("pack: files are compressed side by side and archived in order.\n ");
  pack::Archive whole;
  pack_all(engine, paths, whole);
  std::printf(" %zu files in %zu bytes, digest %lx\n ", whole.files, whole.bytes, whole.digest);

  const std::size_t middle = paths.size() / 2;
  paths.insert(paths.begin() + static_cast<std::ptrdiff_t>(middle), "no such file");
  pack::Archive part;
  try {
    pack_all(engine, paths, part);
  } catch (const plait::OpError& error) {
    std::printf(" stopped after %zu files: %s\n", part.files, error.what());
  }
  if (part.files != middle) throw std::runtime_error("the job did not stop at the missing file");
} catch (const std::exception& error) {
  std::fprintf(stderr, "pack: %s\n", error.what());
  return 1;
}
