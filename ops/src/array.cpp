#include "plait/ops/array.h"

#include "plait/engine/detail/in_place.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/memory.h"

namespace plait {

Engine& Array::engine() const { return detail::engine_of(*this, "engine"); }

void Array::require_one_element() const {
  detail::require_handle(*this, "item");
  if (size_ != 1) {
    detail::fail<ValueError>("item", "an array of shape ", shape_,
                             " is not one number; reduce it first");
  }
}

void Array::require_access(DType element, bool modifies, const char* caller) const {
  if (valid() && element != dtype_) {
    detail::fail<TypeError>(caller, "the array holds ", dtype_, ", not ", element);
  }
  if (modifies) detail::require_writable(*this, caller);
}

std::pair<Lease, void*> Array::acquire(bool modifies, std::source_location site) const {
  Lease turn =
      detail::engine_of(*this, "lease").acquire({modifies ? writes(*this) : reads(*this)}, site);
  return {std::move(turn), detail::first_element(*this)};
}

void Array::read(DType element, detail::FunctionRef<void*()> destination) const {
  detail::require_handle(*this, "to_vector");
  if (!detail::holds_exactly(element, dtype_)) {
    detail::fail<TypeError>("to_vector", element, " cannot hold every ", dtype_,
                            "; ask for the array's own type, or convert it with astype");
  }
  const detail::ReadingTurn turn(*this, "to_vector");
  detail::gather(destination(), element, *this);
}

// A writable array repeats no element, so it covers its buffer if it is as large.
Access detail::access_to(const Array& array, Mode mode, const char* caller) {
  const Memory& memory = memory_of(array.buffer());
  if (mode != Mode::read) require_writable(array, caller);
  const bool partial = mode == Mode::overwrite && byte_size(array) != memory.size();
  return {static_cast<const Var&>(array), partial ? Mode::write : mode};
}

Access writes(const Array& array) { return detail::access_to(array, Mode::write, "writes"); }
Access overwrites(const Array& array) {
  return detail::access_to(array, Mode::overwrite, "overwrites");
}
Access commutes(const Array& array) { return detail::access_to(array, Mode::commute, "commutes"); }

detail::ReadingTurn::ReadingTurn(const Array& array, const char* caller, std::source_location site)
    : access_(access_to(array, Mode::read, caller)),
      own_(engine_of(array, caller), std::span(&access_, 1)) {
  if (!own_ || !array.device().is_cpu()) {
    own_.give_up();
    lease_ = array.engine().acquire({access_}, site);
  } else if (const std::exception_ptr failure = own_.failure(true)) {
    std::rethrow_exception(failure);
  }
}

}  // namespace plait
