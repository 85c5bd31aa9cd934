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
#define PLAIT_ABI_VERSION 1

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
  PLAIT_TIMEOUT = 7,       ///< Only from `plait_wait_for`; from a body it counts as `PLAIT_ERROR`.
  /// Those below are Plait's. Treat one of them that you do not know as `PLAIT_ERROR`.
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

/// Zero is every field's default, but for the first.
typedef struct {
  size_t size;             ///< `sizeof(plait_engine_options)`, so that the struct can grow.
  int threads;             ///< 0 means `PLAIT_THREADS`, or else the cores available.
  int pusher_never_helps;  ///< If set, no push runs a body, so a host may push under its own lock.
} plait_engine_options;

/// `options` may be null.
plait_status plait_engine_create(const plait_engine_options* options, plait_engine** engine);
/// Waits for the work that can run, and fails what awaits an open completion. Null is ignored.
void plait_engine_destroy(plait_engine* engine);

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

enum { PLAIT_READS = 0, PLAIT_WRITES = 1, PLAIT_OVERWRITES = 2, PLAIT_COMMUTES = 3 };
typedef struct {
  const plait_var* var;
  int mode;
} plait_access;

enum { PLAIT_LANE_COMPUTE = 0, PLAIT_LANE_COPY = 1, PLAIT_LANE_BLOCKING = 2 };
/// Zero is every field's default, but for the first.
typedef struct {
  size_t size;  ///< `sizeof(plait_push_options)`, so that the struct can grow.
  const char* name;
  plait_device device;
  int priority;
  int lane;
} plait_push_options;

/// What a body needs to reach its arrays. It ends when the body returns.
typedef struct plait_context plait_context;
typedef struct plait_completion plait_completion;

/// On a CUDA device, the stream that the body queues its work on. Otherwise null.
void* plait_context_stream(const plait_context* context);

/// Any status but `PLAIT_OK` fails the operation, with `plait_last_error()` as the message.
typedef plait_status (*plait_body)(plait_context* context, void* user);
/// It, or any thread that it hands `done` to, must call `plait_complete` exactly once.
typedef void (*plait_async_body)(plait_context* context, plait_completion* done, void* user);

/// Appends an operation. `destroy` and `options` may be null. `destroy(user)` runs exactly once:
/// when the operation has ended or been skipped, or at once if this call fails.
plait_status plait_push(plait_engine* engine, const plait_access* accesses, size_t count,
                        plait_body body, void* user, plait_destructor destroy,
                        const plait_push_options* options);
/// As `plait_push`, but the operation lasts until the body has returned and `plait_complete` has
/// been called.
plait_status plait_push_async(plait_engine* engine, const plait_access* accesses, size_t count,
                              plait_async_body body, void* user, plait_destructor destroy,
                              const plait_push_options* options);
/// Frees `done`. Any status but `PLAIT_OK` fails the operation, with `message`, which may be null.
void plait_complete(plait_completion* done, plait_status status, const char* message);

/// Waits for every earlier operation that names `var`, and returns its failure if it has one.
/// Inside a body, only the blocking lane may wait.
plait_status plait_wait(const plait_var* var);
/// As `plait_wait`, or `PLAIT_TIMEOUT`.
plait_status plait_wait_for(const plait_var* var, double seconds);
/// Waits for earlier operations and all that they push, and returns the earliest failure that no
/// wait has reported.
plait_status plait_wait_all(plait_engine* engine);
/// Heals `var`, in push order.
plait_status plait_clear_failure(const plait_var* var);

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
