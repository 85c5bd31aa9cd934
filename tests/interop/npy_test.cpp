#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <complex>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Ints = std::vector<std::int64_t>;

Ints values_of(const Array& x) { return x.to_vector<std::int64_t>(); }

std::string npy(const std::string& header, const std::string& data = "", char version = 1) {
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

std::string header(const std::string& descr, const std::string& shape, bool fortran = false) {
  return "{'descr': " + descr + ", 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': " + shape + ", }\n";
}

class Npy : public ::testing::Test {
 protected:
  Npy() { fs::create_directory(folder); }
  ~Npy() override { fs::remove_all(folder); }

  Array load_bytes(const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    return load(path);
  }

  void expect_refusal(const std::string& bytes, const std::string& cause) {
    EXPECT_THAT([&] { load_bytes(bytes); },
                ThrowsMessage<FileError>(AllOf(HasSubstr(path.string()), HasSubstr(cause))));
  }

  fs::path folder = fs::temp_directory_path() / ("plait-npy-" + std::to_string(getpid()));
  fs::path path = folder / "array.npy";
};

TEST_F(Npy, ReadsEveryVersionOrderAndEndianness) {
  for (const char version : {'\1', '\2', '\3'}) {
    EXPECT_EQ(values_of(load_bytes(npy(header("'<i2'", "(2,)"), "\1\0\0\1"s, version))),
              Ints({1, 256}));
  }
  EXPECT_EQ(values_of(load_bytes(npy(header("'>i2'", "(2,)"), "\1\0\0\1"s))), Ints({256, 1}));
  EXPECT_EQ(values_of(load_bytes(npy(header("'|u1'", "(2, 3)", true), "\1\2\3\4\5\6"))),
            Ints({1, 3, 5, 2, 4, 6}));
  EXPECT_EQ(load_bytes(npy(header("'>c8'", "()"), "\x3f\x80\0\0\x40\0\0\0"s))
                .to_vector<std::complex<float>>(),
            std::vector{std::complex<float>(1, 2)});
  EXPECT_EQ(load_bytes(npy(header("'<f8'", "(3, 0)", true))).shape(), Shape({3, 0}));
  EXPECT_EQ(
      values_of(load_bytes(npy(R"({"shape":(2L,),"fortran_order":False,"descr":"b1"})", "\7\0"s))),
      Ints({1, 0}));
}

TEST_F(Npy, ReadsNumPysOtherSpellingsOfADtype) {
  using enum DType;
  for (const auto& [descr, dtype] : {std::pair{"'?'", bool_},
                                     {"'b'", int8},
                                     {"'|B'", uint8},
                                     {"'<f'", float32},
                                     {"'<d'", float64},
                                     {"'float32'", float32},
                                     {"'float'", float64},
                                     {"'bool'", bool_}}) {
    EXPECT_EQ(load_bytes(npy(header(descr, "(0,)"))).dtype(), dtype) << descr;
  }
  EXPECT_EQ(values_of(load_bytes(npy(header("'>h'", "()"), "\1\0"s))), Ints{256});
  for (const char* descr : {"''", "'<'", "'g'", "'lq'", "'<float32'", "'bfloat16'"}) {
    expect_refusal(npy(header(descr, "(0,)")), "is not supported");
  }
}

TEST_F(Npy, AFileCutAtAnyLengthIsAnError) {
  const std::string whole = npy(header("'<i2'", "(2,)"), "abcd");
  expect_refusal("", "empty");
  for (std::size_t length = 1; length < whole.size(); ++length) {
    expect_refusal(whole.substr(0, length), "cut short");
  }
}

TEST_F(Npy, AnErrorNamesTheFileAndTheCause) {
  expect_refusal(npy(header("'|O'", "(1,)")), "Python objects");
  expect_refusal(npy(header("'<U3'", "(1,)")), "\"<U3\" is not supported");
  expect_refusal(npy(header("'<f16'", "(1,)")), "float16 to float64");
  expect_refusal(npy(header("[('x', '<f4')]", "(1,)")), "structured");
  expect_refusal(npy(header("'<f8'", "(1000000000000,)"), "x"), "needs 8000000000000 bytes");
  expect_refusal(npy(header("'<f8'", "(4611686018427387904, 4)")), "2^63 bytes");
  expect_refusal(npy(header("'<f8'", "(99999999999999999999,)")), "malformed");
  expect_refusal(npy(header("'<f8'", "(-1,)")), "negative extent");
  expect_refusal(npy("{'descr': '<f8', 'shape': ()}"), "no 'fortran_order'");
  expect_refusal(npy("{'shape': (), 'shape': ()}"), "unexpected header key");
  expect_refusal(npy("{'descr"), "malformed");
  expect_refusal(npy(header("'<f8'", "()"), "", 4), "version 4.0");
  expect_refusal("\x93NUMPY\2\0\xff\xff\xff\xff"s, "claims 4294967295 bytes");
  expect_refusal("1,2\x1b\n3,4", "not a .npy file: it starts with \"1,2??3\"");
  expect_refusal("PK\3\4", ".npz");
  EXPECT_THAT([&] { (void)load(folder / "absent"); },
              ThrowsMessage<FileError>(HasSubstr("absent")));
  EXPECT_THROW((void)load(folder), FileError);
}

TEST_F(Npy, SavesWhatNumPyWould) {
  save(path, array<std::int16_t>({1, 256}));
  std::ifstream file(path, std::ios::binary);
  std::string text = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  text.resize(117, ' ');
  EXPECT_EQ(std::string(std::istreambuf_iterator(file), {}), npy(text + '\n', "\1\0\0\1"s));
}

TEST_F(Npy, EveryDtypeAndLayoutComesBack) {
  for (int i = 0; i <= static_cast<int>(DType::complex128); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (dtype == DType::bfloat16) continue;
    for (const Array& x : {swapaxes(astype(array<int>({0, 1, 2, 3, 4, 5}, {2, 3}), dtype), 0, 1),
                           full({}, 1, dtype), zeros({0, 2}, dtype), zeros(Ints(32, 1), dtype)}) {
      save(path, x);
      const Array back = load(path);
      EXPECT_TRUE(back.dtype() == dtype && back.shape() == x.shape()) << dtype << x.shape();
      EXPECT_EQ(astype(back, DType::complex128).to_vector<std::complex<double>>(),
                astype(x, DType::complex128).to_vector<std::complex<double>>());
    }
  }
}

TEST_F(Npy, AFailedSaveLeavesTheOldFileAndNothingElse) {
  save(path, full({1}, 1));
  EXPECT_THROW(save(path, zeros({1}, DType::bfloat16)), TypeError);
  EXPECT_THAT([&] { save(folder / "absent" / "x.npy", zeros({1})); },
              ThrowsMessage<FileError>(HasSubstr("cannot make a file in")));
  EXPECT_THROW(save(folder, zeros({1})), FileError);
  const Array failed = zeros({1});
  default_engine().push({writes(failed)}, [] { throw std::runtime_error("broken"); });
  EXPECT_THROW(save(path, failed), OpError);

  // As if the disk filled up part of the way through.
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  rlimit old = {};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit tight = {1000, old.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  EXPECT_THROW(save(path, zeros({1000})), FileError);
  setrlimit(RLIMIT_FSIZE, &old);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(values_of(load(path)), Ints{1});
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Npy, ASaveKeepsPermissionsAndLinks) {
  constexpr fs::perms mode =
      fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  save(path, full({1}, 1));
  fs::permissions(path, mode);
  fs::create_symlink(path, folder / "link");
  save(folder / "link", full({1}, 2));
  EXPECT_EQ(values_of(load(path)), Ints{2});
  EXPECT_EQ(fs::status(path).permissions(), mode);
}

TEST_F(Npy, ASaveThroughLinksMakesTheFileThatTheyLeadTo) {
  fs::create_directory(folder / "inner");
  fs::create_symlink("inner/second", folder / "first");
  fs::create_symlink("../array.npy", folder / "inner" / "second");
  save(folder / "first", full({1}, 3));
  EXPECT_TRUE(fs::is_symlink(folder / "first"));
  EXPECT_EQ(values_of(load(path)), Ints{3});

  fs::create_symlink("loop", folder / "loop");
  EXPECT_THROW(save(folder / "loop", zeros({1})), FileError);
}

}  // namespace
}  // namespace plait
