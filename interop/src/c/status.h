#pragma once

// Exceptions as the C interface's statuses and messages.

#include <string>

#include "plait/c_api.h"
#include "plait/engine.h"

namespace plait::detail::c {

/// What a C body or completion reported.
class Reported : public Error {
 public:
  Reported(plait_status code, const char* message)
      : Error(message != nullptr && *message != '\0' ? std::string(message)
                                                     : "status " + std::to_string(code)),
        status(code) {}
  plait_status status;
};

/// Calls `call`. If that throws, it sets the thread's last error.
plait_status guarded(FunctionRef<void()> call) noexcept;

}  // namespace plait::detail::c
