// The C interface's engines, variables, pushes and waits.

#include <chrono>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "handles.h"
#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/layout.h"
#include "status.h"

namespace plait::detail::c {
namespace {

// The user's pointer. Unlike a `unique_ptr`, it calls the destructor for null too.
class UserData {
 public:
  UserData(void* user, plait_destructor destroy) noexcept : user_(user), destroy_(destroy) {}
  UserData(UserData&& other) noexcept
      : user_(other.user_), destroy_(std::exchange(other.destroy_, nullptr)) {}
  UserData& operator=(UserData&&) = delete;
  ~UserData() {
    if (destroy_ != nullptr) destroy_(user_);
  }

  [[nodiscard]] void* get() const noexcept { return user_; }

 private:
  void* user_;
  plait_destructor destroy_;
};

std::vector<Access> accesses_from(const plait_access* accesses, std::size_t count) {
  std::vector<Access> result;
  result.reserve(count);
  for (const plait_access& access : required(accesses, count, "accesses")) {
    const auto& [var, array] = required(access.var, "var");
    const Mode mode = checked(access.mode, Mode::commute, "mode");
    if (array != nullptr && mode != Mode::read) detail::require_writable(*array, "plait_push");
    result.push_back(array != nullptr && mode == Mode::overwrite ? overwrites(*array)
                                                                 : Access(var, mode));
  }
  return result;
}

template <class Options>
void require_size(const Options& options) {
  if (options.size != sizeof options) {
    fail<ValueError>("options", "size is ", options.size, ", but this version of Plait knows only ",
                     "the sizeof its own struct, ", sizeof options);
  }
}

EngineOptions options_from(const plait_engine_options* options) {
  if (options == nullptr) return {};
  require_size(*options);
  return {.threads = options->threads, .pusher_helps = options->pusher_never_helps == 0};
}

PushOptions options_from(const plait_push_options* options) {
  if (options == nullptr) return {};
  require_size(*options);
  return {.name = options->name,
          .device = device_from(options->device),
          .priority = options->priority,
          .lane = checked(options->lane, Lane::blocking, "lane")};
}

}  // namespace
}  // namespace plait::detail::c

using namespace plait;
using namespace plait::detail::c;

int plait_abi_version() { return PLAIT_ABI_VERSION; }

const char* plait_version() { return PLAIT_VERSION; }

plait_status plait_engine_create(const plait_engine_options* options, plait_engine** engine) {
  return guarded([&] {
    plait_engine*& result = cleared(engine, "engine");
    result = new plait_engine{Engine(options_from(options))};
  });
}

void plait_engine_destroy(plait_engine* engine) { delete engine; }

plait_status plait_var_create(plait_engine* engine, const char* name, plait_destructor release,
                              void* user, plait_var** var) {
  return guarded([&] {
    auto keep = [data = UserData(user, release)] {};
    plait_var*& result = cleared(var, "var");
    result = new plait_var{engine_or_default(engine).var(Name(name).view(), std::move(keep))};
  });
}

void plait_var_release(plait_var* var) { delete var; }

int plait_cuda_device_count() {
  int count = 0;
  guarded([&] { count = cuda_device_count(); });
  return count;
}

void* plait_context_stream(const plait_context* context) {
  return context == nullptr || context->context->device().is_cpu() ? nullptr
                                                                   : context->context->stream();
}

plait_status plait_push(plait_engine* engine, const plait_access* accesses, size_t count,
                        plait_body body, void* user, plait_destructor destroy,
                        const plait_push_options* options) {
  return guarded([&] {
    auto run = [body, data = UserData(user, destroy)](Context& context) {
      plait_context handle = {&context};
      plait_set_error(PLAIT_OK, nullptr);
      const plait_status status = body(&handle, data.get());
      if (status != PLAIT_OK) throw Reported(status, plait_last_error());
    };
    required(body, "body");
    engine_or_default(engine).push(accesses_from(accesses, count), std::move(run),
                                   options_from(options), {});
  });
}

plait_status plait_push_async(plait_engine* engine, const plait_access* accesses, size_t count,
                              plait_async_body body, void* user, plait_destructor destroy,
                              const plait_push_options* options) {
  return guarded([&] {
    auto run = [body, data = UserData(user, destroy)](Context& context, Completion done) {
      plait_context handle = {&context};
      body(&handle, new plait_completion{std::move(done)}, data.get());
    };
    required(body, "body");
    engine_or_default(engine).push_async(accesses_from(accesses, count), std::move(run),
                                         options_from(options), {});
  });
}

void plait_complete(plait_completion* done, plait_status status, const char* message) {
  const std::unique_ptr<plait_completion> owned(done);
  if (!owned) return;
  if (status == PLAIT_OK) return owned->completion();
  std::exception_ptr cause;
  try {
    throw Reported(status, message);
  } catch (...) {
    cause = std::current_exception();
  }
  owned->completion.fail(std::move(cause));
}

plait_status plait_wait(const plait_var* var) {
  return guarded([&] { detail::engine_of(required(var, "var").var).wait(var->var); });
}

plait_status plait_wait_for(const plait_var* var, double seconds) {
  return guarded([&] {
    Engine& engine = detail::engine_of(required(var, "var").var);
    if (!engine.wait_for(var->var, std::chrono::duration<double>(seconds))) {
      throw Reported(PLAIT_TIMEOUT, ("timed out: " + engine.explain(var->var)).c_str());
    }
  });
}

plait_status plait_wait_all(plait_engine* engine) {
  return guarded([&] { engine_or_default(engine).wait_all(); });
}

plait_status plait_clear_failure(const plait_var* var) {
  return guarded([&] { detail::engine_of(required(var, "var").var).clear_failure(var->var, {}); });
}
