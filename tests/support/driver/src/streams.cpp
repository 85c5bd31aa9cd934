#include "streams.h"

#include "capture.h"
#include "controls.h"

namespace stand_in {
namespace {

struct Event {
  Context* context;
  Mark mark;
  bool captured = false;
};

using Streams = Handles<CUstream, Stream*>;
using Events = Handles<CUevent, Event>;

Event& find_event(CUevent handle) {
  current_context();
  return the<Events>()[handle];
}

Stream& stream_of(CUstream handle) {
  require(handle != CU_STREAM_PER_THREAD, CUDA_ERROR_NOT_SUPPORTED);
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return Stream::legacy(current_context());
  return *the<Streams>()[handle];
}

}  // namespace

Stream& find_stream(CUstream handle) {
  current_context();
  Stream& stream = stream_of(handle);
  stream.context().require_sound();
  return stream;
}

extern "C" CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call(__func__, [&] {
    Context& context = current_context();
    context.require_sound();
    require(stream != nullptr && flags <= CU_STREAM_NON_BLOCKING);
    const auto kind = flags == 0 ? Stream::Kind::blocking : Stream::Kind::non_blocking;
    *stream = the<Streams>().add(&Stream::open(context, kind));
  });
}

extern "C" CUresult cuStreamDestroy(CUstream stream) {
  return call(__func__, [&] {
    require(stream != nullptr && stream != CU_STREAM_LEGACY, CUDA_ERROR_INVALID_HANDLE);
    find_stream(stream).close();
    the<Streams>().remove(stream);
  });
}

extern "C" CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return call(__func__, [&] {
    require(flags == CU_EVENT_WAIT_DEFAULT);
    const Event& awaited = find_event(event);
    awaited.context->require_sound();
    find_stream(stream).add({.after = {awaited.mark}});
  });
}

extern "C" CUresult cuStreamQuery(CUstream stream) {
  return call(__func__, [&] {
    const Stream& found = find_stream(stream);
    for (const Mark& mark : found.predecessors()) query(found.context(), mark);
  });
}

extern "C" CUresult cuStreamSynchronize(CUstream stream) {
  return call(__func__, [&] {
    may_block();
    Stream& found = find_stream(stream);
    synchronize(found.context(), found.add({}));
  });
}

extern "C" CUresult cuCtxSynchronize() {
  return call(__func__, [&] {
    may_block();
    Stream::synchronize_all(current_context());
    current_context().require_sound();
  });
}

extern "C" CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return call(__func__, [&] {
    require(function != nullptr);
    find_stream(stream).add({.work = [=] { function(data); }, .is_host_function = true});
  });
}

extern "C" CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call(__func__, [&] {
    Context& context = current_context();
    context.require_sound();
    require(event != nullptr && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    *event = the<Events>().add({&context, nullptr});
  });
}

extern "C" CUresult cuEventDestroy(CUevent event) {
  return call(__func__, [&] {
    find_event(event).context->require_sound();
    the<Events>().remove(event);
  });
}

extern "C" CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call(__func__, [&] {
    Event& recorded = find_event(event);
    Stream& found = find_stream(stream);
    require(recorded.context == &found.context(), CUDA_ERROR_INVALID_HANDLE);
    recorded.mark = found.add({});
    recorded.captured = is_captured(stream);
  });
}

/// Alone among these, it is not documented to need a current context.
extern "C" CUresult cuEventQuery(CUevent event) {
  return call(__func__, [&] {
    const Event& found = the<Events>()[event];
    require(!found.captured, CUDA_ERROR_CAPTURED_EVENT);
    query(*found.context, found.mark);
  });
}

extern "C" CUresult cuEventSynchronize(CUevent event) {
  return call(__func__, [&] {
    may_block();
    const Event now = find_event(event);  // A copy, as it may be recorded again meanwhile.
    synchronize(*now.context, now.mark);
  });
}

extern "C" void stand_in_fault(void* stream, int result) {
  const CUresult queued = call(__func__, [&] {
    Stream& found = stream_of(static_cast<CUstream>(stream));
    found.context().require_sound();
    found.add({.fault = static_cast<CUresult>(result)});
  });
  forbid(queued != CUDA_SUCCESS, "the stream is dead, or its device has had a fault already");
}

}  // namespace stand_in
