// The C interface's operations: pushes, contexts, leases, scopes and graphs.

#include <cstddef>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "handles.h"
#include "plait/ops/detail/layout.h"
#include "status.h"

namespace plait::detail::c {
namespace {

std::vector<Access> accesses_from(const plait_access* accesses, std::size_t count) {
  std::vector<Access> result;
  result.reserve(count);
  for (const plait_access& access : required(accesses, count, "accesses")) {
    const auto& [var, array] = required(access.var, "var");
    const Mode mode = checked(access.mode & ~PLAIT_IF_RUN, Mode::commute, "mode");
    if (array != nullptr && mode != Mode::read) detail::require_writable(*array, "plait_push");
    const Access made =
        array != nullptr && mode == Mode::overwrite ? overwrites(*array) : Access(var, mode);
    result.push_back((access.mode & PLAIT_IF_RUN) != 0 ? if_run(made) : made);
  }
  return result;
}

std::stop_token token_of(const plait_stop* stop) noexcept {
  return stop != nullptr ? stop->source.get_token() : std::stop_token();
}

PushOptions options_from(const plait_push_options* given) {
  const plait_push_options options = zero_extended(given, offsetof(plait_push_options, stop));
  return {.name = options.name,
          .device = device_from(options.device),
          .priority = options.priority,
          .lane = checked(options.lane, Lane::main_thread, "lane"),
          .stop = token_of(options.stop),
          .always = options.always != 0};
}

[[noreturn]] void throw_status(plait_status status, const char* message) {
  if (status == PLAIT_CANCELLED) throw Cancelled();
  throw Reported(status, message);
}

// Calls a function of the user's that returns a status.
void call_checked(const auto& function) {
  plait_set_error(PLAIT_OK, nullptr);
  if (const plait_status status = function(); status != PLAIT_OK)
    throw_status(status, plait_last_error());
}

// Both overloads take ownership of the user's pointer before they can throw.

auto closure_of(plait_body body, void* user, plait_destructor destroy) {
  UserData owned(user, destroy);
  required(body, "body");
  return [body, data = std::move(owned)](Context& context) {
    plait_context handle = {&context};
    call_checked([&] { return body(&handle, data.get()); });
  };
}

auto closure_of(plait_async_body body, void* user, plait_destructor destroy) {
  UserData owned(user, destroy);
  required(body, "body");
  return [body, data = std::move(owned)](Context& context, Completion done) {
    plait_context handle = {&context};
    body(&handle, new plait_completion{std::move(done)}, data.get());
  };
}

}  // namespace
}  // namespace plait::detail::c

using namespace plait;
using namespace plait::detail::c;

plait_status plait_stop_create(plait_stop** stop) {
  return guarded([&] {
    plait_stop*& result = cleared(stop, "stop");
    result = new plait_stop;
  });
}

void plait_stop_request(plait_stop* stop) {
  if (stop != nullptr) stop->source.request_stop();
}

void plait_stop_release(plait_stop* stop) { delete stop; }

void* plait_context_stream(const plait_context* context) {
  return context == nullptr || context->context->device().is_cpu() ? nullptr
                                                                   : context->context->stream();
}

int plait_context_stop_requested(const plait_context* context) {
  return context != nullptr && context->context->stop_requested() ? 1 : 0;
}

int plait_context_worker(const plait_context* context) {
  int index = -1;
  guarded([&] { index = required(context, "context").context->worker(); });
  return index;
}

plait_status plait_context_take_failure(const plait_context* context) {
  return guarded([&] {
    if (const std::exception_ptr failure = required(context, "context").context->take_failure())
      std::rethrow_exception(failure);
  });
}

plait_status plait_parallel_for(const plait_context* context, int64_t count, int64_t grain,
                                plait_status (*piece)(int64_t, int64_t, void*), void* user) {
  return guarded([&] {
    required(piece, "piece");
    required(context, "context").context->parallel_for(count, grain, [&](auto begin, auto end) {
      call_checked([&] { return piece(begin, end, user); });
    });
  });
}

plait_status plait_push(plait_engine* engine, const plait_access* accesses, size_t count,
                        plait_body body, void* user, plait_destructor destroy,
                        const plait_push_options* options) {
  return guarded([&] {
    auto run = closure_of(body, user, destroy);
    engine_or_default(engine).push(accesses_from(accesses, count), std::move(run),
                                   options_from(options), {});
  });
}

plait_status plait_push_async(plait_engine* engine, const plait_access* accesses, size_t count,
                              plait_async_body body, void* user, plait_destructor destroy,
                              const plait_push_options* options) {
  return guarded([&] {
    auto run = closure_of(body, user, destroy);
    engine_or_default(engine).push_async(accesses_from(accesses, count), std::move(run),
                                         options_from(options), {});
  });
}

void plait_complete(plait_completion* done, plait_status status, const char* message) {
  const std::unique_ptr<plait_completion> owned(done);
  if (!owned) return;
  if (status == PLAIT_OK) {
    owned->completion();
    return;
  }
  std::exception_ptr cause;
  try {
    throw_status(status, message);
  } catch (...) {
    cause = std::current_exception();
  }
  owned->completion.fail(std::move(cause));
}

plait_status plait_acquire(plait_engine* engine, const plait_access* accesses, size_t count,
                           plait_lease** lease) {
  return guarded([&] {
    plait_lease*& result = cleared(lease, "lease");
    result = new plait_lease{engine_or_default(engine).acquire(accesses_from(accesses, count), {})};
  });
}

void plait_lease_release(plait_lease* lease) { delete lease; }

plait_status plait_scope_create(plait_engine* engine, size_t limit, plait_scope** scope) {
  return guarded([&] {
    plait_scope*& result = cleared(scope, "scope");
    result = new plait_scope{Scope(engine_or_default(engine), {.limit = limit})};
  });
}

void plait_scope_destroy(plait_scope* scope) { delete scope; }

plait_status plait_scope_push(plait_scope* scope, const plait_access* accesses, size_t count,
                              plait_body body, void* user, plait_destructor destroy,
                              const plait_push_options* options) {
  return guarded([&] {
    auto run = closure_of(body, user, destroy);
    required(scope, "scope")
        .scope.push(accesses_from(accesses, count), std::move(run), options_from(options), {});
  });
}

plait_status plait_scope_push_async(plait_scope* scope, const plait_access* accesses, size_t count,
                                    plait_async_body body, void* user, plait_destructor destroy,
                                    const plait_push_options* options) {
  return guarded([&] {
    auto run = closure_of(body, user, destroy);
    required(scope, "scope")
        .scope.push_async(accesses_from(accesses, count), std::move(run), options_from(options),
                          {});
  });
}

plait_status plait_scope_wait(plait_scope* scope) {
  return guarded([&] { required(scope, "scope").scope.wait(); });
}

void plait_scope_cancel(plait_scope* scope) {
  if (scope != nullptr) scope->scope.cancel();
}

plait_status plait_graph_create(plait_engine* engine, plait_graph** graph) {
  return guarded([&] {
    plait_graph*& result = cleared(graph, "graph");
    result = new plait_graph{Graph(engine_or_default(engine))};
  });
}

void plait_graph_release(plait_graph* graph) { delete graph; }

plait_status plait_graph_add(plait_graph* graph, const plait_access* accesses, size_t count,
                             plait_body body, void* user, plait_destructor destroy,
                             const plait_push_options* options) {
  return guarded([&] {
    auto run = closure_of(body, user, destroy);
    required(graph, "graph")
        .graph.add(accesses_from(accesses, count), std::move(run), options_from(options), {});
  });
}

plait_status plait_graph_run(plait_graph* graph, const plait_stop* stop, plait_var** result) {
  return guarded([&] {
    if (result != nullptr) *result = nullptr;
    Graph& own = required(graph, "graph").graph;
    if (stop == nullptr && result == nullptr) {
      own.run({});
      return;
    }
    auto made = std::make_unique<plait_var>();
    made->var = own.submit(token_of(stop), {});
    if (result != nullptr) *result = made.release();
  });
}

plait_status plait_graph_clear_failure(plait_graph* graph) {
  return guarded([&] { required(graph, "graph").graph.clear_failure({}); });
}
