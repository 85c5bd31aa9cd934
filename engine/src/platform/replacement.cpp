#include "plait/engine/detail/replacement.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>

namespace plait::detail {
namespace {

[[noreturn]] void fail_with(int error, const std::string& context = {}) {
  throw Replacement::Failed(error, context + std::generic_category().message(error));
}

// Not `weakly_canonical`, which stops at a link whose target has yet to be made.
std::filesystem::path follow_links(const std::filesystem::path& start) {
  constexpr int most_links = 40;  // Linux's own limit.
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(start, error);
  if (error) fail_with(error.value());
  for (int links = 0; links <= most_links; ++links) {
    const std::filesystem::path next = std::filesystem::read_symlink(path, error);
    if (error) return path;
    path = path.parent_path() / next;
  }
  fail_with(ELOOP);
}

}  // namespace

Replacement::Replacement(const std::filesystem::path& path) : target_(follow_links(path)) {
  struct stat old = {};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    throw Failed(S_ISDIR(old.st_mode) ? EISDIR : EINVAL, "it is not a regular file");
  if (exists && access(target_.c_str(), W_OK) != 0) fail_with(errno);

  // Not mkstemp, whose files ignore the umask.
  static std::atomic<unsigned> serial = 0;
  while (descriptor_ < 0) {
    temporary_ = target_.parent_path() /
                 (".plait-" + std::to_string(getpid()) + "-" + std::to_string(serial++) + ".tmp");
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       exists ? old.st_mode & 0777 : 0666);
    if (const int cause = errno; descriptor_ < 0 && cause != EEXIST) {
      fail_with(cause, "cannot make a file in " + target_.parent_path().string() + ": ");
    }
  }
  if (exists) fchmod(descriptor_, old.st_mode & 0777);  // Undoes the umask.
}

Replacement::~Replacement() {
  close(descriptor_);
  if (!committed_) unlink(temporary_.c_str());
}

void Replacement::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with(errno);
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

void Replacement::commit() {
  // Without the sync, a crash could leave the new name with no contents.
  if (fsync(descriptor_) != 0 || std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_with(errno);
  }
  committed_ = true;
}

}  // namespace plait::detail
