#include "plait/c_api.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "by_name.h"
#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/plait.h"

struct plait_engine {
  plait::Engine engine;
};

struct plait_var {
  plait::Var var;
  const plait::Array* array = nullptr;  // If it is part of a `plait_array`.
};

struct plait_array {
  explicit plait_array(plait::Array value) : array(std::move(value)), var{array, &array} {}
  plait::Array array;
  plait_var var;
};

struct plait_context {
  plait::Context* context;
};

struct plait_completion {
  plait::Completion completion;
};

namespace plait {
namespace {

using detail::fail;

// Of fixed size, so that it can report a lack of memory, and still works while a thread ends.
constinit thread_local std::array<char, 2048> last_error = {};

// What a C body or completion reported.
class Reported : public Error {
 public:
  Reported(plait_status code, const char* message)
      : Error(message != nullptr && *message != '\0' ? std::string(message)
                                                     : "status " + std::to_string(code)),
        status(code) {}
  plait_status status;
};

plait_status status_of(const std::exception_ptr& thrown) noexcept {
  try {
    std::rethrow_exception(thrown);
  } catch (const OpError& error) {
    const plait_status cause = status_of(error.cause());
    return cause == PLAIT_TIMEOUT ? PLAIT_ERROR : cause;
  } catch (const Reported& error) {
    return error.status;
  } catch (const IndexError&) {
    return PLAIT_INDEX_ERROR;
  } catch (const ValueError&) {
    return PLAIT_VALUE_ERROR;
  } catch (const TypeError&) {
    return PLAIT_TYPE_ERROR;
  } catch (const MemoryError&) {
    return PLAIT_MEMORY_ERROR;
  } catch (const std::bad_alloc&) {
    return PLAIT_MEMORY_ERROR;
  } catch (const BufferError&) {
    return PLAIT_BUFFER_ERROR;
  } catch (...) {
    return PLAIT_ERROR;
  }
}

plait_status guarded(detail::FunctionRef<void()> call) noexcept {
  try {
    call();
    return PLAIT_OK;
  } catch (const std::exception& error) {
    return plait_set_error(status_of(std::current_exception()), error.what());
  } catch (...) {
    return plait_set_error(PLAIT_ERROR, "a callback threw an exception of unknown type");
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail<ValueError>(name, "the argument is null");
  return *pointer;
}

template <class T>
std::span<T> required(T* first, std::size_t count, const char* name) {
  return {count == 0 ? first : &required(first, name), count};
}

// A place for a result, which is null until the call succeeds.
template <class T>
T*& cleared(T** result, const char* name) {
  return required(result, name) = nullptr;
}

// C's numbers are cast to C++'s enumerators, so those may only be added to.
template <auto... enumerators>
constexpr bool count_up = std::ranges::equal(std::array{static_cast<int>(enumerators)...},
                                             std::views::iota(0, int{sizeof...(enumerators)}));
static_assert(
    count_up<Mode::read, Mode::write, Mode::overwrite, Mode::commute> &&
    count_up<Lane::compute, Lane::copy, Lane::blocking> &&
    count_up<DeviceType::cpu, DeviceType::cuda> && count_up<BoxFormat::corner, BoxFormat::center> &&
    count_up<DType::bool_, DType::int8, DType::int16, DType::int32, DType::int64, DType::uint8,
             DType::uint16, DType::uint32, DType::uint64, DType::float16, DType::bfloat16,
             DType::float32, DType::float64, DType::complex64, DType::complex128>);

template <class Enum>
Enum checked(int code, Enum last, const char* name) {
  if (code < 0 || code > static_cast<int>(last)) fail<ValueError>(name, code, " is out of range");
  return static_cast<Enum>(code);
}

Engine& engine_or_default(plait_engine* engine) {
  return engine != nullptr ? engine->engine : default_engine();
}

// The user's pointer. Unlike a `unique_ptr`, it calls the destructor for null too.
class UserData {
 public:
  UserData(void* user, plait_destructor destroy) noexcept : user_(user), destroy_(destroy) {}
  UserData(UserData&& other) noexcept
      : user_(other.user_), destroy_(std::exchange(other.destroy_, nullptr)) {}
  UserData& operator=(UserData&&) = delete;
  ~UserData() {
    if (destroy_ != nullptr) destroy_(user_);
  }

  [[nodiscard]] void* get() const noexcept { return user_; }

 private:
  void* user_;
  plait_destructor destroy_;
};

std::vector<Access> accesses_from(const plait_access* accesses, std::size_t count) {
  std::vector<Access> result;
  result.reserve(count);
  for (const plait_access& access : required(accesses, count, "accesses")) {
    const auto& [var, array] = required(access.var, "var");
    const Mode mode = checked(access.mode, Mode::commute, "mode");
    if (array != nullptr && mode != Mode::read) detail::require_writable(*array, "plait_push");
    result.push_back(array != nullptr && mode == Mode::overwrite ? overwrites(*array)
                                                                 : Access(var, mode));
  }
  return result;
}

Device device_from(plait_device device) {
  const bool cpu = checked(device.type, DeviceType::cuda, "device type") == DeviceType::cpu;
  return cpu ? Device::cpu(device.index) : Device::cuda(device.index);
}

template <class Options>
void require_size(const Options& options) {
  if (options.size != sizeof options) {
    fail<ValueError>("options", "size is ", options.size, ", but this version of Plait knows only ",
                     "the sizeof its own struct, ", sizeof options);
  }
}

EngineOptions options_from(const plait_engine_options* options) {
  if (options == nullptr) return {};
  require_size(*options);
  return {.threads = options->threads, .pusher_helps = options->pusher_never_helps == 0};
}

PushOptions options_from(const plait_push_options* options) {
  if (options == nullptr) return {};
  require_size(*options);
  return {.name = options->name,
          .device = device_from(options->device),
          .priority = options->priority,
          .lane = checked(options->lane, Lane::blocking, "lane")};
}

// True or false if one of the two flags is set.
std::optional<bool> choice(int flags, int yes, int no) {
  constexpr int known = 2 * PLAIT_DLPACK_DEFERRED - PLAIT_DLPACK_READ_ONLY;
  if ((flags & ~known) != 0 || (flags & (yes | no)) == (yes | no)) {
    fail<ValueError>("flags", flags, " has an unknown flag, or two that contradict each other");
  }
  return (flags & (yes | no)) == 0 ? std::nullopt : std::optional((flags & yes) != 0);
}

Sharing sharing_from(int flags) {
  return (flags & PLAIT_DLPACK_DEFERRED) != 0 ? Sharing::deferred : Sharing::coherent;
}

template <class Managed>
plait_status export_tensor(Managed* (*make)(const Array&, const ExportOptions&),
                           const plait_array* array, int flags, Managed** tensor) {
  return guarded([&] {
    Managed*& result = cleared(tensor, "tensor");
    if ((flags & PLAIT_DLPACK_WRITABLE) != 0)
      fail<ValueError>("flags", "PLAIT_DLPACK_WRITABLE is for imports");
    result = make(required(array, "array").array,
                  {.read_only = (flags & PLAIT_DLPACK_READ_ONLY) != 0,
                   .copy = choice(flags, PLAIT_DLPACK_COPY, PLAIT_DLPACK_NO_COPY),
                   .sharing = sharing_from(flags)});
  });
}

template <class Managed>
plait_status import_tensor(plait_engine* engine, Managed* tensor, int flags, plait_array** array) {
  const plait_status status = guarded([&] {
    plait_array*& result = cleared(array, "array");
    const ImportOptions options = {
        .read_only = choice(flags, PLAIT_DLPACK_READ_ONLY, PLAIT_DLPACK_WRITABLE),
        .copy = choice(flags, PLAIT_DLPACK_COPY, PLAIT_DLPACK_NO_COPY),
        .sharing = sharing_from(flags),
        .engine = engine != nullptr ? &engine->engine : nullptr};
    result = new plait_array(from_dlpack(std::exchange(tensor, nullptr), options));
  });
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
  return status;
}

}  // namespace
}  // namespace plait

using namespace plait;

int plait_abi_version() { return PLAIT_ABI_VERSION; }

const char* plait_version() { return PLAIT_VERSION; }

const char* plait_last_error() { return last_error.data(); }

plait_status plait_set_error(plait_status status, const char* message) {
  const std::size_t length = message != nullptr ? strnlen(message, last_error.size() - 1) : 0;
  if (length != 0) std::memmove(last_error.data(), message, length);  // It may be the last error.
  last_error.at(length) = '\0';
  return status;
}

plait_status plait_engine_create(const plait_engine_options* options, plait_engine** engine) {
  return guarded([&] {
    plait_engine*& result = cleared(engine, "engine");
    result = new plait_engine{Engine(options_from(options))};
  });
}

void plait_engine_destroy(plait_engine* engine) { delete engine; }

plait_status plait_var_create(plait_engine* engine, const char* name, plait_destructor release,
                              void* user, plait_var** var) {
  return guarded([&] {
    auto keep = [data = UserData(user, release)] {};
    plait_var*& result = cleared(var, "var");
    result = new plait_var{engine_or_default(engine).var(Name(name).view(), std::move(keep))};
  });
}

void plait_var_release(plait_var* var) { delete var; }

int plait_cuda_device_count() {
  int count = 0;
  guarded([&] { count = cuda_device_count(); });
  return count;
}

void* plait_context_stream(const plait_context* context) {
  return context == nullptr || context->context->device().is_cpu() ? nullptr
                                                                   : context->context->stream();
}

plait_status plait_push(plait_engine* engine, const plait_access* accesses, size_t count,
                        plait_body body, void* user, plait_destructor destroy,
                        const plait_push_options* options) {
  return guarded([&] {
    auto run = [body, data = UserData(user, destroy)](Context& context) {
      plait_context handle = {&context};
      last_error[0] = '\0';
      const plait_status status = body(&handle, data.get());
      if (status != PLAIT_OK) throw Reported(status, last_error.data());
    };
    required(body, "body");
    engine_or_default(engine).push(accesses_from(accesses, count), std::move(run),
                                   options_from(options), {});
  });
}

plait_status plait_push_async(plait_engine* engine, const plait_access* accesses, size_t count,
                              plait_async_body body, void* user, plait_destructor destroy,
                              const plait_push_options* options) {
  return guarded([&] {
    auto run = [body, data = UserData(user, destroy)](Context& context, Completion done) {
      plait_context handle = {&context};
      body(&handle, new plait_completion{std::move(done)}, data.get());
    };
    required(body, "body");
    engine_or_default(engine).push_async(accesses_from(accesses, count), std::move(run),
                                         options_from(options), {});
  });
}

void plait_complete(plait_completion* done, plait_status status, const char* message) {
  const std::unique_ptr<plait_completion> owned(done);
  if (!owned) return;
  if (status == PLAIT_OK) return owned->completion();
  std::exception_ptr cause;
  try {
    throw Reported(status, message);
  } catch (...) {
    cause = std::current_exception();
  }
  owned->completion.fail(std::move(cause));
}

plait_status plait_wait(const plait_var* var) {
  return guarded([&] { detail::engine_of(required(var, "var").var).wait(var->var); });
}

plait_status plait_wait_for(const plait_var* var, double seconds) {
  return guarded([&] {
    Engine& engine = detail::engine_of(required(var, "var").var);
    if (!engine.wait_for(var->var, std::chrono::duration<double>(seconds))) {
      throw Reported(PLAIT_TIMEOUT, ("timed out: " + engine.explain(var->var)).c_str());
    }
  });
}

plait_status plait_wait_all(plait_engine* engine) {
  return guarded([&] { engine_or_default(engine).wait_all(); });
}

plait_status plait_clear_failure(const plait_var* var) {
  return guarded([&] { detail::engine_of(required(var, "var").var).clear_failure(var->var, {}); });
}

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
    if (bytes != needed) fail<ValueError>(caller, "the array has ", needed, " bytes, not ", bytes);
    required(static_cast<std::byte*>(destination), bytes, "destination");
    const detail::ReadingTurn turn(x, caller, {});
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
    if (arrays.size() != input_count) fail<ValueError>("inputs", "the list or an entry is null");
    std::vector<std::unique_ptr<plait_array>> made;
    for (Array& array : detail::invoke({&required(name, "name"), std::move(arrays),
                                        required(attributes, attribute_count, "attributes"),
                                        output_count, engine ? &engine->engine : nullptr})) {
      made.push_back(std::make_unique<plait_array>(std::move(array)));
    }
    std::ranges::transform(made, results.begin(), [](auto& array) { return array.release(); });
  });
}

plait_status plait_to_dlpack(const plait_array* array, int flags,
                             DLManagedTensorVersioned** tensor) {
  return export_tensor(to_dlpack, array, flags, tensor);
}

plait_status plait_to_dlpack_legacy(const plait_array* array, int flags, DLManagedTensor** tensor) {
  return export_tensor(to_dlpack_legacy, array, flags, tensor);
}

plait_status plait_from_dlpack(plait_engine* engine, DLManagedTensorVersioned* tensor, int flags,
                               plait_array** array) {
  return import_tensor(engine, tensor, flags, array);
}

plait_status plait_from_dlpack_legacy(plait_engine* engine, DLManagedTensor* tensor, int flags,
                                      plait_array** array) {
  return import_tensor(engine, tensor, flags, array);
}
