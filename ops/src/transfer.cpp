// Elements on their way between devices, or to the caller's own memory.

#include <array>
#include <memory>

#include "plait/engine/detail/caller.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/storage/detail/device_memory.h"

namespace plait {
namespace {

// A stream copies asynchronously only to and from pinned memory. Users' arrays never live there: it
// cannot be paged out, and the child of a `fork` does not have it.
Array staging_for(const Array& x, Device device) {
  const std::size_t size = detail::byte_size(x);
  // The result has been charged already. To wait for the budget again would be to wait for it.
  Buffer pinned = detail::make_buffer(
      x.engine(), 0, [&] { return std::make_unique<detail::DeviceMemory>(size, device, true); });
  return detail::ArrayMaker::over(std::move(pinned), x.dtype(), x.shape(),
                                  detail::row_major_strides(x.shape()), 0, false);
}

// Both are packed. One is staging, and the other on a device.
void stream_copy(const Array& target, const Array& source) {
  const bool up = source.device().is_cpu();
  const auto queue = [up, size = detail::byte_size(source)](Context& context,
                                                            std::byte* const* data) {
    const detail::cuda::Driver& driver = detail::cuda::driver();
    if (size != 0) (up ? driver.upload : driver.download)(data[0], data[1], size, context.stream());
  };
  detail::launch("to", {detail::output(target), detail::input(source)}, queue,
                 {.device = (up ? target : source).device(), .lane = Lane::copy});
}

// On the copy lane, whose threads may wait while the driver allocates.
void host_copy(const Array& target, const Array& source) {
  detail::launch("to", {detail::output(target), detail::input(source)},
                 [loop = detail::cast_loop(target.dtype(), source.dtype(), "to"),
                  walk = detail::Walk(target.shape(), {target, source})](
                     Context& context, std::byte* const* data) { walk.run(context, data, loop); },
                 {.lane = Lane::copy});
}

}  // namespace

Array Array::to(Device device) const {
  const Placement where(detail::engine_of(*this, "to"), device);
  if (where.device() == device_) return *this;
  Array result = detail::ArrayMaker::fresh(shape_, dtype_, where, "to");
  const Array staging = staging_for(*this, device_.is_cpu() ? device : device_);
  if (device_.is_cpu()) {
    host_copy(staging, *this);
  } else {
    stream_copy(staging, detail::packed(*this, dtype_, "to"));
  }
  const auto copy_out = device.is_cpu() ? host_copy : stream_copy;
  copy_out(result, staging);
  return result;
}

void detail::read_element(void* destination, DType to, const Array& source, const char* caller,
                          std::source_location site) {
  (void)cast_loop(to, source.dtype(), "copy");
  const auto read = [&] { convert_one(destination, to, first_element(source), source.dtype()); };
  const bool in_memory =
      source.device().is_cpu() && memory_of(source.buffer()).address() != nullptr;
  if (in_memory && use_if_ready(source, Mode::read, read)) return;
  const ReadingTurn turn(source, caller, site);
  gather(destination, to, source);
}

void detail::gather(void* destination, DType to, const Array& source) {
  const Loop loop = cast_loop(to, source.dtype(), "copy");
  if (source.size() == 0) return;
  std::unique_ptr<Memory> downloaded;
  std::byte* first = nullptr;
  if (DeviceMemory* memory = on_device(memory_of(source.buffer()))) {
    // Not by an operation, so that it works after the engine has ended.
    const auto [low, high] = byte_range(source);
    downloaded = Memory::make(static_cast<std::size_t>(high - low));
    memory->foreign_streams().mark();
    memory->download(static_cast<std::size_t>(low), {downloaded->data(), downloaded->size()});
    first = downloaded->data() + (source.offset() * item_size(source.dtype()) - low);
  } else {
    first = first_element(source);
  }
  const Shape strides = row_major_strides(source.shape());
  Walk(source.shape(), {{source.shape(), strides, item_size(to)}, source})
      .run(std::array{static_cast<std::byte*>(destination), first}.data(), loop);
}

}  // namespace plait
