#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>

namespace plait::detail {

/// The next contents of a file. They are written beside it and take its place, with its
/// permissions, in one step; dropped before that, they leave no trace. A symbolic link is followed.
class Replacement {
 public:
  /// What any member may throw.
  struct Failed : std::runtime_error {
    Failed(int error, const std::string& message) : runtime_error(message), code(error) {}
    int code;  ///< A value of `errno`.
  };

  explicit Replacement(const std::filesystem::path& path);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  /// For a caller that writes by itself. It stays this object's to close.
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  bool committed_ = false;
};

}  // namespace plait::detail
