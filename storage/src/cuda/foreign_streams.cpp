#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>

#include "plait/storage/detail/device_memory.h"

namespace plait::detail {

ForeignStreams::Id ForeignStreams::join(Device device, cuda::Handle stream, bool coherent) {
  std::list<Entry> fresh;
  fresh.emplace_back(device, stream, coherent).mark.record_foreign(stream);
  const auto id = fresh.begin();
  const std::lock_guard lock(mutex_);
  forget_passed();
  entries_.splice(entries_.end(), fresh);
  return id;
}

void ForeignStreams::leave(Id id) noexcept {
  const std::lock_guard lock(mutex_);
  id->left = true;
  try {
    id->mark.record_foreign(id->stream);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the device runs nothing more.
  }
}

void ForeignStreams::mark() {
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.coherent && !entry.left) entry.mark.record_foreign(entry.stream);
  }
}

void ForeignStreams::lead(cuda::Handle stream) {
  const std::lock_guard lock(mutex_);
  forget_passed();
  for (Entry& entry : entries_) {
    if (!entry.mark.passed()) entry.mark.lead(stream);
  }
}

void ForeignStreams::synchronize() {
  // In short sleeps, since a deleter must not wait for the lock meanwhile.
  const auto passed = [&] {
    const std::lock_guard lock(mutex_);
    return std::ranges::all_of(entries_, [](Entry& entry) { return entry.mark.passed(); });
  };
  while (!passed()) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

void ForeignStreams::forget_passed() {
  entries_.remove_if([](Entry& entry) { return entry.left && entry.mark.passed(); });
}

}  // namespace plait::detail
