// For a real GPU: what a launch costs through Plait beside the driver's own calls, and how well
// copies overlap kernels. Each figure is the best of its repeats, and every repeat is checked.
// With --brief it does just enough to check the results.

#include <plait/plait.h>
#include <plait/storage/detail/driver.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "step.h"

namespace {

namespace cuda = plait::detail::cuda;
using cuda::driver;
using plait::Lane;

constexpr plait::Device gpu = plait::Device::cuda(0);

struct Sizes {
  int repeats = 7;
  unsigned launches = 20'000;
  int chunks = 16;
  unsigned chunk_values = 4U << 20U;
  unsigned most_steps = 100'000;
};
constexpr Sizes brief = {
    .repeats = 1, .launches = 50, .chunks = 3, .chunk_values = 600, .most_steps = 8};

/// The kernel of advance.cu.
class Advance {
 public:
  Advance() : image_(std::filesystem::file_size(PLAIT_ADVANCE_IMAGE) / 8 + 1) {
    std::ifstream(PLAIT_ADVANCE_IMAGE, std::ios::binary)
        .read(reinterpret_cast<char*>(image_.data()), std::ssize(image_) * 8);
    cuda::Handle module = nullptr;
    driver().load_module(&module, image_.data());
    driver().find_kernel(&kernel_, module, "advance");
  }

  void launch(cuda::Handle stream, void* values, unsigned count, unsigned steps) const {
    std::array<void*, 3> parameters = {static_cast<void*>(&values), &count, &steps};
    driver().launch_kernel(kernel_, (count + 255) / 256, 1, 1, 256, 1, 1, 0, stream,
                           parameters.data(), nullptr);
  }

  /// The handle `x` must last until the operation has ended.
  void push(const plait::Array& x, unsigned steps) const {
    const auto body = [this, &x, steps](plait::Context& context) {
      launch(context.stream(), x.data<unsigned>(context), static_cast<unsigned>(x.size()), steps);
    };
    x.engine().push({plait::writes(x)}, body, {.device = gpu});
  }

 private:
  std::vector<std::uint64_t> image_;
  cuda::Handle kernel_ = nullptr;
};

struct RawStream {
  RawStream() { driver().create_stream(&handle, cuda::stream_non_blocking); }
  RawStream(const RawStream&) = delete;
  RawStream& operator=(const RawStream&) = delete;
  ~RawStream() { driver().destroy_stream.unchecked(handle); }

  cuda::Handle handle = nullptr;
};

using RawMemory = std::unique_ptr<std::byte, int (*)(std::byte*)>;

/// The same input in pinned and in ordinary memory, and room for it on the device, as the driver's
/// blocks and as arrays.
class Chunks {
 public:
  Chunks(int chunks, unsigned values) : count(values), bytes(values * sizeof(unsigned)) {
    std::byte* block = nullptr;
    driver().allocate_pinned(&block, bytes, cuda::pinned_portable);
    pinned_.reset(block);
    const std::span input(reinterpret_cast<unsigned*>(block), count);
    for (unsigned i = 0; i < count; ++i) input[i] = i % period;
    on_host = plait::array(input);
    for (int i = 0; i < chunks; ++i) {
      driver().allocate(&block, bytes);
      raw.emplace_back(block, driver().free.unchecked);
      arrays.push_back(on_host.to(gpu));
    }
    plait::default_engine().wait_all();
  }

  void upload(cuda::Handle stream, void* to) const {
    driver().upload(static_cast<std::byte*>(to), pinned_.get(), bytes, stream);
  }
  void push_upload(const plait::Array& x, Lane lane) const {
    const auto body = [this, &x](plait::Context& context) {
      upload(context.stream(), x.data<unsigned>(context));
    };
    x.engine().push({plait::overwrites(x)}, body, {.device = gpu, .lane = lane});
  }

  void check_raw(unsigned steps) const {
    std::vector<unsigned> values(count);
    for (const RawMemory& block : raw) {
      const cuda::Handle stream = cuda::reading_stream(gpu);
      driver().download(reinterpret_cast<std::byte*>(values.data()), block.get(), bytes, stream);
      driver().synchronize_stream(stream);
      check(values, steps);
    }
  }
  void check_arrays(unsigned steps) const {
    for (const plait::Array& x : arrays) check(x.to_vector<unsigned>(), steps);
  }

  const unsigned count;
  const std::size_t bytes;
  plait::Array on_host;
  std::vector<RawMemory> raw;
  std::vector<plait::Array> arrays;

 private:
  static constexpr unsigned period = 251;

  static void check(std::span<const unsigned> values, unsigned steps) {
    std::array<unsigned, period> expected = {};
    for (unsigned i = 0; i < period; ++i) expected[i] = after_steps(i, steps);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] != expected[i % period]) throw std::runtime_error("a result is wrong");
    }
  }

  RawMemory pinned_ = {nullptr, driver().free_pinned.unchecked};
};

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// `run` and `check` get a number that no earlier repeat has had, so no old result can pass.
double best_of(int repeats, const std::function<void(unsigned)>& run,
               const std::function<void(unsigned)>& check) {
  double best = HUGE_VAL;
  for (int repeat = 0; repeat <= repeats; ++repeat) {
    const double seconds = seconds_of([&] { run(repeat); });
    check(repeat);
    if (repeat != 0) best = std::min(best, seconds);  // The first one warms up.
  }
  return best;
}

void measure_launches(const Advance& advance, const Sizes& sizes) {
  const Chunks data(1, 32);
  const RawStream stream;
  cuda::Marker marker(gpu);
  const plait::Array& x = data.arrays[0];
  const auto launch = [&] { advance.launch(stream.handle, data.raw[0].get(), data.count, 1); };
  const auto synchronize = [&] { driver().synchronize_stream(stream.handle); };
  data.upload(stream.handle, data.raw[0].get());

  unsigned raw_steps = 0;
  unsigned array_steps = 0;
  const auto time = [&](const auto& one, const auto& finish, const auto& check) {
    const auto all = [&](unsigned) {
      for (unsigned i = 0; i < sizes.launches; ++i) one();
      finish();
    };
    return best_of(sizes.repeats, all, check) * 1e6 / sizes.launches;
  };
  const auto raw = [&](const auto& one) {
    return time(one, synchronize, [&](unsigned) { data.check_raw(raw_steps += sizes.launches); });
  };
  const auto through_plait = [&](const auto& one) {
    return time(
        one, [&] { x.engine().wait(x); },
        [&](unsigned) { data.check_arrays(array_steps += sizes.launches); });
  };
  const auto print = [](const char* what, double by_driver, double by_plait) {
    std::printf("%-46s %9.2f %9.2f %7.2f\n", what, by_driver, by_plait, by_plait / by_driver);
  };

  std::printf("%-46s %9s %9s %7s\n", "Microseconds for each tiny kernel", "driver", "Plait",
              "ratio");
  const double queued = through_plait([&] { advance.push(x, 1); });
  print("queued in a row", raw(launch), queued);
  print("the same, with an event after each", raw([&] { launch(), marker.record(stream.handle); }),
        queued);
  const double raw_round_trip = raw([&] { launch(), synchronize(); });
  print("waiting for each", raw_round_trip,
        through_plait([&] { advance.push(x, 1), x.engine().wait(x); }));
}

/// How many steps make the kernel last as long as the copy, where overlap has most to gain.
unsigned balanced_steps(const Advance& advance, const Chunks& data, const Sizes& sizes) {
  const RawStream stream;
  void* const block = data.raw[0].get();
  const auto time = [&](const auto& queue) {
    const auto run = [&](unsigned) { queue(), driver().synchronize_stream(stream.handle); };
    return best_of(sizes.repeats, run, [](unsigned) {});
  };
  const unsigned trial = std::min(1000U, sizes.most_steps);
  const double copy = time([&] { data.upload(stream.handle, block); });
  const double kernel = time([&] { advance.launch(stream.handle, block, data.count, trial); });
  return static_cast<unsigned>(std::clamp<double>(trial * copy / kernel, 1, sizes.most_steps));
}

void measure_overlap(const Advance& advance, const Sizes& sizes) {
  Chunks data(sizes.chunks, sizes.chunk_values);
  const unsigned steps = balanced_steps(advance, data, sizes);
  const RawStream compute;
  const RawStream copy;
  cuda::Marker copied(gpu);

  const auto raw = [&](cuda::Handle copy_stream) {
    const auto run = [&](unsigned extra) {
      for (const RawMemory& block : data.raw) {
        data.upload(copy_stream, block.get());
        if (copy_stream != compute.handle) copied.record(copy_stream), copied.lead(compute.handle);
        advance.launch(compute.handle, block.get(), data.count, steps + extra);
      }
      driver().synchronize_stream(compute.handle);
    };
    return best_of(sizes.repeats, run, [&](unsigned extra) { data.check_raw(steps + extra); });
  };
  const auto through_plait = [&](const auto& upload, bool waits) {
    const auto run = [&](unsigned extra) {
      for (plait::Array& x : data.arrays) {
        upload(x);
        advance.push(x, steps + extra);
        if (waits) x.engine().wait(x);
      }
      plait::default_engine().wait_all();
    };
    return best_of(sizes.repeats, run, [&](unsigned extra) { data.check_arrays(steps + extra); });
  };
  const auto on = [&](Lane lane) {
    return [&data, lane](const plait::Array& x) { data.push_upload(x, lane); };
  };
  const auto transfer = [&](plait::Array& x) { x = data.on_host.to(gpu); };
  const auto print = [](const char* what, double in_series, double overlapped) {
    std::printf("%-46s %9.2f %9.2f %7.2f\n", what, in_series * 1e3, overlapped * 1e3,
                in_series / overlapped);
  };

  std::printf("\n%d chunks of %zu KiB, each copied in and then given a kernel of %u steps\n",
              sizes.chunks, data.bytes / 1024, steps);
  std::printf("%-46s %9s %9s %7s\n", "Milliseconds for all", "in series", "at once", "gain");
  print("driver, from pinned memory", raw(compute.handle), raw(copy.handle));
  print("Plait, from pinned memory", through_plait(on(Lane::compute), false),
        through_plait(on(Lane::copy), false));
  print("Plait, array.to(device) from ordinary memory", through_plait(transfer, true),
        through_plait(transfer, false));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2 || (argc == 2 && std::string_view(argv[1]) != "--brief")) {
    throw std::invalid_argument("the only option is --brief");
  }
  const Sizes sizes = argc == 2 ? brief : Sizes();
  cuda::with_context(gpu, [&] {
    const Advance advance;
    measure_launches(advance, sizes);
    measure_overlap(advance, sizes);
  });
  std::printf("\nEvery result was right.\n");
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_cuda: %s\n", error.what());
  return 1;
}
