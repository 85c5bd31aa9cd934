#pragma once

#include <sstream>
#include <string_view>

namespace plait::detail {

/// Throws `Kind` with the message "caller: parts...".
template <class Kind, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view caller, const Parts&... parts) {
  std::ostringstream message;
  message << caller << ": ";
  (message << ... << parts);
  throw Kind(message.str());
}

}  // namespace plait::detail
