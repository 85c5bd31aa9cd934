#pragma once

// How users' names appear in messages and files.

#include <exception>
#include <source_location>
#include <string>
#include <string_view>

#include "plait/engine/device.h"

namespace plait::detail {

/// `text` as a JSON string, which suits a message too: on one line, and valid UTF-8.
[[nodiscard]] std::string quote(std::string_view text);

/// `cuda(0)`.
[[nodiscard]] std::string name_of_device(Device device);

/// `file:line`.
[[nodiscard]] std::string place_of(std::source_location site);

/// `file:line`, without the file's folders.
[[nodiscard]] std::string short_place_of(std::source_location site);

/// `operation "name" (pushed at file:line)`.
[[nodiscard]] std::string title_of(std::string_view name, std::source_location site);

/// What was thrown, in words.
[[nodiscard]] std::string message_of(const std::exception_ptr& cause);

/// Writes a line, or several, to standard error.
void warn(std::string_view text) noexcept;

}  // namespace plait::detail
