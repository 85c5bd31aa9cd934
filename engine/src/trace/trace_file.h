#pragma once

#include <filesystem>

#include "trace/timeline.h"

namespace plait::detail {

/// Writes the form that the file's extension asks for. Throws `Error` if it cannot.
void save_timeline(const Timeline& timeline, const std::filesystem::path& file);

/// The file that `PLAIT_TRACE` names, which other engines and processes may be given too.
class TraceFile {
 public:
  explicit TraceFile(const std::filesystem::path& file);
  /// Saves beside the file, if that holds another engine's or another process's trace.
  void save(const Timeline& timeline) const;

 private:
  std::filesystem::path file_;
  // The file's state when the engine was made.
  bool was_empty_;
  std::filesystem::file_time_type written_at_;
};

}  // namespace plait::detail
