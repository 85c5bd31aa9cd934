#include "plait/ops/printing.h"

#include <complex>
#include <ostream>
#include <string>

#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/indexing.h"

namespace plait::detail {
namespace {

class Printer {
 public:
  Printer(std::ostream& stream, const Array& whole)
      : stream_(stream),
        width_(stream.width(0)),
        rank_(whole.rank()),
        abridged_(whole.size() > 1000) {}

  void print(const Array& x) const {
    if (x.rank() == 0) return print_element(x);
    constexpr std::int64_t edge = 3;
    const std::string separator = x.rank() == 1 ? ", "
                                                : ',' + std::string(x.rank() - 1, '\n') +
                                                      std::string(rank_ - x.rank() + 1, ' ');
    const std::int64_t length = x.size() == 0 ? 0 : x.shape()[0];
    stream_ << '[';
    for (std::int64_t i = 0; i < length; ++i) {
      if (i != 0) stream_ << separator;
      if (abridged_ && i == edge && length > 2 * edge) {
        stream_ << "..." << separator;
        i = length - edge;
      }
      print(plait::index(x, {i}));
    }
    stream_ << ']';
  }

 private:
  template <class T>
  static T read(const Array& x) {
    T value;
    gather(&value, dtype_of<T>, x);
    return value;
  }

  void print_element(const Array& x) const {
    stream_.width(width_);
    switch (info(x.dtype()).kind) {
      case Kind::boolean:
        stream_ << (read<bool>(x) ? "true" : "false");
        break;
      case Kind::signed_integer:
        stream_ << read<std::int64_t>(x);
        break;
      case Kind::unsigned_integer:
        stream_ << read<std::uint64_t>(x);
        break;
      case Kind::real:
        stream_ << read<double>(x);
        break;
      case Kind::complex:
        stream_ << read<std::complex<double>>(x);
    }
  }

  std::ostream& stream_;
  std::streamsize width_;
  int rank_;
  bool abridged_;
};

}  // namespace

void print(std::ostream& stream, const Array& array) {
  require_handle(array, "print");
  const ReadingTurn turn(array, "print");
  Printer(stream, array).print(array);
}

}  // namespace plait::detail
