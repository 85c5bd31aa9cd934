#pragma once

// The attributes of a call from C, as the values that operators take.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "by_name.h"
#include "plait/ops.h"
#include "plait/ops/detail/message.h"

namespace plait::detail {

class Attributes {
 public:
  explicit Attributes(const Invocation& call) : call_(call) {}

  [[nodiscard]] bool has(std::string_view name) const { return !list<double>(name).empty(); }

  /// A list that is left out is empty; anything else is required.
  template <class T>
  [[nodiscard]] T get(std::string_view name) const {
    if constexpr (std::same_as<T, Shape>) {
      return list<std::int64_t>(name);
    } else if constexpr (std::same_as<T, Axes>) {
      return list<int>(name);
    } else if constexpr (std::same_as<T, std::array<double, 4>>) {
      const std::vector<double> values = list<double>(name);
      if (values.size() != 4)
        fail<ValueError>(call_.name, name, " must be given 4 times, not ", values.size());
      return {values[0], values[1], values[2], values[3]};
    } else if constexpr (std::same_as<T, bool>) {
      return get<int>(name) != 0;
    } else if constexpr (std::same_as<T, DType>) {
      return checked_dtype(get<int>(name), call_.name);
    } else if constexpr (std::same_as<T, BoxFormat>) {
      const int code = get<int>(name);
      if (code != PLAIT_BOX_CORNER && code != PLAIT_BOX_CENTER)
        fail<ValueError>(call_.name, name, " must be PLAIT_BOX_CORNER or PLAIT_BOX_CENTER");
      return static_cast<BoxFormat>(code);
    } else if constexpr (std::is_arithmetic_v<T>) {
      const std::vector<T> values = list<T>(name);
      if (values.empty()) fail<ValueError>(call_.name, "the attribute ", name, " is required");
      if (values.size() > 1) fail<ValueError>(call_.name, name, " is given more than once");
      return values[0];
    } else {
      return get<typename T::value_type>(name);  // Of an optional.
    }
  }

 private:
  template <class T>
  [[nodiscard]] std::vector<T> list(std::string_view name) const {
    std::vector<T> values;
    for (const auto& [key, value] : call_.attributes) {
      if (key != name) continue;
      // Past 2^53, a double may already be another integer than the caller meant.
      const double limit = std::min(0x1p53, static_cast<double>(std::numeric_limits<T>::max()));
      if (std::integral<T> && !(value == std::trunc(value) && std::abs(value) <= limit)) {
        fail<ValueError>(call_.name, name, " is ", value, ", not a whole number up to ", limit);
      }
      values.push_back(static_cast<T>(value));
    }
    return values;
  }

  const Invocation& call_;
};

}  // namespace plait::detail
