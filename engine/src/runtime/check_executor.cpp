#include "runtime/check_executor.h"

#include <exception>
#include <memory>
#include <string>

#include "base/text.h"
#include "base/tsan.h"
#include "deps/operation.h"
#include "platform/thread.h"

namespace plait::detail {
namespace {

/// While it lives, the sanitizer sees nothing that the calling thread does.
struct Unseen : tsan::Ignoring {
  Unseen() noexcept { AnnotateIgnoreSyncBegin(__FILE__, __LINE__); }
  Unseen(const Unseen&) = delete;
  Unseen& operator=(const Unseen&) = delete;
  ~Unseen() { AnnotateIgnoreSyncEnd(__FILE__, __LINE__); }
};

/// `"name" pushed at file:line`, in the 63 bytes that the sanitizer keeps of a thread's name.
std::string thread_name(const Operation& op) {
  constexpr std::size_t longest = 63;
  constexpr std::size_t longest_place = 36;
  std::string place = op.site.line() == 0 ? "" : short_place_of(op.site);
  place.erase(0, place.size() - std::min(place.size(), longest_place));
  if (!place.empty()) place = " pushed at " + place;
  if (op.name().empty()) return "operation" + place;
  std::string_view name = op.name().substr(0, longest);
  while (quote(name).size() + place.size() > longest) name.remove_suffix(1);
  return quote(name) + place;
}

}  // namespace

class CheckExecutor::OperationThread {
 public:
  /// Returns when `work` has. Throws `std::system_error` if the system gives no thread.
  OperationThread(std::string name, FunctionRef<void()> work)
      : name_(std::move(name)), work_(work), thread_(start_thread(main, this)) {
    changed_.wait_until([this] { return has_worked_.load(); });
  }
  OperationThread(const OperationThread&) = delete;
  OperationThread& operator=(const OperationThread&) = delete;
  ~OperationThread() {
    dismissed_ = true;
    changed_.notify();
    pthread_join(thread_, nullptr);
  }

 private:
  static void* main(void* argument) noexcept {
    auto& self = *static_cast<OperationThread*>(argument);
    AnnotateThreadName(__FILE__, __LINE__, self.name_.c_str());
    self.work_();
    self.has_worked_ = true;
    self.changed_.notify();
    self.changed_.wait_until([&] { return self.dismissed_.load(); });
    return nullptr;
  }

  const std::string name_;
  const FunctionRef<void()> work_;
  Atomic<bool> has_worked_ = false;
  Atomic<bool> dismissed_ = false;
  EventCount changed_;
  const pthread_t thread_;
};

JobList CheckExecutor::run(Job& job, RunContext& context) noexcept {
  JobList ready;
  const auto run_job = [&] { ready = runner_.run(job, context); };
  const auto work = [&] { enter(run_job); };
  try {
    const Unseen unseen;
    auto* const thread = new OperationThread(thread_name(operation_of(job)), work);
    delete kept_[finished_.fetch_add(1) % kept_.size()].exchange(thread);
  } catch (const std::exception&) {
    if (!has_warned_.exchange(true))
      warn("the check schedule cannot start a thread for each operation, and so may miss races");
    run_job();
  }
  return ready;
}

void CheckExecutor::stop() noexcept {
  SerialExecutor::stop();
  for (std::atomic<OperationThread*>& thread : kept_) delete thread.exchange(nullptr);
}

}  // namespace plait::detail
