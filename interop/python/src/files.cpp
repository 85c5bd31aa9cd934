// What plait/_files.py needs.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include <filesystem>
#include <memory>
#include <span>

#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "plait/engine/detail/replacement.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

// Has `produce(write)` give the next contents of a file, which take its place if that returns.
void replace_file(const std::filesystem::path& path, nb::handle produce) try {
  const auto file = std::make_shared<detail::Replacement>(path);
  const auto write = [weak = std::weak_ptr(file)](const nb::bytes& bytes) {
    const auto open = weak.lock();  // A traceback may keep this function.
    const std::span contents(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const Unlocked unlocked;
    try {
      if (open) open->write(contents);
    } catch (const detail::Replacement::Failed& error) {
      detail::fail<FileError>("save", error.what());
    }
  };
  call(produce, nb::cpp_function(write));
  const Unlocked unlocked;
  file->commit();
} catch (const detail::Replacement::Failed& error) {
  detail::fail<FileError>("save: " + path.string(), error.what());
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("_load_npy", [](const std::filesystem::path& path) {
    const Unlocked unlocked;
    return load(path);
  });
  module.def("_save_npy", [](const std::filesystem::path& path, const Array& x) {
    detail::ReadingTurn(x, "save", {}).release();  // The part that answers Ctrl-C.
    const Unlocked unlocked;
    save(path, x);
  });
  module.def("_replace_file", replace_file);
}

}  // namespace plait::python
