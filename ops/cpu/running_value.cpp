#include "cpu/running_value.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/running_value.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The running values of some neighbouring vectors. More of them share the cost of choosing a term's
// instruction.
template <class T, int vectors>
class Block {
 public:
  static constexpr hn::ScalableTag<T> d = {};
  static constexpr std::int64_t lanes = hn::MaxLanes(d), size = lanes * vectors;

  // An implicit constructor would not be compiled for the target.
  HWY_INLINE Block() {
#pragma GCC unroll 8
    for (Vector& value : values_) value = hn::Zero(d);
  }

  // Returns false if one of the results is a NaN.
  HWY_INLINE bool compute(std::span<const Term> terms, std::int64_t first) {
    apply<Term::load>(terms[0], first);
    for (const Term& term : terms.subspan(1)) {
      switch (term.action) {
        case Term::add:
          apply<Term::add>(term, first);
          break;
        case Term::multiply:
          apply<Term::multiply>(term, first);
          break;
        case Term::subtract:
          apply<Term::subtract>(term, first);
          break;
        case Term::subtract_from:
          apply<Term::subtract_from>(term, first);
          break;
        case Term::divide:
          apply<Term::divide>(term, first);
          break;
        default:
          apply<Term::divide_into>(term, first);
      }
    }
    auto numbers = hn::Eq(values_[0], values_[0]);
#pragma GCC unroll 8
    for (int i = 1; i < vectors; ++i) numbers = hn::And(numbers, hn::Eq(values_[i], values_[i]));
    return hn::AllTrue(d, numbers);
  }

  HWY_INLINE void store(std::byte* result, std::int64_t first) const {
#pragma GCC unroll 8
    for (int i = 0; i < vectors; ++i)
      hn::StoreU(values_[i], d, reinterpret_cast<T*>(result) + first + (i * lanes));
  }

 private:
  using Vector = hn::Vec<hn::ScalableTag<T>>;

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
  HWY_INLINE void apply(const Term& term, std::int64_t first) {
    const T* const operand = reinterpret_cast<const T*>(term.operand);
    if (term.is_constant) {
      const Vector constant = hn::Set(d, *operand);
#pragma GCC unroll 8
      for (int i = 0; i < vectors; ++i) combine<action>(values_[i], constant);
    } else {
#pragma GCC unroll 8
      for (int i = 0; i < vectors; ++i)
        combine<action>(values_[i], hn::LoadU(d, operand + first + (i * lanes)));
    }
  }

  Vector values_[vectors];
};

template <class T, int vectors>
HWY_INLINE std::int64_t run_blocks(std::span<const Term> terms, std::byte* result,
                                   std::int64_t first, std::int64_t end) {
  for (; first + Block<T, vectors>::size <= end; first += Block<T, vectors>::size) {
    Block<T, vectors> block;
    if (!block.compute(terms, first)) break;
    block.store(result, first);
  }
  return first;
}

template <class T>
std::int64_t run(std::span<const Term> terms, std::byte* result, std::int64_t count) {
  using Small = Block<T, 2>;
  if (count < Small::size) return 0;
  // The last block overlaps the one before, which may overwrite its operands. So it comes first.
  Small last;
  const bool has_last = count % Small::size != 0 && last.compute(terms, count - Small::size);
  std::int64_t done = run_blocks<T, 8>(terms, result, 0, count);
  if (count - done >= Block<T, 8>::size) return done;
  done = run_blocks<T, 2>(terms, result, done, count);
  if (!has_last || count - done >= Small::size) return done;
  last.store(result, count - Small::size);
  return count;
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
