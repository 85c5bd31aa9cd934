#ifndef PLAIT_C_API_H
#define PLAIT_C_API_H

// Plait for C99, and for any language that can call it. docs/c.md is the manual.
//
// Any thread may call any function, and none lets an exception out. A handle that a function
// makes belongs to the caller, who gives it to the matching `_release`; that takes null too, and
// never waits. After a failure the handle is null. A null engine means the default one.

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Rises whenever this header gains something. Nothing is ever changed or removed.
#define PLAIT_ABI_VERSION 2

/// The library's `PLAIT_ABI_VERSION`, which must be at least the caller's.
int plait_abi_version(void);
/// The release, such as "1.2.3".
const char* plait_version(void);

// Errors.

/// A wait for a failed operation returns the status of its cause.
typedef int plait_status;
enum {
  PLAIT_OK = 0,
  PLAIT_ERROR = 1,  ///< Misuse, or a failure of no other kind.
  PLAIT_INDEX_ERROR = 2,
  PLAIT_VALUE_ERROR = 3,
  PLAIT_TYPE_ERROR = 4,
  PLAIT_MEMORY_ERROR = 5,
  PLAIT_BUFFER_ERROR = 6,  ///< A DLPack tensor cannot be exchanged as asked.
  PLAIT_TIMEOUT = 7,       ///< Only from a timed wait; from a body it counts as `PLAIT_ERROR`.
  PLAIT_CANCELLED = 8,     ///< The operation was cancelled. A body may return this too.
  /// Lower statuses are Plait's. Treat any of those that you do not know as `PLAIT_ERROR`.
  PLAIT_FIRST_USER_STATUS = 1000
};

/// The message of this thread's last failed call, valid until its next call. Never null.
const char* plait_last_error(void);
/// Sets that message and returns `status`, for a body to return in turn.
plait_status plait_set_error(plait_status status, const char* message);

// Engines and variables.

typedef struct plait_engine plait_engine;
typedef struct plait_var plait_var;
typedef void (*plait_destructor)(void* user);

enum {
  PLAIT_SCHEDULE_PARALLEL = 1,
  PLAIT_SCHEDULE_SERIAL = 2,
  PLAIT_SCHEDULE_SHUFFLE = 3,
  PLAIT_SCHEDULE_CHECK = 4  ///< Needs a program that is built with `-fsanitize=thread`.
};
/// The cores that a CPU device's compute bodies run on. With all fields zero, that is any.
typedef struct {
  const int* cores;
  size_t core_count;
  const int* numa_node;  ///< Unless it is null, the cores of this NUMA node are added.
} plait_binding;
/// Set `size`. Zero is the default of every other field.
typedef struct {
  size_t size;             ///< `sizeof(plait_engine_options)`, so that the struct can grow.
  int threads;             ///< For each CPU device. 0 means `PLAIT_THREADS`, or else all cores.
  int pusher_never_helps;  ///< If set, no push runs a body, so a host may push under its own lock.
  size_t max_pending;    ///< A push sleeps while this many operations are pending. 0 means 65,536.
  int blocking_threads;  ///< Bodies that run at once on the blocking lane. 0 means 256.
  int schedule;          ///< 0 means the environment's `PLAIT_SCHEDULE`, or else parallel.
  uint64_t seed;         ///< For `PLAIT_SCHEDULE_SHUFFLE`.
  /// Called with `user`, on any thread, when `plait_run_main_thread` has work. It must not wait.
  void (*on_main_thread_ready)(void* user);
  void* user;
  const plait_binding* bindings;  ///< `bindings[n]` binds CPU device `n`. They are copied.
  size_t binding_count;
} plait_engine_options;

/// `options` may be null. The calling thread becomes the engine's main thread.
plait_status plait_engine_create(const plait_engine_options* options, plait_engine** engine);
/// Waits for the work that can run, and fails what awaits an open completion. Null is ignored.
void plait_engine_destroy(plait_engine* engine);

/// How many values `plait_context_worker` may have.
int plait_engine_workers(plait_engine* engine);

/// What an engine's scheduler has done since the engine was made, or since a `fork`.
typedef struct {
  uint64_t run;           ///< Operations that were started or skipped, the engine's own too.
  uint64_t bypassed;      ///< Operations that ran at once on the thread that made them ready.
  uint64_t batched;       ///< Operations that were taken in push order, in a batch.
  uint64_t wake_ups;      ///< How often a thread was asked for.
  uint64_t throttled_ns;  ///< How long pushes were held back, over all threads.
} plait_stats;
/// Never waits.
plait_status plait_engine_stats(plait_engine* engine, plait_stats* stats);

/// `name` and `release` may be null. `release(user)` runs once, on any thread: after the handle and
/// the last operation, or at once if this call fails.
plait_status plait_var_create(plait_engine* engine, const char* name, plait_destructor release,
                              void* user, plait_var** var);
void plait_var_release(plait_var* var);

// Devices.

enum { PLAIT_CPU = 0, PLAIT_CUDA = 1 };
typedef struct {
  int type;
  int index;
} plait_device;

/// 0 if there is no driver. Using a device that is not there gives the reason.
int plait_cuda_device_count(void);

// Operations.

enum {
  PLAIT_READS = 0,
  PLAIT_WRITES = 1,
  PLAIT_OVERWRITES = 2,
  PLAIT_COMMUTES = 3,
  PLAIT_IF_RUN = 1 << 8  ///< Added to a mode, it spares the variable if the body never runs.
};
typedef struct {
  const plait_var* var;
  int mode;
} plait_access;

/// Cancels the operations that were pushed with it and have not started.
typedef struct plait_stop plait_stop;
plait_status plait_stop_create(plait_stop** stop);
void plait_stop_request(plait_stop* stop);
void plait_stop_release(plait_stop* stop);

enum {
  PLAIT_LANE_COMPUTE = 0,
  PLAIT_LANE_COPY = 1,
  PLAIT_LANE_BLOCKING = 2,
  /// The thread that made the engine, in its waits and in `plait_run_main_thread`.
  PLAIT_LANE_MAIN_THREAD = 3
};
/// Set `size`. Zero is the default of every other field.
typedef struct {
  size_t size;  ///< `sizeof(plait_push_options)`, so that the struct can grow.
  const char* name;
  plait_device device;
  int priority;
  int lane;
  const plait_stop* stop;
  int always;  ///< If set, it runs even when an input has failed.
} plait_push_options;

/// What a body needs to reach its arrays. It ends when the body returns.
typedef struct plait_context plait_context;
typedef struct plait_completion plait_completion;

/// On a CUDA device, the stream that the body queues its work on. Otherwise null.
void* plait_context_stream(const plait_context* context);
/// Whether the operation's stop, or its scope's or its graph's run's, has been requested.
int plait_context_stop_requested(const plait_context* context);
/// In a compute body, an index below `plait_engine_workers` that no other running thread has.
/// Otherwise -1.
int plait_context_worker(const plait_context* context);
/// In an `always` operation, the status and message of its earliest failed input. That failure
/// then counts as reported.
plait_status plait_context_take_failure(const plait_context* context);
/// Calls `piece` on ranges that cover 0 to `count`, here and on idle workers. Returns the first
/// status that is not `PLAIT_OK`, after which no more pieces start.
plait_status plait_parallel_for(const plait_context* context, int64_t count, int64_t grain,
                                plait_status (*piece)(int64_t begin, int64_t end, void* user),
                                void* user);

/// Any status but `PLAIT_OK` fails the operation, with `plait_last_error()` as the message.
typedef plait_status (*plait_body)(plait_context* context, void* user);
/// The body, or any thread that it hands `done` to, must call `plait_complete` exactly once.
typedef void (*plait_async_body)(plait_context* context, plait_completion* done, void* user);

/// Appends an operation. `destroy` and `options` may be null. `destroy(user)` runs exactly once:
/// when the operation has ended or been skipped, or at once if this call fails.
plait_status plait_push(plait_engine* engine, const plait_access* accesses, size_t count,
                        plait_body body, void* user, plait_destructor destroy,
                        const plait_push_options* options);
/// Appends an operation that lasts until its body has returned and `plait_complete` has been
/// called. The other arguments are those of `plait_push`.
plait_status plait_push_async(plait_engine* engine, const plait_access* accesses, size_t count,
                              plait_async_body body, void* user, plait_destructor destroy,
                              const plait_push_options* options);
/// Frees `done`. Any status but `PLAIT_OK` fails the operation, with `message`, which may be null.
void plait_complete(plait_completion* done, plait_status status, const char* message);

/// Waits for every earlier operation that names `var`, and returns its failure if it has one.
/// Inside a body, only the blocking lane may wait.
plait_status plait_wait(const plait_var* var);
/// Waits as `plait_wait` does, but returns `PLAIT_TIMEOUT` after `seconds`.
plait_status plait_wait_for(const plait_var* var, double seconds);
/// Waits for earlier operations and all that they push, and returns the earliest failure that no
/// wait has reported.
plait_status plait_wait_all(plait_engine* engine);
/// Waits as `plait_wait_all` does, but returns `PLAIT_TIMEOUT` after `seconds`.
plait_status plait_wait_all_for(plait_engine* engine, double seconds);
/// Heals `var`, in push order.
plait_status plait_clear_failure(const plait_var* var);
/// Runs the operations of `PLAIT_LANE_MAIN_THREAD` that are ready, and writes how many to `count`,
/// which may be null. It is an error on another thread, or in a body.
plait_status plait_run_main_thread(plait_engine* engine, size_t* count);

/// The caller's own turn at some variables. Conflicting later work waits until its release.
typedef struct plait_lease plait_lease;
/// Waits for that turn, and returns the failure of a variable as `plait_wait` does.
plait_status plait_acquire(plait_engine* engine, const plait_access* accesses, size_t count,
                           plait_lease** lease);
void plait_lease_release(plait_lease* lease);

/// Writes what `var` is waiting for, cut to fit `size` bytes with the terminating zero.
plait_status plait_explain(const plait_var* var, char* text, size_t size);
/// Starts to record operations. It is an error if a trace is running.
plait_status plait_start_trace(plait_engine* engine);
/// Ends the trace, without waiting. It writes a graph to a .dot file, a summary to a .txt file and
/// Chrome trace JSON to any other.
plait_status plait_stop_trace(plait_engine* engine, const char* path);

// Scopes: one job's operations. Once one has failed, later pushes return that failure, except those
// with `always`.

typedef struct plait_scope plait_scope;
/// A push waits while `limit` of the scope's operations are pending; 0 means no limit. To make a
/// scope in a compute body is an error.
plait_status plait_scope_create(plait_engine* engine, size_t limit, plait_scope** scope);
/// Waits for the scope's operations. Null is ignored.
void plait_scope_destroy(plait_scope* scope);
/// These two take the arguments of `plait_push` and `plait_push_async`.
plait_status plait_scope_push(plait_scope* scope, const plait_access* accesses, size_t count,
                              plait_body body, void* user, plait_destructor destroy,
                              const plait_push_options* options);
plait_status plait_scope_push_async(plait_scope* scope, const plait_access* accesses, size_t count,
                                    plait_async_body body, void* user, plait_destructor destroy,
                                    const plait_push_options* options);
/// Waits for the scope's operations and all that they push to it. Returns their earliest failure,
/// or else `PLAIT_CANCELLED` if any was cancelled.
plait_status plait_scope_wait(plait_scope* scope);
/// Cancels the scope's operations that have not started, later ones too, except those with
/// `always`. Never waits.
void plait_scope_cancel(plait_scope* scope);

// Graphs: operations that are recorded once and run many times.

typedef struct plait_graph plait_graph;
plait_status plait_graph_create(plait_engine* engine, plait_graph** graph);
void plait_graph_release(plait_graph* graph);
/// Records an operation, until the first run. `destroy(user)` runs after the graph's release and
/// its last run, or at once if this call fails.
plait_status plait_graph_add(plait_graph* graph, const plait_access* accesses, size_t count,
                             plait_body body, void* user, plait_destructor destroy,
                             const plait_push_options* options);
/// Pushes one run. Unless it is null, `result` gets a variable with the run's earliest failure.
/// `stop` may be null.
plait_status plait_graph_run(plait_graph* graph, const plait_stop* stop, plait_var** result);
/// Heals every variable that the graph modifies.
plait_status plait_graph_clear_failure(plait_graph* graph);

// Arrays.

typedef struct plait_array plait_array;
typedef int plait_dtype;
enum {
  PLAIT_BOOL = 0,
  PLAIT_INT8 = 1,
  PLAIT_INT16 = 2,
  PLAIT_INT32 = 3,
  PLAIT_INT64 = 4,
  PLAIT_UINT8 = 5,
  PLAIT_UINT16 = 6,
  PLAIT_UINT32 = 7,
  PLAIT_UINT64 = 8,
  PLAIT_FLOAT16 = 9,
  PLAIT_BFLOAT16 = 10,
  PLAIT_FLOAT32 = 11,
  PLAIT_FLOAT64 = 12,
  PLAIT_COMPLEX64 = 13,
  PLAIT_COMPLEX128 = 14
};

/// Copies `values`, in row-major order, before it returns. Null means zeros.
plait_status plait_array_create(plait_engine* engine, plait_dtype dtype, int rank,
                                const int64_t* shape, const void* values, plait_array** array);
/// Makes another handle to the same elements, as for an operation to own.
plait_status plait_array_retain(const plait_array* array, plait_array** handle);
/// Makes a handle to the array if it is on `device`, and otherwise to a copy there. It does not
/// wait.
plait_status plait_array_to(const plait_array* array, plait_device device, plait_array** moved);
void plait_array_release(plait_array* array);

/// What these return is valid until `array` is released. Given null, they return null or -1.
const plait_var* plait_array_var(const plait_array* array);
plait_dtype plait_array_dtype(const plait_array* array);
plait_device plait_array_device(const plait_array* array);
int plait_array_rank(const plait_array* array);
const int64_t* plait_array_shape(const plait_array* array);
const int64_t* plait_array_strides(const plait_array* array);  ///< In elements.

/// The element whose indices are all 0, valid until the running operation ends. It is an error
/// unless that operation names the array in a way that allows `mode`.
plait_status plait_array_data(const plait_context* context, const plait_array* array, int mode,
                              void** data);
/// Waits for pending writes and copies the elements, in row-major order. They must fill `bytes`.
plait_status plait_array_read(const plait_array* array, void* destination, size_t bytes);

enum { PLAIT_BOX_CORNER = 0, PLAIT_BOX_CENTER = 1 };

/// An operator's option. A list, such as a shape, is its name once for each value.
typedef struct {
  const char* name;
  double value;
} plait_attribute;

/// Pushes the operator `name` and makes its `output_count` results. One without inputs runs on
/// `engine`. An elementwise operator with no outputs writes into one more input, the last.
plait_status plait_invoke(plait_engine* engine, const char* name, plait_array* const* inputs,
                          size_t input_count, const plait_attribute* attributes,
                          size_t attribute_count, plait_array** outputs, size_t output_count);

// DLPack. To look inside the structs, include DLPack's own header too.

struct DLManagedTensor;
struct DLManagedTensorVersioned;

enum {
  PLAIT_DLPACK_READ_ONLY = 1 << 8,  ///< The receiving side will only read.
  PLAIT_DLPACK_WRITABLE = 1 << 9,  ///< Imports only: refuse a read-only tensor, trust a legacy one.
  PLAIT_DLPACK_COPY = 1 << 10,
  PLAIT_DLPACK_NO_COPY = 1 << 11,
  /// Operators stay asynchronous; nobody touches the memory until a wait.
  PLAIT_DLPACK_DEFERRED = 1 << 12
};

// On a CUDA device, the other library is taken to work on the default stream.

/// Waits for pending work on the array. The tensor keeps the memory until its deleter is called.
plait_status plait_to_dlpack(const plait_array* array, int flags,
                             struct DLManagedTensorVersioned** tensor);
plait_status plait_to_dlpack_legacy(const plait_array* array, int flags,
                                    struct DLManagedTensor** tensor);
/// Takes ownership of `tensor`, even when it fails. The deleter may be called on any thread. With
/// a null engine, one of Plait's own exports stays on the engine that it came from.
plait_status plait_from_dlpack(plait_engine* engine, struct DLManagedTensorVersioned* tensor,
                               int flags, plait_array** array);
plait_status plait_from_dlpack_legacy(plait_engine* engine, struct DLManagedTensor* tensor,
                                      int flags, plait_array** array);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*, readability-identifier-naming)

#endif
