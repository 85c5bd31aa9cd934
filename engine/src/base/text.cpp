#include "base/text.h"

#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <ostream>
#include <typeinfo>

#include "plait/engine/error.h"

namespace plait {
namespace detail {
namespace {

/// The length of the well-formed UTF-8 character that `text` starts with, or 0.
std::size_t character_length(std::string_view text) {
  const auto byte = [&](std::size_t i) -> unsigned {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0;
  };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  // These exclude overlong forms, surrogates and what lies past the last code point.
  if ((lead == 0xe0 && byte(1) < 0xa0) || (lead == 0xed && byte(1) > 0x9f)) return 0;
  if ((lead == 0xf0 && byte(1) < 0x90) || (lead == 0xf4 && byte(1) > 0x8f)) return 0;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0U) != 0x80) return 0;
  }
  return length;
}

std::string name_of_thrown_type() {
  const std::type_info* type = abi::__cxa_current_exception_type();
  if (type == nullptr) return "unknown";
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type->name();
}

std::string op_error_message(std::string_view name, std::source_location site,
                             const std::exception_ptr& cause, std::size_t others) {
  std::string text = title_of(name, site) + " failed: " + message_of(cause);
  if (others != 0) text += " (and " + std::to_string(others) + " more failed)";
  return text;
}

}  // namespace

std::string quote(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out = "\"";
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    const auto first = static_cast<unsigned char>(text[0]);
    if (length == 0) {
      out += "\ufffd";
    } else if (first == '"' || first == '\\') {
      out += {'\\', text[0]};
    } else if (first == '\n') {
      out += "\\n";
    } else if (first < 0x20 || first == 0x7f) {
      out += {'\\', 'u', '0', '0', digits[first / 16U], digits[first % 16U]};
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return out + '"';
}

std::string name_of_device(Device device) {
  return (device.is_cpu() ? "cpu(" : "cuda(") + std::to_string(device.index()) + ')';
}

std::string place_of(std::source_location site) {
  return site.file_name() + (':' + std::to_string(site.line()));
}

std::string short_place_of(std::source_location site) {
  const std::string place = place_of(site);
  return place.substr(place.rfind('/') + 1);
}

std::string title_of(std::string_view name, std::source_location site) {
  const std::string title = name.empty() ? "an unnamed operation" : "operation " + quote(name);
  return site.line() == 0 ? title : title + " (pushed at " + place_of(site) + ')';
}

std::string message_of(const std::exception_ptr& cause) {
  if (!cause) return "no cause was given";
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "it threw a value of type " + name_of_thrown_type();
  }
}

void warn(std::string_view text) noexcept {
  (void)std::fprintf(stderr, "plait: %.*s\n", static_cast<int>(text.size()), text.data());
}

}  // namespace detail

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << detail::name_of_device(device);
}

OpError::OpError(std::string operation, std::source_location site, std::exception_ptr cause,
                 std::size_t others)
    : Error(detail::op_error_message(operation, site, cause, others)),
      operation_(std::make_shared<const std::string>(std::move(operation))),
      site_(site),
      cause_(std::move(cause)),
      others_(others) {}

}  // namespace plait
