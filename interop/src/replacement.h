#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

namespace plait::detail {

/// The next contents of a file. They are written beside it and take its place, with its
/// permissions, in one step; dropped before that, they leave no trace. A symbolic link is followed.
/// Errors are `FileError`, starting with `caller`.
class Replacement {
 public:
  Replacement(const std::filesystem::path& path, std::string caller);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string caller_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  bool committed_ = false;
};

}  // namespace plait::detail
