// Elements are turned into unsigned keys of the same order, so only integers are ever sorted. That
// puts NaN in its place, and a key with the index in its low half makes the sort stable.

#include "cpu/sorter.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <span>
#include <vector>

#include "cpu/cost.h"
#include "plait/storage/scratch.h"
#include "portable/dtypes.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/sorter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/sorting_network-inl.h"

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
  explicit Codec(const SortParams& params)
      : real_(is_real(params.dtype) ? ~Bits{0} : 0),
        flip_((info(params.dtype).kind == Kind::signed_integer ? sign : 0) ^
              (params.descending ? ~Bits{0} : 0)) {}

  // Negative reals fall as their bits rise. Every NaN counts as positive, and so above infinity.
  [[nodiscard]] Bits key(Bits bits) const {
    const Bits negative = -Bits{Signed(bits) <= Signed(sign | infinity)};
    return (bits | (real_ & sign)) ^ (real_ & negative) ^ flip_;
  }

  // A key under which the two zeros are equal, and so are all NaNs.
  [[nodiscard]] Bits tying_key(Bits bits) const {
    const Bits nan = -Bits{(bits & ~sign) > infinity};
    const Bits minus_zero = -Bits{bits == sign};
    return key((bits | (real_ & nan)) & ~(real_ & minus_zero));
  }

  [[nodiscard]] Bits element(Bits key) const {
    const Bits ordered = key ^ flip_;
    return ordered ^ (real_ & (sign | -Bits{ordered < sign}));
  }

 private:
  using Real = std::conditional_t<sizeof(Bits) == 4, float, double>;
  using Signed = std::make_signed_t<Bits>;
  static constexpr Bits sign = ~(~Bits{0} >> 1);
  static constexpr auto infinity = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());

  Bits real_;  // All ones, or all zeros.
  Bits flip_;
};

template <class Key>
void sort_keys([[maybe_unused]] const hwy::Sorter& sorter, Key* keys, std::int64_t count) {
  if (count <= 20) {  // Highway's sort has a fixed cost that is several times this.
    for (std::int64_t i = 1; i < count; ++i) {
      Key rising = keys[i];
      for (std::int64_t j = 0; j < i; ++j) {
        const Key here = keys[j];
        keys[j] = rising < here ? rising : here;
        rising = rising < here ? here : rising;
      }
      keys[i] = rising;
    }
    return;
  }
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  std::sort(keys, keys + count);  // Without vectors, Highway has no sort for 128-bit keys.
#else
  sorter(keys, static_cast<std::size_t>(count), hwy::SortAscending());
#endif
}

// The keys from `low` on that are below `*high`, if there is one.
template <class Key>
struct Interval {
  // Adds the numbers of keys that lie before its start and before its end.
  void count(std::span<const Key> keys, std::int64_t& begin, std::int64_t& end) const {
    const Key top = high ? *high : low;
    std::uint32_t below_low = 0;  // Narrow, so that a vector holds more.
    std::uint32_t below_top = 0;
    for (const Key key : keys) {
      below_low += key < low ? 1 : 0;
      below_top += key < top ? 1 : 0;
    }
    begin += below_low;
    end += high ? below_top : std::ssize(keys);
  }

  // Copies the keys in this interval to the start of `target`, and returns the rest of `target`.
  std::span<Key> extract(std::span<const Key> keys, std::span<Key> target) const {
    std::size_t read = 0;
    std::size_t written = 0;
    // Before AVX-512, Highway 1.0 copies a table of 1 KB for each vector that it compresses.
    if constexpr (std::integral<Key> && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) {
      constexpr hn::ScalableTag<Key> d;
      constexpr std::size_t lanes = hn::MaxLanes(d);
      const auto first = hn::Set(d, low);
      const auto width = hn::Set(d, (high ? *high : 0) - low - 1);
      for (; read + lanes <= keys.size() && written + lanes <= target.size(); read += lanes) {
        const auto values = hn::LoadU(d, keys.data() + read);
        const auto inside = hn::Not(hn::Gt(hn::Sub(values, first), width));
        written += hn::CompressStore(values, inside, d, target.data() + written);
      }
    }
    for (const auto holds = test(); read < keys.size() && written < target.size(); ++read) {
      const Key key = keys[read];
      target[written] = key;
      written += holds(key) ? 1 : 0;
    }
    return target.subspan(written);
  }

  // A test of whether a key is in this interval, which must not be empty. For integers there is no
  // branch to mispredict.
  [[nodiscard]] auto test() const {
    if constexpr (std::integral<Key>) {
      return [first = low, width = Key((high ? *high : 0) - low - 1)](Key key) {
        return Key(key - first) <= width;
      };
    } else {
      return [this](Key key) { return !(key < low) && (!high || key < *high); };
    }
  }

  Key low;
  const Key* high;
};

// Makes, or takes once they are sorted, the keys of a line from the `first` on.
template <class Key>
using KeyPass = FunctionRef<void(std::int64_t line, std::int64_t first, std::span<Key> keys)>;

template <class Key>
struct LineSorter {
  // Sorts each line's keys in its part of `sorted`.
  void run(Context& context) const {
    // Every piece reads the whole line, so there is only one for each thread.
    const auto pieces = std::min(params.threads / params.lines, params.length / grain);
    const auto sort_lines = [&](std::int64_t line, std::int64_t end) HWY_ATTR {
      if constexpr (std::integral<Key>) line = sort_in_batches(line, end);
      if (line == end) return;
      for (const hwy::Sorter sorter; line < end; ++line) {
        encode(line, 0, keys_of(line));
        sort_keys(sorter, keys_of(line).data(), params.length);
        decode(line, 0, keys_of(line));
      }
    };
    if (pieces > 1) {
      context.parallel_for(params.lines, 1, [&](std::int64_t line, std::int64_t) HWY_ATTR {
        share(context, line, pieces);
      });
    } else if (is_worth_sharing(static_cast<double>(params.lines * params.length) *
                                sort_cost(params.length, sizeof(Key)))) {
      const std::int64_t least = is_batched() ? 64 / sizeof(Key) : 1;
      context.parallel_for(params.lines, least * ceil_div(grain / 8, least * params.length),
                           sort_lines);
    } else {
      sort_lines(0, params.lines);
    }
  }

  [[nodiscard]] std::span<Key> keys_of(std::int64_t line) const {
    return {sorted + line * params.length, static_cast<std::size_t>(params.length)};
  }

  [[nodiscard]] bool is_batched() const {
    if constexpr (std::integral<Key>) return params.length <= SortingNetwork<Key>::longest;
    return false;
  }

  // Returns the first line that it leaves, since the lines are long or too few to fill the lanes.
  [[nodiscard]] std::int64_t sort_in_batches(std::int64_t line, std::int64_t end) const {
    constexpr std::int64_t batch = SortingNetwork<Key>::most_lines;
    while (is_batched() && end - line >= 4) {
      const std::int64_t count = std::min(batch, end - line);
      const auto run_pass = [&](KeyPass<Key> pass) HWY_ATTR {
        if (passes_cross_lines)
          return pass(line, 0,
                      {keys_of(line).data(), static_cast<std::size_t>(count * params.length)});
        for (std::int64_t i = line; i < line + count; ++i) pass(i, 0, keys_of(i));
      };
      run_pass(encode);
      SortingNetwork<Key>::sort(keys_of(line).data(), params.length, count);
      run_pass(decode);
      line += count;
    }
    return line;
  }

  // Sorts one long line on several threads. Each takes the keys between two pivots and sorts them
  // where they belong, so nothing is merged.
  void share(Context& context, std::int64_t line, std::int64_t pieces) const {
    const std::int64_t samples = std::max<std::int64_t>(512, 32 * pieces);
    std::vector<Key> sample(samples);
    for (std::size_t i = 0; i < sample.size(); ++i) {
      const std::uint64_t scattered = i * 0x9e3779b97f4a7c15 >> 16;  // In case of a pattern.
      encode(line, static_cast<std::int64_t>(scattered) % params.length, {&sample[i], 1});
    }
    sort_keys(hwy::Sorter(), sample.data(), samples);
    context.parallel_for(pieces, 1, [&](std::int64_t i, std::int64_t next) HWY_ATTR {
      sort_part(line, {i == 0 ? Key() : sample[samples * i / pieces],
                       next == pieces ? nullptr : &sample[samples * next / pieces]});
    });
  }

  void sort_part(std::int64_t line, const Interval<Key>& interval) const {
    alignas(64) std::array<Key, 1024> buffer;
    const auto block = [&](std::int64_t first) {
      const std::span keys(buffer.data(), std::min(std::ssize(buffer), params.length - first));
      encode(line, first, keys);
      return keys;
    };
    std::int64_t begin = 0;
    std::int64_t end = 0;
    for (std::int64_t i = 0; i < params.length; i += std::ssize(buffer))
      interval.count(block(i), begin, end);
    const std::span part(sorted + line * params.length + begin, end - begin);
    std::span target = part;
    for (std::int64_t i = 0; i < params.length; i += std::ssize(buffer))
      target = interval.extract(block(i), target);
    std::ranges::fill(target,
                      Key());  // None is left, unless foreign code has changed the elements.
    sort_keys(hwy::Sorter(), part.data(), end - begin);
    decode(line, begin, part);
  }

  const SortParams& params;
  Key* sorted;
  KeyPass<Key> encode;
  KeyPass<Key> decode;
  bool passes_cross_lines = false;  // Whether they take the keys of several lines at once.
};

template <class Bits>
void sort_values(Context& context, const SortParams& params, Bits* sorted, const Bits* x) {
  const auto encode = [&](std::int64_t line, std::int64_t first, std::span<Bits> keys) HWY_ATTR {
    const Codec<Bits> codec(params);
    const Bits* element = x + line * params.length + first;
    for (Bits& key : keys) key = codec.key(*element++);
  };
  const auto decode = [&](std::int64_t, std::int64_t, std::span<Bits> keys) HWY_ATTR {
    for (const Codec<Bits> codec(params); Bits & key : keys) key = codec.element(key);
  };
  LineSorter<Bits>{params, sorted, encode, decode, true}.run(context);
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

  void emit(std::int64_t line, std::int64_t first, std::span<Key> keys) const {
    for (std::int64_t i = first; i < std::min(count, first + std::ssize(keys)); ++i) {
      std::int64_t index = 0;
      if constexpr (std::integral<Key>) {
        index = static_cast<std::uint32_t>(keys[i - first]);
      } else {
        index = static_cast<std::int64_t>(keys[i - first].lo);
      }
      indices[line * count + i] = index;
      if (values) values[line * count + i] = x[line * params.length + index];
    }
  }

  void sort_all(Context& context) const {
    const auto encode = [&](std::int64_t line, std::int64_t i, std::span<Key> keys) HWY_ATTR {
      const Codec<Bits> codec(params);
      const Bits* elements = x + line * params.length;
      for (Key& key : keys) {
        key = joined(codec.tying_key(elements[i]), i);
        ++i;
      }
    };
    const auto decode = [&](std::int64_t line, std::int64_t first, std::span<Key> keys)
                            HWY_ATTR { emit(line, first, keys); };
    Key* sorted = std::integral<Key> && count == params.length
                      ? reinterpret_cast<Key*>(indices)
                      : scratch<Key>(context, params.lines * params.length).data();
    LineSorter<Key>{params, sorted, encode, decode}.run(context);
  }

  // Gathers the keys that beat the worst of the best so far, and thins them when there are many.
  void select(const hwy::Sorter& sorter, std::int64_t line, std::span<Key> best) const {
    const Codec<Bits> codec(params);
    const Bits* elements = x + line * params.length;
    std::int64_t kept = 0;
    Bits bar = 0;
    for (std::int64_t i = 0; i < params.length; ++i) {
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
    emit(line, 0, best);
  }

  void run(Context& context) const {
    const std::int64_t capacity = 2 * count + 32;
    if (4 * capacity > params.length) return sort_all(context);
    context.parallel_for(params.lines, ceil_div(4 * grain, params.length),
                         [&](std::int64_t line, std::int64_t end) HWY_ATTR {
                           const hwy::Sorter sorter;
                           for (const std::span best = scratch<Key>(context, capacity); line < end;
                                ++line)
                             select(sorter, line, best);
                         });
  }

  SortParams params;
  std::int64_t count;
  std::int64_t* indices;
  Bits* values;
  const Bits* x;
};

template <class Key, class Bits>
// NOLINTNEXTLINE(readability-non-const-parameter): the ranker writes to it.
void rank(Context& context, const SortParams& params, std::int64_t count, std::int64_t* indices,
          std::byte* values, const std::byte* x) {
  Ranker<Key, Bits>{params, count, indices, reinterpret_cast<Bits*>(values),
                    reinterpret_cast<const Bits*>(x)}
      .run(context);
}

}  // namespace

void order_values(Context& context, const SortParams& params, std::byte* sorted,
                  const std::byte* x) {
  if (item_size(params.dtype) == 4) {
    sort_values(context, params, reinterpret_cast<std::uint32_t*>(sorted),
                reinterpret_cast<const std::uint32_t*>(x));
  } else {
    sort_values(context, params, reinterpret_cast<std::uint64_t*>(sorted),
                reinterpret_cast<const std::uint64_t*>(x));
  }
}

void order_indices(Context& context, const SortParams& params, std::int64_t count,
                   std::int64_t* indices, std::byte* values, const std::byte* x) {
  const auto run = item_size(params.dtype) == 4 ? rank<std::uint64_t, std::uint32_t>
                                                : rank<hwy::uint128_t, std::uint64_t>;
  run(context, params, count, indices, values, x);
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {

HWY_EXPORT(order_values);
HWY_EXPORT(order_indices);

void sort_values(Context& context, const SortParams& params, std::byte* sorted,
                 const std::byte* x) {
  if (params.lines * params.length > 0)
    HWY_DYNAMIC_DISPATCH(order_values)(context, params, sorted, x);
}

void sort_indices(Context& context, const SortParams& params, std::int64_t count,
                  std::int64_t* indices, std::byte* values, const std::byte* x) {
  if (params.lines * count == 0) return;
  HWY_DYNAMIC_DISPATCH(order_indices)(context, params, count, indices, values, x);
}

}  // namespace plait::detail
#endif
