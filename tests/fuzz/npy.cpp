// Writes a .npy file in any legal spelling, may damage it, and loads it. An undamaged file must be
// refused exactly if it is past a limit, and whatever loads must hold what the file says.

#include "plait/interop/npy.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cctype>
#include <string_view>
#include <utility>

#include "harness.h"

namespace plait::fuzzing {
namespace {

struct NpyType {
  std::string_view code;
  DType dtype;
};
constexpr NpyType npy_types[] = {
    {"b1", DType::bool_},     {"i1", DType::int8},       {"i2", DType::int16},
    {"i4", DType::int32},     {"i8", DType::int64},      {"u1", DType::uint8},
    {"u2", DType::uint16},    {"u4", DType::uint32},     {"u8", DType::uint64},
    {"f2", DType::float16},   {"f4", DType::float32},    {"f8", DType::float64},
    {"c8", DType::complex64}, {"c16", DType::complex128}};
constexpr std::size_t header_limit = 65536;

std::string header_text(Input& input, const NpyType& type, const Ints& shape) {
  const auto space = [&] { return std::string(input.PickValueInArray({"", " ", "\t", "\r\n"})); };
  const auto quoted = [&](std::string_view text) {
    const char quote = input.one_in(2) ? '"' : '\'';
    return space() + quote + std::string(text) + quote;
  };
  std::string extents;
  for (const std::int64_t extent : shape) {
    extents += space() + std::to_string(extent) + (input.one_in(8) ? "L," : ",");
  }
  if (shape.size() > 1 && input.one_in(2)) extents.pop_back();

  const std::string descr = input.PickValueInArray({"<", ">", "|", "=", ""});
  std::array items = {quoted("descr") + ':' + quoted(descr + std::string(type.code)),
                      quoted("fortran_order") + ':' + (input.one_in(2) ? "True" : " False"),
                      quoted("shape") + ':' + space() + '(' + extents + ')'};
  std::swap(items[0], items.at(input.between(0, 2)));
  std::swap(items[1], items.at(input.between(1, 2)));
  return '{' + items[0] + ',' + items[1] + ',' + items[2] + (input.one_in(2) ? ", }" : "}");
}

// Replaces a few stretches of `text` with the fuzzer's own bytes.
void damage(Input& input, std::string& text) {
  do {
    const std::size_t at = input.between(0, std::ssize(text));
    const std::size_t length = input.mostly(0, 4);
    text.replace(at, length, input.ConsumeRandomLengthString());
  } while (input.one_in(2));
}

struct File {
  std::string bytes;
  std::optional<bool> legal;  ///< Unset if it is damaged.
};

File make_file(Input& input) {
  const NpyType type = input.PickValueInArray(npy_types);
  Ints shape(input.one_in(16) ? input.between(0, max_rank + 2) : input.between(0, 4));
  for (std::int64_t& extent : shape) extent = input.mostly(shape.size() > 4 ? 1 : 0, 3);
  const auto version = static_cast<char>(input.between(1, 3));
  std::string header = header_text(input, type, shape);
  if (input.one_in(64))
    header.resize(header_limit + (version == 1 ? -1 : input.between(0, 1)), ' ');

  const bool possible = is_possible(shape, item_size(type.dtype));
  const Wide needed = possible ? product(shape) * item_size(type.dtype) : 0;
  const Wide present = std::clamp<Wide>(needed + input.between(-1, 2), 0, most_elements);
  File file = {.bytes = std::string("\x93NUMPY") + version + '\0',
               .legal = possible && present >= needed && header.size() <= header_limit};

  if (input.one_in(4)) {
    damage(input, header);
    file.legal.reset();
  }
  for (int shift = 0; shift < (version == 1 ? 16 : 32); shift += 8) {
    file.bytes += static_cast<char>(header.size() >> shift);
  }
  file.bytes += header;
  for (int i = 0; i < present; ++i) file.bytes += static_cast<char>(i % 251);
  if (input.one_in(4)) {
    damage(input, file.bytes);
    file.legal.reset();
  }
  return file;
}

// A header that loads has no free text, so searching it is enough to learn what it says.
void require_contents(const Array& array, std::string_view file) {
  require(file.starts_with("\x93NUMPY") && file.at(6) >= 1 && file[6] <= 3, "it is a .npy file");
  const std::size_t start = file[6] == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t i = start; i-- > 8;)
    length = length * 256 + static_cast<std::uint8_t>(file.at(i));
  const std::string header(file.substr(start, length));
  const std::string_view data = file.substr(start + length);
  const auto says = [&](std::string_view word) { return header.find(word) != std::string::npos; };

  const NpyType* type = std::ranges::find(npy_types, array.dtype(), &NpyType::dtype);
  // Damage may leave another of NumPy's spellings, such as 'f'.
  const bool aliased = std::ranges::none_of(npy_types, says, &NpyType::code);
  require(type != std::end(npy_types) && (aliased || says(type->code)), "the dtype is the file's");
  Ints shape;
  for (std::size_t at = header.find('('), digits = 0; header.at(at) != ')'; at += digits) {
    digits = 1;
    if (std::isdigit(header[at]) != 0) shape.push_back(std::stoll(header.substr(at), &digits));
  }
  require(shape_of(array) == shape, "the shape is the file's");
  const std::int64_t size = item_size(array.dtype());
  require(product(shape) * size <= std::ssize(data), "the file holds every element");
  if (array.size() == 0) return;

  Ints strides(shape.size());
  for (std::int64_t step = 1, i = 0; i < array.rank(); ++i) {
    const std::int64_t axis = says("True") ? i : array.rank() - 1 - i;
    strides[axis] = std::exchange(step, step * shape[axis]);
  }
  std::string expected = bytes_at(data.data(), shape, strides.data(), size);
  const std::int64_t width = type->code[0] == 'c' ? size / 2 : size;
  const bool swapped = says(std::endian::native == std::endian::little ? ">" : "<");
  for (auto at = expected.begin(); at != expected.end(); at += width) {
    if (swapped) std::reverse(at, at + width);
    if (type->dtype == DType::bool_) *at = static_cast<char>(*at != 0);
  }
  require(bytes_of(array) == expected, "the elements are the file's");
}

}  // namespace

void fuzz_npy(Input& input) {
  static const int descriptor = memfd_create("array.npy", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
  const auto [bytes, legal] = make_file(input);
  require(ftruncate(descriptor, 0) == 0 &&
              pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the file is written");
  try {
    require_contents(load(path, engine()), bytes);
    require(legal != false, "a file past a limit is refused");
  } catch (const FileError& error) {
    const std::string_view message = error.what();
    require(legal != true, "a legal file loads");
    require(message.starts_with("load: " + path + ": "), "the message names the file");
    require(message.size() < 1000 &&
                std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }),
            "the message is one short line of text");
  }
}

}  // namespace plait::fuzzing
