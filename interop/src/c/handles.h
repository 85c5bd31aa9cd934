#pragma once

// What the C interface's handles hold, and how its arguments are checked.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <ranges>
#include <span>
#include <stop_token>
#include <utility>

#include "plait/c_api.h"
#include "plait/ops/detail/message.h"
#include "plait/plait.h"

struct plait_engine {
  plait::Engine engine;
};

struct plait_var {
  plait::Var var;
  const plait::Array* array = nullptr;  // Set if this is the variable of a `plait_array`.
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

struct plait_stop {
  std::stop_source source;
};

struct plait_lease {
  plait::Lease lease;
};

struct plait_scope {
  plait::Scope scope;
};

struct plait_graph {
  plait::Graph graph;
};

namespace plait::detail::c {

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

// The caller's options, with zeros for the fields that its version of the header lacks. In ABI
// version 1, the struct had `first_size` bytes.
template <class Options>
Options zero_extended(const Options* given, std::size_t first_size) {
  Options options{};
  if (given == nullptr) return options;
  if (given->size != sizeof options && given->size != first_size) {
    fail<ValueError>("options", "size is ", given->size, ", but must be the sizeof the struct, ",
                     "which in this version of Plait is ", sizeof options);
  }
  std::memcpy(&options, given, given->size);
  return options;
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
  T*& place = required(result, name);
  place = nullptr;
  return place;
}

// C's numbers are cast to C++'s enumerators, so those may only be added to.
template <auto... enumerators>
constexpr bool count_up = std::ranges::equal(std::array{static_cast<int>(enumerators)...},
                                             std::views::iota(0, int{sizeof...(enumerators)}));
static_assert(
    count_up<Mode::read, Mode::write, Mode::overwrite, Mode::commute> &&
    count_up<Lane::compute, Lane::copy, Lane::blocking, Lane::main_thread> &&
    count_up<Schedule::parallel, Schedule::serial, Schedule::shuffle, Schedule::check> &&
    count_up<DeviceType::cpu, DeviceType::cuda> && count_up<BoxFormat::corner, BoxFormat::center> &&
    count_up<DType::bool_, DType::int8, DType::int16, DType::int32, DType::int64, DType::uint8,
             DType::uint16, DType::uint32, DType::uint64, DType::float16, DType::bfloat16,
             DType::float32, DType::float64, DType::complex64, DType::complex128>);

template <class Enum>
Enum checked(int code, Enum last, const char* name) {
  if (code < 0 || code > static_cast<int>(last)) fail<ValueError>(name, code, " is out of range");
  return static_cast<Enum>(code);
}

inline Engine& engine_or_default(plait_engine* engine) {
  return engine != nullptr ? engine->engine : default_engine();
}

inline Device device_from(plait_device device) {
  const bool cpu = checked(device.type, DeviceType::cuda, "device type") == DeviceType::cpu;
  return cpu ? Device::cpu(device.index) : Device::cuda(device.index);
}

}  // namespace plait::detail::c
