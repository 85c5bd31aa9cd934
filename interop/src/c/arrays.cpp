// The C interface's arrays and operators.

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "by_name.h"
#include "handles.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "status.h"

using namespace plait;
using namespace plait::detail::c;

plait_status plait_array_create(plait_engine* engine, plait_dtype dtype, int rank,
                                const int64_t* shape, const void* values, plait_array** array) {
  return guarded([&] {
    const char* caller = "plait_array_create";
    plait_array*& result = cleared(array, "array");
    const DType type = detail::checked_dtype(dtype, caller);
    const Shape extents =
        required(shape, static_cast<std::size_t>(checked(rank, max_rank, "rank")), "shape");
    const auto size = static_cast<std::size_t>(detail::checked_size(extents, type, caller));
    Engine& home = engine_or_default(engine);
    result =
        new plait_array(values == nullptr ? zeros(extents, type, home)
                                          : detail::from_host(values, size, type, extents, home));
  });
}

plait_status plait_array_retain(const plait_array* array, plait_array** handle) {
  return guarded([&] {
    plait_array*& result = cleared(handle, "handle");
    result = new plait_array(required(array, "array").array);
  });
}

plait_status plait_array_to(const plait_array* array, plait_device device, plait_array** moved) {
  return guarded([&] {
    plait_array*& result = cleared(moved, "moved");
    result = new plait_array(required(array, "array").array.to(device_from(device)));
  });
}

void plait_array_release(plait_array* array) { delete array; }

const plait_var* plait_array_var(const plait_array* array) { return array ? &array->var : nullptr; }

plait_dtype plait_array_dtype(const plait_array* array) {
  return array ? static_cast<plait_dtype>(array->array.dtype()) : -1;
}

plait_device plait_array_device(const plait_array* array) {
  if (array == nullptr) return {-1, -1};
  return {static_cast<int>(array->array.device().type()), array->array.device().index()};
}

int plait_array_rank(const plait_array* array) { return array ? array->array.rank() : -1; }

const int64_t* plait_array_shape(const plait_array* array) {
  return array ? array->array.shape().data() : nullptr;
}

const int64_t* plait_array_strides(const plait_array* array) {
  return array ? array->array.strides().data() : nullptr;
}

plait_status plait_array_data(const plait_context* context, const plait_array* array, int mode,
                              void** data) {
  return guarded([&] {
    void*& result = cleared(data, "data");
    const Context& running = *required(context, "context").context;
    const Array& x = required(array, "array").array;
    const bool modifies = checked(mode, Mode::commute, "mode") != Mode::read;
    if (modifies) detail::require_writable(x, "plait_array_data");
    result = detail::declared_element(running, x, modifies);
  });
}

plait_status plait_array_read(const plait_array* array, void* destination, size_t bytes) {
  return guarded([&] {
    const char* caller = "plait_array_read";
    const Array& x = required(array, "array").array;
    const std::size_t needed = detail::byte_size(x);
    if (bytes != needed)
      detail::fail<ValueError>(caller, "the array has ", needed, " bytes, not ", bytes);
    required(static_cast<std::byte*>(destination), bytes, "destination");
    const detail::ReadingTurn turn(x, caller);
    detail::gather(destination, x.dtype(), x);
  });
}

plait_status plait_invoke(plait_engine* engine, const char* name, plait_array* const* inputs,
                          size_t input_count, const plait_attribute* attributes,
                          size_t attribute_count, plait_array** outputs, size_t output_count) {
  return guarded([&] {
    const std::span results = required(outputs, output_count, "outputs");
    std::vector<Array> arrays;  // Before the outputs are cleared, as the lists may be one.
    for (const plait_array* input : std::span(inputs, inputs != nullptr ? input_count : 0)) {
      if (input != nullptr) arrays.push_back(input->array);
    }
    std::ranges::fill(results, nullptr);
    if (arrays.size() != input_count)
      detail::fail<ValueError>("inputs", "the list or an entry is null");
    std::vector<std::unique_ptr<plait_array>> made;
    for (Array& array : detail::invoke({&required(name, "name"), std::move(arrays),
                                        required(attributes, attribute_count, "attributes"),
                                        output_count, engine ? &engine->engine : nullptr})) {
      made.push_back(std::make_unique<plait_array>(std::move(array)));
    }
    std::ranges::transform(made, results.begin(), [](auto& array) { return array.release(); });
  });
}
