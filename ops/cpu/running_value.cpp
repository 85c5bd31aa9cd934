#include "cpu/running_value.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/running_value.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// 32, of which half may hold running values.
constexpr bool has_many_registers = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3);

// The running values of some neighbouring vectors. More of them share the cost of choosing a term's
// instruction.
template <class T, int vectors>
class Block {
 public:
  static constexpr hn::ScalableTag<T> d = {};
  static constexpr std::int64_t lanes = hn::MaxLanes(d), size = lanes * vectors;

  // An implicit constructor would not be compiled for the target.
  HWY_INLINE Block() {
#pragma GCC unroll 16
    for (Vector& value : values_) value = hn::Zero(d);
  }

  // Returns false if one of the results is a NaN.
  HWY_INLINE bool compute(std::span<const Term> terms, std::int64_t first) {
    apply<Term::load>(terms[0], first);
    // Products and sums, which often take turns, come before the jump of a `switch`.
    for (const Term *term = terms.data() + 1, *const end = terms.data() + terms.size();
         term != end;) {
      if (term->action == Term::multiply) {
        apply<Term::multiply>(*term++, first);
        if (term == end) break;
      }
      if (term->action == Term::add) {
        apply<Term::add>(*term++, first);
      } else if (term->action != Term::multiply) {
        apply_other(*term++, first);
      }
    }
    // A NaN would show in `mixed`, which takes half the instructions of a look at each vector.
    Vector mixed[2] = {values_[0], values_[1]};
#pragma GCC unroll 16
    for (int i = 2; i < vectors; i += 2)
      mixed[i / 2 % 2] = hn::MulAdd(values_[i], values_[i + 1], mixed[i / 2 % 2]);
    if (hn::AllFalse(d, hn::IsNaN(hn::Add(mixed[0], mixed[1])))) [[likely]]
      return true;
    auto numbers = hn::Eq(values_[0], values_[0]);
#pragma GCC unroll 16
    for (int i = 1; i < vectors; ++i) numbers = hn::And(numbers, hn::Eq(values_[i], values_[i]));
    return hn::AllTrue(d, numbers);
  }

  HWY_INLINE void store(std::byte* result, std::int64_t first) const {
#pragma GCC unroll 16
    for (int i = 0; i < vectors; ++i)
      hn::StoreU(values_[i], d, reinterpret_cast<T*>(result) + first + (i * lanes));
  }

 private:
  using Vector = hn::Vec<hn::ScalableTag<T>>;

  HWY_INLINE void apply_other(const Term& term, std::int64_t first) {
    // clang-format off
    switch (term.action) {
      case Term::subtract:      return apply<Term::subtract>(term, first);
      case Term::subtract_from: return apply<Term::subtract_from>(term, first);
      case Term::divide:        return apply<Term::divide>(term, first);
      case Term::divide_into:   return apply<Term::divide_into>(term, first);
      case Term::square:        return apply<Term::square>();
      case Term::square_root:   return apply<Term::square_root>();
      case Term::negate:        return apply<Term::negate>();
      default:                  return apply<Term::drop_sign>();
    }
    // clang-format on
  }

  template <Term::Action action>
  static HWY_INLINE void combine(Vector& value, Vector operand) {
    if constexpr (action == Term::load) value = operand;
    if constexpr (action == Term::add) value = hn::Add(value, operand);
    if constexpr (action == Term::multiply) value = hn::Mul(value, operand);
    if constexpr (action == Term::subtract) value = hn::Sub(value, operand);
    if constexpr (action == Term::subtract_from) value = hn::Sub(operand, value);
    if constexpr (action == Term::divide) value = hn::Div(value, operand);
    if constexpr (action == Term::divide_into) value = hn::Div(operand, value);
  }

  template <Term::Action action>
  HWY_INLINE void apply() {
#pragma GCC unroll 16
    for (Vector& value : values_) {
      if constexpr (action == Term::square) value = hn::Mul(value, value);
      if constexpr (action == Term::square_root) value = hn::Sqrt(value);
      if constexpr (action == Term::negate) value = hn::Neg(value);
      if constexpr (action == Term::drop_sign) value = hn::Abs(value);
    }
  }

  template <Term::Action action>
  HWY_INLINE void apply(const Term& term, std::int64_t first) {
    const T* operand = reinterpret_cast<const T*>(term.operand);
    if (term.is_constant) {
      const Vector constant = hn::Set(d, *operand);
#pragma GCC unroll 16
      for (int i = 0; i < vectors; ++i) combine<action>(values_[i], constant);
    } else {
      operand += first;
      asm("" : "+r"(operand));  // Or GCC spends a register on the offset of each vector.
#pragma GCC unroll 16
      for (int i = 0; i < vectors; ++i)
        combine<action>(values_[i], hn::LoadU(d, operand + (i * lanes)));
    }
  }

  Vector values_[vectors];
};

// Moves `done` on by whole blocks. Returns false if it meets a NaN.
template <class T, int vectors>
HWY_INLINE bool run_blocks(std::span<const Term> terms, std::byte* result, std::int64_t& done,
                           std::int64_t count) {
  for (; done + Block<T, vectors>::size <= count; done += Block<T, vectors>::size) {
    Block<T, vectors> block;
    if (!block.compute(terms, done)) return false;
    block.store(result, done);
  }
  return true;
}

// Returns how many elements it has set. It is not inlined, so that it has all the registers.
template <class T>
[[gnu::noinline]] std::int64_t run_widest_blocks(std::span<const Term> terms, std::byte* result,
                                                 std::int64_t count) {
  std::int64_t done = 0;
  run_blocks<T, 16>(terms, result, done, count);
  return done;
}

template <class T>
HWY_INLINE std::int64_t run_line(std::span<const Term> terms, std::byte* result,
                                 std::int64_t count) {
  using Small = Block<T, 2>;
  // The last block overlaps the one before, which may overwrite its operands. So it comes first.
  Small last;
  const bool has_last = count % Small::size != 0 && last.compute(terms, count - Small::size);
  std::int64_t done = 0;
  if (has_many_registers && count >= Block<T, 16>::size) {
    done = run_widest_blocks<T>(terms, result, count);
    if (count - done >= Block<T, 16>::size) return done;
  }
  const bool all_numbers = run_blocks<T, 8>(terms, result, done, count) &&
                           run_blocks<T, 4>(terms, result, done, count) &&
                           run_blocks<T, 2>(terms, result, done, count);
  if (!all_numbers || !has_last) return done;
  last.store(result, count - Small::size);
  return count;
}

template <class T>
std::int64_t run(std::span<Term> terms, const ResultLines& result) {
  const auto [first, length, count, stride] = result;
  if (length < Block<T, 2>::size) return 0;
  for (std::int64_t line = 0;;) {
    const std::int64_t done = run_line<T>(terms, first + (line * stride), length);
    if (done != length) return (line * length) + done;
    if (++line == count) return count * length;
    for (Term& term : terms) term.operand += term.line_stride;
  }
}

}  // namespace

RunningLoop find_running_loop(DType dtype) {
  return dtype == DType::float32 ? run<float> : run<double>;
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {

HWY_EXPORT(find_running_loop);

RunningLoop running_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_running_loop)(dtype); }

}  // namespace plait::detail
#endif
