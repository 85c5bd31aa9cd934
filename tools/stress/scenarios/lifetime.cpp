// Handles, views, exports and imports, dropped in random order on random threads.

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <numeric>
#include <vector>

#include "checks.h"
#include "plait/interop/dlpack.h"
#include "plait/ops/creation.h"
#include "plait/ops/elementwise.h"
#include "plait/ops/views.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

/// The values `first`, `first + step` and so on, along the first axis; any others have length 1.
struct Series {
  void check(const std::int64_t* data, std::int64_t stride) const {
    for (std::int64_t i = 0; i < count; ++i) {
      require(data[i * stride] == first + i * step, "memory lost its values while it was held");
    }
    count_operations(1);
  }

  std::int64_t first, step, count;
};

struct CallDeleter {
  void operator()(DLManagedTensorVersioned* tensor) const { tensor->deleter(tensor); }
};
using Tensor = std::unique_ptr<DLManagedTensorVersioned, CallDeleter>;

/// Another library's array, whose deleter is counted, and spoils the values.
struct Foreign {
  explicit Foreign(const Series& series) : values(series.count), count(series.count) {
    std::iota(values.begin(), values.end(), series.first);
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.dl_tensor = {values.data(), {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &count, &stride, 0};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensorVersioned* tensor) {
      const std::unique_ptr<Foreign> self(static_cast<Foreign*>(tensor->manager_ctx));
      for (volatile std::int64_t& value : self->values) value = -1;
    };
  }

  std::vector<std::int64_t> values;
  std::int64_t count, stride = 1;
  DLManagedTensorVersioned managed = {};
  Token token;
};

/// An array or a tensor, and what it must hold.
struct Held {
  void check() const {
    if (array.valid()) {
      const HostLease lease = array.lease<const std::int64_t>();
      return series.check(lease.data(), array.strides()[0]);
    }
    const DLTensor& view = tensor->dl_tensor;
    require(view.shape[0] == series.count &&
                std::count(view.shape + 1, view.shape + view.ndim, 1) == view.ndim - 1,
            "an export lost its shape");
    series.check(static_cast<const std::int64_t*>(view.data), view.strides[0]);
  }

  Series series;
  Array array;
  Tensor tensor = nullptr;
};

/// Where threads leave things for each other. Putting one down drops what was there.
class Table {
 public:
  ~Table() {
    for (std::atomic<Held*>& place : places_) {
      if (const std::unique_ptr<Held> held{place.load()}) held->check();
    }
  }
  std::unique_ptr<Held> take(Random& random) { return swap(random, nullptr); }
  void put(Random& random, Held held) { swap(random, new Held(std::move(held))); }

 private:
  std::unique_ptr<Held> swap(Random& random, Held* held) {
    return std::unique_ptr<Held>(places_[random.below(size)].exchange(held));
  }

  static constexpr int size = 32;
  std::array<std::atomic<Held*>, size> places_ = {};
};

Sharing any_sharing(Random& random) { return random.pick({Sharing::coherent, Sharing::deferred}); }

Held make(Engine& engine, Random& random) {
  const Series series{random.below(1 << 30), 1, 1 + random.below(random.pick({4, 16, 300}))};
  if (random.one_in(2)) return {series, {}, Tensor(&(new Foreign(series))->managed)};
  return {series, arange(series.first, series.first + series.count, 1, DType::int64, engine)};
}

/// A view, an operator's result or an export.
Held derive(const Held& held, Random& random) {
  const auto& [first, step, count] = held.series;
  const Array& x = held.array;
  switch (random.below(6)) {
    case 0:
      return {{first, count > 1 ? 2 * step : step, (count + 1) / 2}, slice(x, {.step = 2})};
    case 1:
      return {{first + (count - 1) * step, -step, count}, flip(x)};
    case 2:
      return {held.series, x.rank() < max_rank ? expand_dims(x, 1) : x};
    case 3:
      return {{first + 1, step, count}, x + 1};
    default:
      const ExportOptions options{.read_only = random.one_in(2), .sharing = any_sharing(random)};
      return {held.series, {}, Tensor(to_dlpack(x, options))};
  }
}

void act(Engine& engine, Table& table, Random& random) {
  std::unique_ptr<Held> held = table.take(random);
  if (!held) return table.put(random, make(engine, random));
  const PushOptions options{.lane = random.pick({Lane::compute, Lane::compute, Lane::copy})};
  if (random.one_in(8)) held->check();
  if (random.one_in(8)) return engine.push({}, [kept = std::move(held)] {}, options);

  if (held->tensor) {
    held->check();
    if (random.one_in(2)) {
      held->array =
          from_dlpack(held->tensor.release(), {.sharing = any_sharing(random), .engine = &engine});
    }
  } else if (random.one_in(4)) {
    // The closure has no handle: being named must keep the memory alive.
    const HostLease lease = held->array.lease<const std::int64_t>();
    const auto check = [series = held->series, data = lease.data(),
                        stride = held->array.strides()[0]] { series.check(data, stride); };
    return engine.push({reads(held->array)}, check, options);
  } else {
    table.put(random, derive(*held, random));
  }
  if (!random.one_in(4)) table.put(random, std::move(*held));
}

}  // namespace

void play_lifetime(const Round& round) {
  Random random(round.seed);
  Table table;  // What is left on it outlives the engine, and is checked then.
  Engine engine(random_engine(random, round.threads));
  on_threads(round.threads, random, [&](Random& own) {
    for (int i = (sanitized ? 3'000 : 30'000) / round.threads; i != 0; --i) act(engine, table, own);
  });
  if (random.one_in(2)) engine.wait_all();
}

}  // namespace plait::stress
