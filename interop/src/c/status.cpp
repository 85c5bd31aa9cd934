#include "status.h"

#include <array>
#include <cstring>
#include <exception>
#include <new>

#include "plait/plait.h"

namespace plait::detail::c {
namespace {

// Of fixed size, so that it can report a lack of memory, and still works while a thread ends.
constinit thread_local std::array<char, 2048> last_error = {};

plait_status status_of(const std::exception_ptr& thrown) noexcept {
  try {
    std::rethrow_exception(thrown);
  } catch (const OpError& error) {
    const plait_status cause = status_of(error.cause());
    return cause == PLAIT_TIMEOUT ? PLAIT_ERROR : cause;
  } catch (const Reported& error) {
    return error.status;
  } catch (const Cancelled&) {
    return PLAIT_CANCELLED;
  } catch (const IndexError&) {
    return PLAIT_INDEX_ERROR;
  } catch (const ValueError&) {
    return PLAIT_VALUE_ERROR;
  } catch (const TypeError&) {
    return PLAIT_TYPE_ERROR;
  } catch (const MemoryError&) {
    return PLAIT_MEMORY_ERROR;
  } catch (const std::bad_alloc&) {
    return PLAIT_MEMORY_ERROR;
  } catch (const BufferError&) {
    return PLAIT_BUFFER_ERROR;
  } catch (...) {
    return PLAIT_ERROR;
  }
}

}  // namespace

plait_status guarded(FunctionRef<void()> call) noexcept {
  try {
    call();
    return PLAIT_OK;
  } catch (const std::exception& error) {
    return plait_set_error(status_of(std::current_exception()), error.what());
  } catch (...) {
    return plait_set_error(PLAIT_ERROR, "a callback threw an exception of unknown type");
  }
}

}  // namespace plait::detail::c

using plait::detail::c::last_error;

const char* plait_last_error() { return last_error.data(); }

plait_status plait_set_error(plait_status status, const char* message) {
  const std::size_t length = message != nullptr ? strnlen(message, last_error.size() - 1) : 0;
  if (length != 0) std::memmove(last_error.data(), message, length);  // It may be the last error.
  last_error.at(length) = '\0';
  return status;
}
