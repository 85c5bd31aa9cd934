#include "library.h"

#include <string_view>
#include <utility>

#include "plait/ops/detail/message.h"

namespace plait::detail::mpi {

void throw_error(int code, const char* function) {
  std::array<char, 1024> text = {};  // No library's MPI_MAX_ERROR_STRING is more.
  int length = 0;
  library.Error_string.unchecked(code, text.data(), &length);
  fail<Error>(function, std::string_view(text.data(), length));
}

bool Request::test() {
  if (!std::exchange(active_, false)) return true;  // One that fails has ended too.
  int ended = 0;
  Status status;
  library.Test(&handle_, &ended, &status);
  active_ = ended == 0;
  return !active_;
}

void Request::cancel() noexcept {
  if (!std::exchange(active_, false)) return;
  Status status;
  library.Cancel.unchecked(&handle_);
  library.Wait.unchecked(&handle_, &status);
}

}  // namespace plait::detail::mpi
