#include "npy_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <optional>
#include <set>
#include <string_view>

#include "plait/interop/npy.h"
#include "plait/ops/detail/message.h"

namespace plait::detail {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';
constexpr std::size_t longest_header = 1 << 16;

// NumPy's code for a dtype, such as "f4".
std::string type_code(DType dtype) {
  constexpr std::string_view letters = "biufc";  // By `Kind`.
  return letters[static_cast<std::size_t>(info(dtype).kind)] + std::to_string(item_size(dtype));
}

// NumPy's other spellings of a dtype, as it reads them on 64-bit Linux. Only the letters may follow
// a byte order.
struct Aliases {
  DType dtype;
  std::string_view letters;
  std::array<std::string_view, 5> names;
};
constexpr Aliases npy_aliases[] = {
    {DType::bool_, "?", {"bool_"}},
    {DType::int8, "b", {"byte"}},
    {DType::int16, "h", {"short"}},
    {DType::int32, "i", {"intc"}},
    {DType::int64, "lqnp", {"int", "int_", "intp", "long", "longlong"}},
    {DType::uint8, "B", {"ubyte"}},
    {DType::uint16, "H", {"ushort"}},
    {DType::uint32, "I", {"uintc"}},
    {DType::uint64, "LQNP", {"uint", "uintp", "ulong", "ulonglong"}},
    {DType::float16, "e", {"half"}},
    {DType::float32, "f", {"single"}},
    {DType::float64, "d", {"float", "double"}},
    {DType::complex64, "F", {"csingle"}},
    {DType::complex128, "D", {"complex", "cdouble"}}};

// `code` is `descr` without its byte order.
std::optional<DType> described_dtype(std::string_view descr, std::string_view code) {
  if (code.empty()) return {};
  for (const auto& [dtype, letters, names] : npy_aliases) {
    if (code == type_code(dtype) ||
        (code.size() == 1 && letters.find(code) != std::string_view::npos) ||
        descr == info(dtype).name || std::ranges::find(names, descr) != names.end()) {
      return dtype;
    }
  }
  return {};
}

// The start of some of a file's text, fit for a message.
std::string excerpt(std::string_view text) {
  std::string shown(text.substr(0, 24));
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  return '"' + shown + '"';
}

// Parses a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 5), }.
class Parser {
 public:
  Parser(std::string_view text, std::string_view caller) : rest_(text), caller_(caller) {}

  NpyHeader header() {
    NpyHeader result;
    std::set<std::string_view> missing = {"descr", "fortran_order", "shape"};
    expect("{");
    items("}", [&] {
      const std::string_view key = quoted();
      if (missing.erase(key) == 0) fail<FileError>(caller_, "unexpected header key ", excerpt(key));
      expect(":");
      if (key == "descr") {
        descr(result);
      } else if (key == "shape") {
        expect("(");
        items(")", [&] { result.shape.push_back(integer()); });
      } else {
        result.fortran_order = accept("True");
        if (!result.fortran_order && !accept("False")) malformed("True or False");
      }
    });
    if (!missing.empty()) fail<FileError>(caller_, "the header has no '", *missing.begin(), "'");
    skip_space();
    if (!rest_.empty()) malformed("its end");
    return result;
  }

 private:
  [[noreturn]] void malformed(std::string_view expected) const {
    fail<FileError>(caller_, "the header is malformed: expected ", expected, " at ",
                    excerpt(rest_));
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(token);
  }

  // Comma-separated items, up to and including `close`.
  void items(std::string_view close, FunctionRef<void()> item) {
    while (!accept(close)) {
      item();
      if (accept(",")) continue;
      expect(close);
      return;
    }
  }

  std::string_view quoted() {
    const bool single = accept("'");
    if (!single && !accept("\"")) malformed("a string");
    const std::size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) malformed("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::int64_t integer() {
    skip_space();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) malformed("an extent below 2^63");
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    accept("L");  // Python 2 wrote its long integers so.
    return value;
  }

  void descr(NpyHeader& header) {
    if (accept("[")) fail<FileError>(caller_, "structured dtypes are not supported");
    const std::string_view text = quoted();
    const bool has_order = text.find_first_of("<>|=") == 0;
    const std::string_view code = text.substr(has_order ? 1 : 0);
    header.swapped = text.starts_with(native_order == '<' ? '>' : '<');
    if (const std::optional<DType> dtype = described_dtype(text, code)) {
      header.dtype = *dtype;
      return;
    }
    fail<FileError>(caller_, "dtype ", excerpt(text),
                    code.starts_with('O') ? " (pickled Python objects)" : "",
                    " is not supported; booleans, integers, float16 to float64, complex64 and ",
                    "complex128 are");
  }

  std::string_view rest_;
  std::string_view caller_;
};

}  // namespace

NpyHeader read_npy_header(std::istream& file, const std::string& caller) {
  const auto read_some = [&](std::size_t count) {
    std::string bytes(count, '\0');
    file.read(bytes.data(), static_cast<std::streamsize>(count));
    bytes.resize(static_cast<std::size_t>(file.gcount()));
    return bytes;
  };
  const auto read = [&](std::size_t count) {
    std::string bytes = read_some(count);
    if (bytes.size() < count) fail<FileError>(caller, "the file is cut short, inside its header");
    return bytes;
  };

  const std::string start = read_some(magic.size());
  if (start.empty()) fail<FileError>(caller, "the file is empty");
  if (start.starts_with("PK")) {
    fail<FileError>(caller, "this is a zip or .npz archive; extract a .npy file from it");
  }
  if (!magic.starts_with(start)) {
    fail<FileError>(caller, "this is not a .npy file: it starts with ", excerpt(start));
  }
  const std::string version = read(2);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    fail<FileError>(caller, "format version ", +version[0], ".", +version[1],
                    " is not supported; 1.0, 2.0 and 3.0 are");
  }
  std::size_t length = 0;
  for (int shift = 0; const char byte : read(version[0] == 1 ? 2 : 4)) {
    length |= std::size_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  if (length > longest_header) {
    fail<FileError>(caller, "the header claims ", length, " bytes; the most is ", longest_header);
  }
  return Parser(read(length), caller).header();
}

std::string format_npy_header(DType dtype, const Shape& shape) {
  std::string text = "{'descr': '";
  text += (item_size(dtype) == 1 ? '|' : native_order) + type_code(dtype);
  text += "', 'fortran_order': False, 'shape': (";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    text += axis == 0 ? "" : ", ";
    text += std::to_string(shape[axis]);
  }
  text += shape.size() == 1 ? ",), }" : "), }";
  // Spaces and a newline bring the data to a multiple of 64 bytes.
  const std::size_t before_text = magic.size() + 4;
  text.append(63 - (before_text + text.size()) % 64, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  return std::string(magic) + version_and_length + text;
}

}  // namespace plait::detail
