#include "plait/interop/npy.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "npy_header.h"
#include "plait/engine/detail/replacement.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/memory.h"

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::fail;

// Brings elements from the file's form to this machine's.
void normalise(std::span<std::byte> bytes, const detail::NpyHeader& header) {
  if (header.dtype == DType::bool_) {
    for (std::byte& value : bytes) value = std::min(value, std::byte{1});
  } else if (header.swapped) {
    const std::int64_t width = detail::part_size(header.dtype);
    for (auto at = bytes.begin(); at != bytes.end(); at += width) std::reverse(at, at + width);
  }
}

Shape column_major_strides(Shape shape) {
  std::ranges::reverse(shape);
  Shape strides = detail::row_major_strides(shape);
  std::ranges::reverse(strides);
  return strides;
}

}  // namespace

Array load(const std::filesystem::path& path, Placement where) {
  const std::string caller = "load: " + path.string();
  std::error_code error;
  const std::uintmax_t file_size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) fail<FileError>(caller, "it is not a regular file");
  if (error) fail<FileError>(caller, error.message());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail<FileError>(caller, std::generic_category().message(errno));

  const detail::NpyHeader header = detail::read_npy_header(file, caller);
  std::int64_t size = item_size(header.dtype);
  try {
    size *= detail::checked_size(header.shape, header.dtype, caller.c_str());
  } catch (const ValueError& bad_shape) {
    throw FileError(bad_shape.what());
  }
  const std::int64_t present = static_cast<std::int64_t>(file_size) - file.tellg();
  if (present < size) {
    fail<FileError>(caller, "the file is cut short: shape ", header.shape, " of ", header.dtype,
                    " needs ", size, " bytes of data, but it has ", present);
  }

  Array array = ArrayMaker::fresh(header.shape, header.dtype, where.engine(), caller.c_str());
  std::byte* data = detail::first_element(array);
  if (!file.read(reinterpret_cast<char*>(data), size)) {
    fail<FileError>(caller, "reading stopped after ", file.gcount(), " of ", size, " bytes");
  }
  normalise({data, data + size}, header);
  if (header.fortran_order) {
    array = ArrayMaker::view(array, header.shape, column_major_strides(header.shape), 0);
  }
  return array.to(where.device());
}

void save(const std::filesystem::path& path, const Array& array) {
  const std::string caller = "save: " + path.string();
  detail::require_handle(array, caller.c_str());
  if (array.dtype() == DType::bfloat16) {
    fail<TypeError>(caller, ".npy has no bfloat16; convert the array to float32 with astype");
  }
  const std::size_t size = detail::byte_size(array);
  const std::string header = detail::format_npy_header(array.dtype(), array.shape());

  detail::ReadingTurn turn(array, caller.c_str());
  std::unique_ptr<detail::Memory> packed;
  if (!array.contiguous() || !array.device().is_cpu()) {
    packed = detail::Memory::make(size);
    detail::gather(packed->data(), array.dtype(), array);
  }
  try {
    detail::Replacement file(path);
    file.write(std::as_bytes(std::span(header)));
    file.write({packed ? packed->data() : detail::first_element(array), size});
    turn.release();  // Writers need not wait for the disk.
    file.commit();
  } catch (const detail::Replacement::Failed& error) {
    fail<FileError>(caller, error.what());
  }
}

}  // namespace plait
