// The kernels. Their threads share nothing and never wait for each other, so the tests' stand-in
// driver can run this file on the CPU.

#include <type_traits>

#include "cuda/tasks.h"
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

__device__ inline void object(Objection& objection, int64_t value) {
  objection.value = value;
  objection.raised = 1;
}

// One step of each task.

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

__device__ inline void step(const CopyTask& task, int64_t i) {
  const auto at = task.grid.at(i);
  const int64_t from = at[1] + (task.offsets != nullptr ? load<int64_t>(task.offsets + at[2]) : 0);
  std::byte* to = task.target.data + at[0];
  if (task.target.dtype == DType::complex64) return copy_to_complex<float>(to, task.source, from);
  if (task.target.dtype == DType::complex128) return copy_to_complex<double>(to, task.source, from);
  with_real_type(task.target.dtype, [&](auto type) {
    *reinterpret_cast<decltype(type)*>(to) = read<decltype(type)>(task.source, from);
  });
}

__device__ inline void step(const OffsetsTask& task, int64_t i) {
  const int64_t index = task.indices[i];
  if (!task.axis.has(index)) return object(*task.objection, index);
  task.offsets[i] = task.axis.offset_of(index);
}

template <class Functor, int arity, Rule rule, class T>
__device__ void apply(const MapTask& task, const auto& at) {
  using First = std::conditional_t<rule == Rule::choice, bool, T>;
  const auto a = read<First>(task.sources[0], at[1]);
  if constexpr (arity == 1) {
    write(task.target, at[0], Functor()(a));
  } else if constexpr (const T b = read<T>(task.sources[1], at[2]); arity == 2) {
    if constexpr (std::same_as<Functor, Pow> && std::signed_integral<T>) {
      if (b < 0) return object(*task.objection, b);
    }
    write(task.target, at[0], Functor()(a, b));
  } else {
    write(task.target, at[0], Functor()(a, b, read<T>(task.sources[2], at[3])));
  }
}

template <Rule rule, class T>
inline constexpr bool applies = computes_in(rule, dtype_of<T>);

template <class Functor, int arity, Rule rule>
__device__ void map_step(const MapTask& task, int64_t i) {
  const auto at = task.grid.at(i);
  with_loop_type(task.working, [&](auto type) {
    using T = decltype(type);
    if constexpr (applies<rule, T>) apply<Functor, arity, rule, T>(task, at);
  });
}

__device__ inline void step(const FoldTask& task, int64_t i) {
  const int64_t part = task.parts_adjoin ? i % task.parts : i / task.lines;
  const int64_t start = task.starts.at(task.parts_adjoin ? i / task.parts : i % task.lines)[0];
  with_loop_type(task.working, [&](auto type) {
    using T = decltype(type);
    T value = task.fold == Fold::min ? 1 : 0;  // Of nothing: `all`, or else `any` or `sum`.
    for (int64_t position = part; position < task.length; position += task.parts) {
      const T x = read<T>(task.source, start + task.line.at(position)[0]);
      value = task.fold == Fold::sum   ? Add()(value, x)
              : position == part       ? x
              : task.fold == Fold::min ? Minimum()(value, x)
                                       : Maximum()(value, x);
    }
    write(task.target, i * task.target_step, value);
  });
}

__device__ inline void step(const UniformTask& task, int64_t i) {
  const auto draw = [&](auto type) {
    using Value = decltype(type);
    const int64_t word = i * int64_t{sizeof(Value) / 4};
    const auto block =
        philox_block(task.seed, task.first_block + static_cast<std::uint64_t>(word / block_words));
    write(task.target, i * task.target_step, task.range.at<Value>(block.v + word % block_words));
  };
  task.target.dtype == DType::float64 ? draw(0.0) : draw(0.0F);
}

__device__ inline void step(const IouTask& task, int64_t i) {
  with_one_of<float, double>(task.target.dtype, [&](auto type) {
    using T = decltype(type);
    const auto box = [&](const std::byte* boxes, int64_t index) {
      return Box<T>::at(reinterpret_cast<const T*>(boxes) + 4 * index, task.format);
    };
    const int64_t row = i / task.width;
    const int64_t col = row / task.height * task.width + i % task.width;
    reinterpret_cast<T*>(task.target.data)[i] = iou(box(task.rows, row), box(task.cols, col));
  });
}

template <class T, bool ascending>
__device__ void match(const MatchingTask& task, int64_t i) {
  const int64_t n = task.n;
  const int64_t m = task.m;
  GreedyMatcher<T, ascending>(reinterpret_cast<const T*>(task.scores) + i * n * m, n, m,
                              task.rows + i * n, task.cols + i * m, static_cast<T>(task.threshold))
      .match(task.topk, task.scratch + i * matching_scratch(n, m));
}

__device__ inline void step(const MatchingTask& task, int64_t i) {
  with_one_of<float, double>(task.dtype, [&](auto type) {
    task.ascending ? match<decltype(type), true>(task, i) : match<decltype(type), false>(task, i);
  });
}

// The entry points.

#define PLAIT_KERNEL(name, Task, ...)                                                              \
  extern "C" __global__ void plait_##name(const __grid_constant__ Task task) {                     \
    const int64_t threads = int64_t{gridDim.x} * blockDim.x;                                       \
    for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < task.count; i += threads) \
      __VA_ARGS__(task, i);                                                                        \
  }

#define PLAIT_ROW(name, Task) PLAIT_KERNEL(name, Task, step)
PLAIT_CUDA_KERNELS(PLAIT_ROW)
#undef PLAIT_ROW

#define PLAIT_ROW(name, Functor, arity, rule, description) \
  PLAIT_KERNEL(name, MapTask, map_step<Functor, arity, Rule::rule>)
PLAIT_DETAIL_ELEMENTWISE(PLAIT_ROW)
#undef PLAIT_ROW

}  // namespace plait::detail::cuda
