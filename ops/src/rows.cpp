#include "src/rows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "cpu/map_kernel.h"
#include "plait/engine/detail/caller.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "portable/dtypes.h"
#include "portable/indexed_axis.h"

namespace plait::detail {
namespace {

// Calls `read` on this thread, once the array's pending writers have ended.
void read_now(const Array& array, const char* caller, FunctionRef<void(const std::byte*)> read) {
  constexpr std::size_t brief = 4096;  // The bytes that are worth reading under the engine's lock.
  const auto use = [&] { read(first_element(array)); };
  const bool in_memory = memory_of(array.buffer()).address() != nullptr;
  if (in_memory && byte_size(array) <= brief && use_if_ready(array, Mode::read, use)) return;
  const ReadingTurn turn(array, caller);
  use();
}

bool marks_rows(const Array& x, const Array& mask) {
  return x.device().is_cpu() && x.contiguous() && x.size() != 0 && mask.dtype() == DType::bool_ &&
         mask.rank() != 0 && mask.rank() <= x.rank() &&
         std::equal(mask.shape().begin(), mask.shape().end(), x.shape().begin());
}

// `leading`, and then the shape of `x` without that many axes.
Shape with_rows_of(const Array& x, int axes, Shape leading) {
  leading.append(Extents(x.shape()).subspan(axes));
  return leading;
}

std::int64_t row_bytes(const Array& x, const Array& mask) {
  return x.size() / mask.size() * item_size(x.dtype());
}

// The first operand is the target.
void copy_marked(const char* caller, const Operand (&operands)[2], MaskBits bits,
                 MaskBits::Direction direction, std::int64_t bytes) {
  const std::size_t packed = direction == MaskBits::Direction::to_packed ? 0 : 1;
  const auto copy = [=](const MaskBits& marks, const Context* context, std::byte* const* data) {
    marks.copy(context, direction, data[packed], data[1 - packed], bytes);
  };
  if (static_cast<double>(operands[1 - packed].array->size()) * strided_time <= brief_work &&
      run_briefly(operands, [&](std::byte* const* data) { copy(bits, nullptr, data); })) {
    return;
  }
  launch(caller, operands,
         [copy, bits = std::move(bits)](Context& context, std::byte* const* data) {
           copy(bits, &context, data);
         },
         {.cost = strided_time});
}

// By sign bits, which the baseline can vectorise as it cannot comparisons.
bool has_all(const IndexedAxis& axis, std::span<const std::int64_t> indices) {
  const auto length = static_cast<std::uint64_t>(axis.length);
  std::uint64_t sign_bits = 0;
  for (const std::uint64_t index : indices) sign_bits |= (index + length) | (length - 1 - index);
  return sign_bits >> 63 == 0;
}

// Copies between `packed` and the listed rows of `x`. `fixed` is the rows' size, or 0 for any.
template <bool scatters, std::int64_t fixed>
void move_rows(std::byte* packed, std::byte* x, std::span<const std::int64_t> indices,
               const IndexedAxis& axis, std::int64_t bytes) {
  const auto size = static_cast<std::size_t>(fixed == 0 ? bytes : fixed);
  const auto [length, step] = std::array{axis.length, axis.step};  // Copies stay in registers.
  for (const std::int64_t index : indices) {
    // This also catches an index that foreign code has changed since the call.
    const bool plain = static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(length);
    std::byte* const row = x + (plain ? index * step : axis.checked_offset_of(index));
    std::memcpy(scatters ? row : packed, scatters ? packed : row, size);
    packed += size;
  }
}

bool lists_rows(const Array& x, const Array& indices) {
  return x.device().is_cpu() && indices.device().is_cpu() && is_integer(indices.dtype()) &&
         indices.dtype() != DType::uint64 && x.rank() != 0 && x.size() != 0 &&
         (x.rank() == 1 || x.contiguous());
}

// The rows of an array that packed int64 indices choose.
class Listing {
 public:
  // Waits for the indices, and throws `IndexError` for one that is out of range.
  Listing(const Array& x, const Array& indices, const char* caller)
      : axis_{caller, 0, x.shape()[0], x.strides()[0] * item_size(x.dtype())},
        count_(indices.size()),
        bytes_(x.rank() == 1 ? item_size(x.dtype()) : axis_.step) {
    std::int64_t out_of_range = 0;
    read_now(indices, caller, [&](const std::byte* first) {
      const std::span all = listed(first);
      if (has_all(axis_, all)) return;
      const auto found =
          std::ranges::find_if_not(all, [&](std::int64_t i) { return axis_.has(i); });
      if (found != all.end()) out_of_range = *found;
    });
    (void)axis_.checked_offset_of(out_of_range);
  }

  [[nodiscard]] std::int64_t count() const noexcept { return count_; }
  // For a row.
  [[nodiscard]] double cost() const noexcept { return 0.5 + static_cast<double>(bytes_) / 32; }
  [[nodiscard]] bool is_brief() const noexcept {
    return static_cast<double>(count_) * cost() <= brief_work;
  }

  // The operands are the target, the source and the indices.
  template <bool scatters>
  void move(std::byte* const* data, std::int64_t begin, std::int64_t end) const {
    const auto loop = bytes_ == 8   ? move_rows<scatters, 8>
                      : bytes_ == 4 ? move_rows<scatters, 4>
                                    : move_rows<scatters, 0>;
    loop(data[scatters ? 1 : 0] + begin * bytes_, data[scatters ? 0 : 1],
         listed(data[2]).subspan(begin, end - begin), axis_, bytes_);
  }

 private:
  [[nodiscard]] std::span<const std::int64_t> listed(const std::byte* first) const {
    return {reinterpret_cast<const std::int64_t*>(first), static_cast<std::size_t>(count_)};
  }

  IndexedAxis axis_;
  std::int64_t count_;
  std::int64_t bytes_;  // Of a row.
};

}  // namespace

MaskBits bits_of(const Array& mask, const char* caller) {
  if (!mask.device().is_cpu() || !mask.contiguous()) {
    const std::vector flags = mask.to_vector<std::uint8_t>();
    return {reinterpret_cast<const std::byte*>(flags.data()), mask.size()};
  }
  MaskBits bits;
  read_now(mask, caller, [&](const std::byte* flags) { bits = {flags, mask.size()}; });
  return bits;
}

std::optional<Array> read_marked(const Array& x, const Array& mask, const char* caller) {
  if (!marks_rows(x, mask)) return {};
  MaskBits bits = bits_of(mask, caller);
  Array result = ArrayMaker::fresh(with_rows_of(x, mask.rank(), {bits.count()}), x.dtype(),
                                   engine_of(x, caller), caller);
  copy_marked(caller, {output(result), input(x)}, std::move(bits), MaskBits::Direction::to_packed,
              row_bytes(x, mask));
  return result;
}

bool write_marked(const Array& x, const Array& mask, const Array& source, const char* caller) {
  if (!marks_rows(x, mask) || source.rank() != x.rank() - mask.rank() + 1 || !source.contiguous() ||
      source.dtype() != x.dtype() || may_overlap(source, x)) {
    return false;
  }
  MaskBits bits = bits_of(mask, caller);
  if (source.shape() != with_rows_of(x, mask.rank(), {bits.count()})) return false;
  copy_marked(caller, {updated(x), input(source)}, std::move(bits), MaskBits::Direction::to_spread,
              row_bytes(x, mask));
  return true;
}

std::optional<Array> read_listed(const Array& x, const Array& indices, const char* caller) {
  if (!lists_rows(x, indices)) return {};
  if (indices.dtype() != DType::int64 || !indices.contiguous())
    return read_listed(x, packed(indices, DType::int64, caller), caller);
  const Listing rows(x, indices, caller);
  Array result = ArrayMaker::fresh(with_rows_of(x, 1, indices.shape()), x.dtype(),
                                   engine_of(x, caller), caller);
  const Operand operands[] = {output(result), input(x), input(indices)};
  const auto gather = [&](std::byte* const* data) { rows.move<false>(data, 0, rows.count()); };
  if (rows.is_brief() && run_briefly(operands, gather)) return result;
  const auto kernel = [rows](Context& context, std::byte* const* data) {
    share_out(context, rows.count(), rows.cost(),
              [&](std::int64_t begin, std::int64_t end) { rows.move<false>(data, begin, end); });
  };
  launch(caller, operands, kernel, {.cost = 1});
  return result;
}

bool write_listed(const Array& x, const Array& indices, const Array& source, const char* caller) {
  if (!lists_rows(x, indices) || source.dtype() != x.dtype() || !source.contiguous() ||
      source.shape() != with_rows_of(x, 1, indices.shape()) || may_overlap(source, x) ||
      may_overlap(indices, x)) {
    return false;
  }
  if (indices.dtype() != DType::int64 || !indices.contiguous())
    return write_listed(x, packed(indices, DType::int64, caller), source, caller);
  const Listing rows(x, indices, caller);
  const Operand operands[] = {updated(x), input(source), input(indices)};
  // In order and on one thread, so that the last of repeated indices wins.
  const auto scatter = [rows](std::byte* const* data) { rows.move<true>(data, 0, rows.count()); };
  if (rows.is_brief() && run_briefly(operands, scatter)) return true;
  launch(caller, operands, [scatter](Context&, std::byte* const* data) { scatter(data); },
         {.cost = 1});
  return true;
}

}  // namespace plait::detail
