// The kernels. Their threads share nothing and never wait for each other, so the tests' stand-in
// driver can run this file on the CPU.

#include <type_traits>

#include "cuda/params.h"
#include "plait/ops/table.h"
#include "portable/box.h"
#include "portable/convert.h"
#include "portable/dtypes.h"
#include "portable/matching.h"

namespace plait::detail::cuda {

using std::int64_t;

// Elements of any dtype.

/// Calls `use(T())` for the one of `Types` that `dtype` stores.
template <class... Types, class Use>
__device__ void with_one_of(DType dtype, const Use& use) {
  ((dtype == dtype_of<Types> ? use(Types()) : void()), ...);
}

template <class Use>
__device__ void with_real_type(DType dtype, const Use& use) {
  with_one_of<bool, std::int8_t, std::int16_t, std::int32_t, int64_t, std::uint8_t, std::uint16_t,
              std::uint32_t, std::uint64_t, Float16, BFloat16, float, double>(dtype, use);
}

template <class Use>
__device__ void with_loop_type(DType dtype, const Use& use) {
  with_one_of<float, double, bool, std::uint8_t, std::int32_t, int64_t, std::uint64_t>(dtype, use);
}

// Not inlined, so that there is one conversion for each pair of dtypes, not one in each kernel.
template <class T>
__device__ __noinline__ T read_converted(const std::byte* element, DType dtype) {
  T value = {};
  with_real_type(dtype, [&](auto from) { value = convert<T>(load<decltype(from)>(element)); });
  return value;
}

template <class T>
__device__ __noinline__ void write_converted(std::byte* element, DType dtype, T value) {
  with_real_type(dtype, [&](auto to) {
    *reinterpret_cast<decltype(to)*>(element) = convert<decltype(to)>(value);
  });
}

template <class T>
__device__ T read(const Source& source, int64_t offset) {
  const std::byte* element = source.at(offset);
  return source.dtype == dtype_of<T> ? load<T>(element) : read_converted<T>(element, source.dtype);
}

template <class T>
__device__ void write(const Target& target, int64_t offset, T value) {
  if (target.dtype != dtype_of<T>)
    return write_converted(target.data + offset, target.dtype, value);
  *reinterpret_cast<T*>(target.data + offset) = value;
}

__device__ inline void set_error(ErrorFlag& error, int64_t value) {
  error.value = value;
  error.raised = 1;
}

// One step of each kernel.

template <class Part>
__device__ void copy_to_complex(std::byte* element, const Source& source, int64_t offset) {
  auto* parts = reinterpret_cast<Part*>(element);
  const std::byte* from = source.at(offset);
  const bool narrow = source.dtype == DType::complex64;
  const bool complex = narrow || source.dtype == DType::complex128;
  const DType dtype = !complex ? DType{source.dtype} : narrow ? DType::float32 : DType::float64;
  parts[0] = read_converted<Part>(from, dtype);
  parts[1] = complex ? read_converted<Part>(from + (narrow ? 4 : 8), dtype) : 0;
}

__device__ inline void step(const CopyParams& params, int64_t i) {
  const auto at = params.grid.at(i);
  const int64_t from =
      at[1] + (params.offsets != nullptr ? load<int64_t>(params.offsets + at[2]) : 0);
  std::byte* to = params.target.data + at[0];
  if (params.target.dtype == DType::complex64)
    return copy_to_complex<float>(to, params.source, from);
  if (params.target.dtype == DType::complex128)
    return copy_to_complex<double>(to, params.source, from);
  with_real_type(params.target.dtype, [&](auto type) {
    *reinterpret_cast<decltype(type)*>(to) = read<decltype(type)>(params.source, from);
  });
}

__device__ inline void step(const OffsetsParams& params, int64_t i) {
  const int64_t index = params.indices[i];
  if (!params.axis.has(index)) return set_error(*params.error, index);
  params.offsets[i] = params.axis.offset_of(index);
}

template <class Functor, int arity, Rule rule, class T>
__device__ void apply(const MapParams& params, const auto& at) {
  using First = std::conditional_t<rule == Rule::choice, bool, T>;
  const auto a = read<First>(params.sources[0], at[1]);
  if constexpr (arity == 1) {
    write(params.target, at[0], Functor()(a));
  } else if constexpr (const T b = read<T>(params.sources[1], at[2]); arity == 2) {
    if constexpr (std::same_as<Functor, Pow> && std::signed_integral<T>) {
      if (b < 0) return set_error(*params.error, b);
    }
    write(params.target, at[0], Functor()(a, b));
  } else {
    write(params.target, at[0], Functor()(a, b, read<T>(params.sources[2], at[3])));
  }
}

template <Rule rule, class T>
inline constexpr bool applies = computes_in(rule, dtype_of<T>);

template <class Functor, int arity, Rule rule>
__device__ void map_step(const MapParams& params, int64_t i) {
  const auto at = params.grid.at(i);
  with_loop_type(params.working, [&](auto type) {
    using T = decltype(type);
    if constexpr (applies<rule, T>) apply<Functor, arity, rule, T>(params, at);
  });
}

__device__ inline void step(const FoldParams& params, int64_t i) {
  const int64_t part = params.parts_adjoin ? i % params.parts : i / params.lines;
  const int64_t start =
      params.starts.at(params.parts_adjoin ? i / params.parts : i % params.lines)[0];
  with_loop_type(params.working, [&](auto type) {
    using T = decltype(type);
    T value = params.fold == Fold::min ? 1 : 0;  // Of nothing: `all`, or else `any` or `sum`.
    for (int64_t position = part; position < params.length; position += params.parts) {
      const T x = read<T>(params.source, start + params.line.at(position)[0]);
      value = params.fold == Fold::sum   ? Add()(value, x)
              : position == part         ? x
              : params.fold == Fold::min ? Minimum()(value, x)
                                         : Maximum()(value, x);
    }
    write(params.target, i * params.target_step, value);
  });
}

__device__ inline void step(const UniformParams& params, int64_t i) {
  const auto draw = [&](auto type) {
    using Value = decltype(type);
    const int64_t word = i * int64_t{sizeof(Value) / 4};
    const auto block = philox_block(
        params.seed, params.first_block + static_cast<std::uint64_t>(word / block_words));
    write(params.target, i * params.target_step,
          params.range.at<Value>(block.v + word % block_words));
  };
  if (params.target.dtype == DType::float64) return draw(0.0);
  draw(0.0F);
}

__device__ inline void step(const IouParams& params, int64_t i) {
  with_one_of<float, double>(params.target.dtype, [&](auto type) {
    using T = decltype(type);
    const auto box = [&](const std::byte* boxes, int64_t index) {
      return Box<T>::at(reinterpret_cast<const T*>(boxes) + 4 * index, params.format);
    };
    const int64_t row = i / params.width;
    const int64_t col = row / params.height * params.width + i % params.width;
    reinterpret_cast<T*>(params.target.data)[i] = iou(box(params.rows, row), box(params.cols, col));
  });
}

template <class T, bool ascending>
__device__ void match(const MatchingParams& params, int64_t i) {
  const int64_t n = params.n;
  const int64_t m = params.m;
  GreedyMatcher<T, ascending>(reinterpret_cast<const T*>(params.scores) + i * n * m, n, m,
                              params.rows + i * n, params.cols + i * m,
                              static_cast<T>(params.threshold))
      .match(params.topk, params.scratch + i * matching_scratch(n, m));
}

__device__ inline void step(const MatchingParams& params, int64_t i) {
  with_one_of<float, double>(params.dtype, [&](auto type) {
    if (params.ascending) return match<decltype(type), true>(params, i);
    match<decltype(type), false>(params, i);
  });
}

// The entry points.

#define PLAIT_KERNEL(name, Params, ...)                                                \
  extern "C" __global__ void plait_##name(const __grid_constant__ Params params) {     \
    const int64_t threads = int64_t{gridDim.x} * blockDim.x;                           \
    for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < params.count; \
         i += threads)                                                                 \
      __VA_ARGS__(params, i);                                                          \
  }

#define PLAIT_ROW(name, Params) PLAIT_KERNEL(name, Params, step)
PLAIT_CUDA_KERNELS(PLAIT_ROW)
#undef PLAIT_ROW

#define PLAIT_ROW(name, Functor, arity, rule, description) \
  PLAIT_KERNEL(name, MapParams, map_step<Functor, arity, Rule::rule>)
PLAIT_DETAIL_ELEMENTWISE(PLAIT_ROW)
#undef PLAIT_ROW

}  // namespace plait::detail::cuda
