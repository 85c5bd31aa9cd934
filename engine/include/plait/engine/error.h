#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <source_location>
#include <stdexcept>
#include <string>

namespace plait {

/// Misuse, thrown at the call, and the base of every exception that Plait makes.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The cause of a cancelled operation. A running body throws it to end as cancelled.
class Cancelled : public Error {
 public:
  Cancelled() : Error("cancelled") {}
};

/// A failed operation, thrown by a wait. Work that was skipped reports the operation that failed
/// first.
class OpError : public Error {
 public:
  OpError(std::string operation, std::source_location site, std::exception_ptr cause,
          std::size_t others = 0);

  /// The name that the operation was pushed with.
  [[nodiscard]] const std::string& operation() const noexcept { return *operation_; }
  /// Where it was pushed.
  [[nodiscard]] std::source_location site() const noexcept { return site_; }
  /// The original exception.
  [[nodiscard]] std::exception_ptr cause() const noexcept { return cause_; }
  /// From `wait_all`: how many more operations failed unreported.
  [[nodiscard]] std::size_t others() const noexcept { return others_; }

 private:
  std::shared_ptr<const std::string> operation_;  // Shared, so that copying cannot throw.
  std::source_location site_;
  std::exception_ptr cause_;
  std::size_t others_;
};

}  // namespace plait
