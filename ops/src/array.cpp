#include "plait/ops/array.h"

#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/memory.h"
#include "tiles/tiling.h"

namespace plait {
namespace {

using detail::Tiling;

detail::Region region_of(const Array& array) {
  return {array.offset(), array.shape(), array.strides(), item_size(array.dtype())};
}

const Tiling* tiling_of(const Array& array, const Context* context = nullptr) {
  return Tiling::of(reads(static_cast<const Var&>(array)), context);
}

std::optional<Mode> declared_tiles(const Context& context, const Array& array,
                                   const Tiling& tiling) {
  if (array.size() == 0) return Mode::write;
  return detail::declared(context, tiling.access_to(region_of(array), Mode::read, array));
}

}  // namespace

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
  if (size_ == 1) return detail::read_element(destination(), element, *this, "to_vector");
  const detail::ReadingTurn turn(*this, "to_vector");
  detail::gather(destination(), element, *this);
}

// A writable array repeats no element, so it covers its buffer if it is as large.
Access detail::access_to(const Array& array, Mode mode, const char* caller) {
  const Memory& memory = memory_of(array.buffer());
  if (mode != Mode::read) require_writable(array, caller);
  if (const Tiling* tiling = tiling_of(array))
    return tiling->access_to(region_of(array), mode, array);
  const bool partial = mode == Mode::overwrite && byte_size(array) != memory.size();
  return {static_cast<const Var&>(array), partial ? Mode::write : mode};
}

Access Array::access_to_touched(Mode mode) const {
  const Tiling* const tiling = tiling_of(*this);
  const Var& whole = *this;
  return tiling == nullptr ? Access(whole, mode)
                           : tiling->access_to(region_of(*this), mode, whole, true);
}

std::optional<Mode> detail::declared_mode(const Context& context, const Array& array) {
  const Access whole = reads(static_cast<const Var&>(array));
  const Tiling* const tiling = Tiling::of(whole, &context);
  return tiling == nullptr ? declared(context, whole) : declared_tiles(context, array, *tiling);
}

std::byte* detail::declared_element(const Context& context, const Array& array, bool modifies) {
  const std::int64_t offset = array.offset() * item_size(array.dtype());
  const Tiling* const tiling = tiling_of(array, &context);
  if (tiling == nullptr) {
    const Buffer& buffer = array.buffer();
    return offset + (modifies
                         ? buffer.data<std::byte>(context).data()
                         : const_cast<std::byte*>(buffer.data<const std::byte>(context).data()));
  }
  const std::optional<Mode> mode = declared_tiles(context, array, *tiling);
  if (!mode || (modifies && mode == Mode::read)) {
    fail<Error>("data", "the operation did not declare that it ", modifies ? "writes" : "reads",
                " every tile that this view of shape ", array.shape(),
                " touches; add the view to its access list");
  }
  return memory_of(array.buffer()).data(&context) + offset;
}

void* Array::declared_data(const Context& context, bool modifies) const {
  return detail::declared_element(context, *this, modifies);
}

Access reads(const Array& array) { return access_of(array, Mode::read); }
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
