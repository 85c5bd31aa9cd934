// What plait/_files.py and plait/_streams.py need.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include <cstdint>
#include <filesystem>
#include <string>

#include "bindings.h"
#include "interpreter.h"
#include "plait/engine/detail/replacement.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"

namespace plait::python {
namespace {

// Has `produce(descriptor)` write the next contents of a file, which take its place if that
// returns.
void replace_file(nb::handle path, nb::handle produce) try {
  detail::Replacement file(nb::cast<std::filesystem::path>(path));
  call(produce, file.descriptor());
  const GilRelease released;
  file.commit();
} catch (const detail::Replacement::Failed& error) {
  const std::string message = std::string("save: ") + error.what();
  const nb::object text = nb::steal(PyUnicode_DecodeFSDefault(message.c_str()));
  PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code, text, path).ptr());
  nb::raise_python_error();
}

// The bytes of the elements, row by row. It is a view if the array is contiguous.
Array bytes_of(const Array& x) {
  const Array packed = detail::packed(x, x.dtype(), "save");
  const auto size = static_cast<std::int64_t>(detail::byte_size(packed));
  return detail::ArrayMaker::over(packed.buffer(), DType::uint8, {size}, {1},
                                  packed.offset() * item_size(x.dtype()), packed.read_only());
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("_replace_file", replace_file);
  module.def("_bytes_of", bytes_of);
}

}  // namespace plait::python
