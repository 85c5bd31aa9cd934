#include "plait/mpi/codec.h"

#include <algorithm>

#include "plait/ops/creation.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/elementwise.h"

namespace plait::detail::mpi {
namespace {

struct ArrayHeader {
  DType dtype;
  Device device;
  bool on_own_engine;
};

std::span<std::byte> bytes_of(const Array& packed) {
  if (packed.size() == 0) return {};
  return {first_element(packed),
          static_cast<std::size_t>(packed.size() * item_size(packed.dtype()))};
}

}  // namespace

void Packer::append(std::span<const std::byte> more) {
  bytes_.insert(bytes_.end(), more.begin(), more.end());
}

void Packer::put_array(const Array& array) {
  put(array.valid());
  if (!array.valid()) return;
  put(ArrayHeader{array.dtype(), array.device(), array.engine() == *engine_});
  put(std::vector(array.shape().begin(), array.shape().end()));
  const Array host = array.to(Device::cpu());
  const Array packed = host.contiguous() ? host : copy(host);
  const Lease turn = packed.engine().acquire({reads(packed)}, {});
  append(bytes_of(packed));
}

void Unpacker::fill(std::span<std::byte> target) {
  if (target.size() > bytes_.size()) throw Error("the ranks disagree on the type of a value");
  std::ranges::copy(bytes_.first(target.size()), target.begin());
  bytes_ = bytes_.subspan(target.size());
}

Array Unpacker::take_array() {
  if (!take<bool>()) return {};
  const auto header = take<ArrayHeader>();
  Shape shape;
  for (const std::int64_t length : take<std::vector<std::int64_t>>()) shape.push_back(length);
  Engine& engine = header.on_own_engine ? *engine_ : default_engine();
  const Array host = empty(shape, header.dtype, engine);
  Lease turn = engine.acquire({writes(host)}, {});
  fill(bytes_of(host));
  turn.release();
  return host.to(header.device);
}

}  // namespace plait::detail::mpi
