// Elements are turned into unsigned keys of the same order, so only integers are ever sorted. That
// puts NaN in its place, and a key with the index in its low half makes the sort stable.

#include "cpu/sorter.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <span>

#include "cpu/dtypes.h"
#include "plait/storage/scratch.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/sorter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Elements for each parallel piece.
constexpr std::int64_t grain = 1 << 14;

// Turns the bits of an element into its key, and back.
template <class Bits>
class Codec {
 public:
  explicit Codec(const SortTask& task)
      : signed_(info(task.dtype).kind == Kind::unsigned_integer ? 0 : sign),
        magnitude_(is_real(task.dtype) ? ~sign : 0),
        reverse_(task.descending ? ~Bits{0} : 0) {}

  // Every NaN is made positive, which places it above infinity.
  [[nodiscard]] Bits key(Bits bits) const { return order(is_nan(bits) ? bits & ~sign : bits); }

  // As `key`, but the two zeros are equal, and so are all NaNs.
  [[nodiscard]] Bits tying_key(Bits bits) const {
    return order(is_nan(bits) ? ~sign : magnitude_ != 0 && bits == sign ? 0 : bits);
  }

  [[nodiscard]] Bits element(Bits key) const { return mirror(key ^ signed_ ^ reverse_); }

 private:
  using Real = std::conditional_t<sizeof(Bits) == 4, float, double>;
  static constexpr Bits sign = ~(~Bits{0} >> 1);
  static constexpr auto infinity = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());

  [[nodiscard]] bool is_nan(Bits bits) const { return (bits & magnitude_) > infinity; }
  // Negative reals fall as their bits rise.
  [[nodiscard]] Bits mirror(Bits bits) const {
    return (bits & sign) != 0 ? bits ^ magnitude_ : bits;
  }
  [[nodiscard]] Bits order(Bits bits) const { return mirror(bits) ^ signed_ ^ reverse_; }

  Bits signed_;
  Bits magnitude_;
  Bits reverse_;
};

template <class Key>
void sort_keys([[maybe_unused]] const hwy::Sorter& sorter, Key* keys, std::int64_t count) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  std::sort(keys, keys + count);  // Without vectors, Highway has no sort for 128-bit keys.
#else
  sorter(keys, static_cast<std::size_t>(count), hwy::SortAscending());
#endif
}

template <class Key>
std::int64_t count_below(std::span<const Key> keys, Key bound) {
  std::int64_t count = 0;
  for (std::size_t begin = 0; begin < keys.size(); begin += grain) {
    std::uint32_t part = 0;  // Narrow, so that a vector holds more.
    const std::size_t end = std::min<std::size_t>(begin + grain, keys.size());
    for (std::size_t i = begin; i < end; ++i) part += keys[i] < bound ? 1 : 0;
    count += part;
  }
  return count;
}

// Fills `part` with the keys from `low` on that are below `*high`, if there is one.
template <class Key>
void extract(std::span<const Key> keys, Key low, const Key* high, std::span<Key> part) {
  std::size_t read = 0;
  std::size_t written = 0;
  if constexpr (std::integral<Key>) {
    constexpr hn::ScalableTag<Key> d;
    constexpr std::size_t lanes = hn::MaxLanes(d);
    const auto span = hn::Set(d, (high ? *high : 0) - low - 1);
    for (; written + lanes <= part.size(); read += lanes) {
      const auto values = hn::LoadU(d, keys.data() + read);
      const auto outside = hn::Gt(hn::Sub(values, hn::Set(d, low)), span);
      written += hn::CompressStore(values, hn::Not(outside), d, part.data() + written);
    }
  }
  for (; written < part.size(); ++read) {
    part[written] = keys[read];
    written += !(keys[read] < low) && (!high || keys[read] < *high) ? 1 : 0;
  }
}

// Sorts one long line on several threads. Each takes the keys between two pivots and sorts them
// where they belong, so nothing is merged.
template <class Key>
void sort_shared(Context& context, std::span<const Key> keys, Key* sorted, std::int64_t pieces,
                 FunctionRef<void(std::int64_t, std::int64_t)> done) {
  std::array<Key, 512> sample;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    sample[i] = keys[i * 0x9e3779b97f4a7c15 % keys.size()];  // Scattered, in case of a pattern.
  }
  sort_keys(hwy::Sorter(), sample.data(), std::ssize(sample));
  context.parallel_for(pieces, 1, [&](std::int64_t i, std::int64_t /*end*/) HWY_ATTR {
    const Key low = i == 0 ? Key() : sample[std::ssize(sample) * i / pieces];
    const Key* high = i + 1 == pieces ? nullptr : &sample[std::ssize(sample) * (i + 1) / pieces];
    const std::int64_t begin = i == 0 ? 0 : count_below(keys, low);
    const std::int64_t end = high ? count_below(keys, *high) : std::ssize(keys);
    extract(keys, low, high, std::span(sorted + begin, sorted + end));
    sort_keys(hwy::Sorter(), sorted + begin, end - begin);
    done(begin, end);
  });
}

// Makes, or takes once they are sorted, keys [begin, end) of a line.
template <class Key>
using Step = FunctionRef<void(std::int64_t line, Key* keys, std::int64_t begin, std::int64_t end)>;

// Sorts each line's keys in its part of `sorted`.
template <class Key>
void sort_lines(Context& context, const SortTask& task, Key* sorted, Step<Key> encode,
                Step<Key> decode) {
  const std::int64_t length = task.length;
  // Every piece reads the whole line, so more than a few do not pay.
  const std::int64_t pieces =
      std::min<std::int64_t>({task.threads / task.lines, length / grain, 16});
  if (pieces < 2) {
    context.parallel_for(task.lines, ceil_div(grain, length),
                         [&](std::int64_t line, std::int64_t end) HWY_ATTR {
                           const hwy::Sorter sorter;
                           for (; line < end; ++line) {
                             Key* keys = sorted + line * length;
                             encode(line, keys, 0, length);
                             sort_keys(sorter, keys, length);
                             decode(line, keys, 0, length);
                           }
                         });
    return;
  }
  context.parallel_for(task.lines, 1, [&](std::int64_t line, std::int64_t /*end*/) HWY_ATTR {
    const std::span keys = scratch<Key>(context, length);
    Key* into = sorted + line * length;
    context.parallel_for(length, 4 * grain, [&](std::int64_t begin, std::int64_t end) {
      encode(line, keys.data(), begin, end);
    });
    sort_shared<Key>(context, keys, into, pieces,
                     [&](std::int64_t begin, std::int64_t end) { decode(line, into, begin, end); });
  });
}

template <class Bits>
void sort_values(Context& context, const SortTask& task, Bits* sorted, const Bits* x) {
  const auto encode = [&](std::int64_t line, Bits* keys, std::int64_t i, std::int64_t end)
                          HWY_ATTR {
                            const Codec<Bits> codec(task);
                            for (const Bits* elements = x + line * task.length; i < end; ++i)
                              keys[i] = codec.key(elements[i]);
                          };
  const auto decode = [&](std::int64_t, Bits* keys, std::int64_t i, std::int64_t end) HWY_ATTR {
    for (const Codec<Bits> codec(task); i < end; ++i) keys[i] = codec.element(keys[i]);
  };
  sort_lines<Bits>(context, task, sorted, encode, decode);
}

// Finds orders with keys that hold an element's key in the high half and its index in the low.
template <class Key, class Bits>
struct Ranker {
  static Key joined(Bits key, std::int64_t index) {
    const auto low = static_cast<std::uint64_t>(index);
    if constexpr (std::integral<Key>) {
      return Key{key} << 32 | low;
    } else {
      return {.lo = low, .hi = key};
    }
  }

  void emit(std::int64_t line, const Key* keys, std::int64_t i, std::int64_t end) const {
    for (; i < end; ++i) {
      std::int64_t& index = indices[line * count + i];
      if constexpr (std::integral<Key>) {
        index = static_cast<std::uint32_t>(keys[i]);
      } else {
        index = static_cast<std::int64_t>(keys[i].lo);
      }
      if (values) values[line * count + i] = x[line * task.length + index];
    }
  }

  void sort_all(Context& context) const {
    const auto encode = [&](std::int64_t line, Key* keys, std::int64_t i, std::int64_t end)
                            HWY_ATTR {
                              const Codec<Bits> codec(task);
                              const Bits* elements = x + line * task.length;
                              for (; i < end; ++i)
                                keys[i] = joined(codec.tying_key(elements[i]), i);
                            };
    const auto decode = [&](std::int64_t line, Key* keys, std::int64_t i, std::int64_t end)
                            HWY_ATTR { emit(line, keys, i, std::min(end, count)); };
    Key* sorted = std::integral<Key> && count == task.length
                      ? reinterpret_cast<Key*>(indices)
                      : scratch<Key>(context, task.lines * task.length).data();
    sort_lines<Key>(context, task, sorted, encode, decode);
  }

  // Gathers the keys that beat the worst of the best so far, and thins them when there are many.
  void select(const hwy::Sorter& sorter, std::int64_t line, std::span<Key> best) const {
    const Codec<Bits> codec(task);
    const Bits* elements = x + line * task.length;
    std::int64_t kept = 0;
    Bits bar = 0;
    for (std::int64_t i = 0; i < task.length; ++i) {
      const Bits key = codec.tying_key(elements[i]);
      if (i >= std::ssize(best) && key >= bar) continue;
      best[kept++] = joined(key, i);
      if (kept < std::ssize(best)) continue;
      sort_keys(sorter, best.data(), kept);
      kept = count;
      if constexpr (std::integral<Key>) {
        bar = static_cast<Bits>(best[count - 1] >> 32);
      } else {
        bar = static_cast<Bits>(best[count - 1].hi);
      }
    }
    sort_keys(sorter, best.data(), kept);
    emit(line, best.data(), 0, count);
  }

  void run(Context& context) const {
    const std::int64_t room = 2 * count + 32;
    if (4 * room > task.length) return sort_all(context);
    context.parallel_for(task.lines, ceil_div(4 * grain, task.length),
                         [&](std::int64_t line, std::int64_t end) HWY_ATTR {
                           const hwy::Sorter sorter;
                           for (const std::span best = scratch<Key>(context, room); line < end;
                                ++line)
                             select(sorter, line, best);
                         });
  }

  SortTask task;
  std::int64_t count;
  std::int64_t* indices;
  Bits* values;
  const Bits* x;
};

template <class Key, class Bits>
void rank(Context& context, const SortTask& task, std::int64_t count, std::int64_t* indices,
          std::byte* values, const std::byte* x) {
  Ranker<Key, Bits>{task, count, indices, reinterpret_cast<Bits*>(values),
                    reinterpret_cast<const Bits*>(x)}
      .run(context);
}

}  // namespace

void order_values(Context& context, const SortTask& task, std::byte* sorted, const std::byte* x) {
  if (item_size(task.dtype) == 4) {
    sort_values(context, task, reinterpret_cast<std::uint32_t*>(sorted),
                reinterpret_cast<const std::uint32_t*>(x));
  } else {
    sort_values(context, task, reinterpret_cast<std::uint64_t*>(sorted),
                reinterpret_cast<const std::uint64_t*>(x));
  }
}

void order_indices(Context& context, const SortTask& task, std::int64_t count,
                   std::int64_t* indices, std::byte* values, const std::byte* x) {
  const auto run = item_size(task.dtype) == 4 ? rank<std::uint64_t, std::uint32_t>
                                              : rank<hwy::uint128_t, std::uint64_t>;
  run(context, task, count, indices, values, x);
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {

HWY_EXPORT(order_values);
HWY_EXPORT(order_indices);

void sort_values(Context& context, const SortTask& task, std::byte* sorted, const std::byte* x) {
  if (task.lines * task.length > 0) HWY_DYNAMIC_DISPATCH(order_values)(context, task, sorted, x);
}

void sort_indices(Context& context, const SortTask& task, std::int64_t count, std::int64_t* indices,
                  std::byte* values, const std::byte* x) {
  if (task.lines * count == 0) return;
  HWY_DYNAMIC_DISPATCH(order_indices)(context, task, count, indices, values, x);
}

}  // namespace plait::detail
#endif
