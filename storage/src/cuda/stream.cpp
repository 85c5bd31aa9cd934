// CUDA's streams and events, as the engine wants them.

#include <atomic>
#include <memory>

#include "plait/storage/cuda.h"
#include "plait/storage/detail/driver.h"

namespace plait::detail {
namespace cuda {
namespace {

constinit std::atomic<void (*)(Device) noexcept> preparation = nullptr;

class DriverStream final : public Stream {
 public:
  // Non-blocking, so that another library's work on the default stream does not hold it up.
  explicit DriverStream(Device device) : device_(device) {
    run([&] { driver().create_stream(&stream_, stream_non_blocking); });
  }
  ~DriverStream() override {
    clean_up(device_, [&] { driver().destroy_stream(stream_); });
  }

  [[nodiscard]] void* handle() const noexcept override { return stream_; }
  void run(FunctionRef<void()> body) override { with_context(device_, body); }

  std::unique_ptr<StreamEvent> make_event() override { return std::make_unique<Marker>(device_); }
  void record(StreamEvent& event) override { static_cast<Marker&>(event).record(stream_); }
  void follow(StreamEvent& event) override {
    run([&] { static_cast<Marker&>(event).lead(stream_); });
  }
  void synchronize() override {
    run([&] { driver().synchronize_stream(stream_); });
  }

 private:
  Device device_;
  Handle stream_ = nullptr;
};

std::unique_ptr<Stream> open_stream(Device device) {
  if (const auto prepare = preparation.load()) with_context(device, [&] { prepare(device); });
  return std::make_unique<DriverStream>(device);
}

}  // namespace

void set_device_preparation(void (*prepare)(Device) noexcept) noexcept { preparation = prepare; }

// A thread that waits for the event sleeps; by default the driver would spin.
Marker::Marker(Device device) : device_(device) {
  with_context(device_,
               [&] { driver().create_event(&event_, event_blocking_sync | event_disable_timing); });
}

Marker::~Marker() {
  clean_up(device_, [&] { driver().destroy_event(event_); });
}

void Marker::record(Handle stream) {
  with_context(device_, [&] { driver().record_event(event_, stream); });
}

void Marker::record_foreign(Handle stream) {
  with_context(device_, [&] {
    int capturing = 0;
    if (driver().is_capturing.unchecked(stream, &capturing) != capture_implicit && capturing == 0)
      driver().record_event(event_, stream);
  });
}

void Marker::synchronize() {
  with_context(device_, [&] { driver().synchronize_event(event_); });
}

bool Marker::passed() {
  int status = 0;
  with_context(device_, [&] { status = driver().query_event.unchecked(event_); });
  if (status != 0 && status != not_ready) throw_error(driver().query_event.symbol, status);
  return status == 0;
}

}  // namespace cuda

bool offer_cuda() noexcept {
  static constexpr StreamBackEnd back_end = {cuda::require, cuda::open_stream};
  set_stream_back_end(&back_end);
  return true;
}

}  // namespace plait::detail
