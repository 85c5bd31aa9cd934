// A communication plug-in in the manner of Horovod's, in C99.
//
// Each gradient is handed to a background thread by an async operation, so no worker waits for the
// network. The thread finishes them in an order of its own, and Plait starts each update as soon
// as its gradient is done. Here the "network" is one imaginary peer, whose gradients are twice
// ours.

#include <plait/c_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { layers = 4, width = 256 };

typedef struct {
  int layer;
  plait_array* gradient;
  float* data;
  plait_completion* done;
} Request;

// The requests that the engine has started, by layer.
static struct {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  Request* started[layers];
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, {NULL}};

static void check(plait_status status) {
  if (status == PLAIT_OK) return;
  fprintf(stderr, "allreduce: %s\n", plait_last_error());
  _Exit(1);
}

// The operation's body. The data pointer stays valid until the completion.
static void start(plait_context* context, plait_completion* done, void* user) {
  Request* request = user;
  void* data = NULL;
  check(plait_array_data(context, request->gradient, PLAIT_WRITES, &data));
  request->data = data;
  request->done = done;
  pthread_mutex_lock(&queue.mutex);
  queue.started[request->layer] = request;
  pthread_cond_signal(&queue.changed);
  pthread_mutex_unlock(&queue.mutex);
}

static void discard(void* user) {
  Request* request = user;
  plait_array_release(request->gradient);
  free(request);
}

static void allreduce(const plait_array* gradient, int layer) {
  Request* request = malloc(sizeof *request);
  if (request == NULL) check(plait_set_error(PLAIT_MEMORY_ERROR, "out of memory"));
  *request = (Request){.layer = layer};
  check(plait_array_retain(gradient, &request->gradient));
  const plait_access access = {plait_array_var(gradient), PLAIT_WRITES};
  const plait_push_options options = {.size = sizeof options, .name = "allreduce"};
  check(plait_push_async(NULL, &access, 1, start, request, discard, &options));
}

static Request* await_request(int layer) {
  pthread_mutex_lock(&queue.mutex);
  while (queue.started[layer] == NULL) pthread_cond_wait(&queue.changed, &queue.mutex);
  Request* request = queue.started[layer];
  pthread_mutex_unlock(&queue.mutex);
  return request;
}

// The peer offers its last layer first. A real one might also fail, with a status and a message.
static void* communicate(void* unused) {
  printf("  layers in the order of their arrival:");
  for (int layer = layers - 1; layer >= 0; --layer) {
    const Request* request = await_request(layer);
    for (int i = 0; i < width; ++i) request->data[i] += 2 * request->data[i];
    printf(" %d", layer);
    plait_complete(request->done, PLAIT_OK, NULL);
  }
  return unused;
}

static plait_array* filled(double value) {
  const plait_attribute attributes[] = {
      {"shape", width}, {"value", value}, {"dtype", PLAIT_FLOAT32}};
  plait_array* array = NULL;
  check(plait_invoke(NULL, "full", NULL, 0, attributes, 3, &array, 1));
  return array;
}

int main(void) {
  pthread_t thread;
  if (plait_abi_version() < PLAIT_ABI_VERSION) return 1;
  puts("allreduce: a plug-in in C ends operations from its own thread, in any order.");
  if (pthread_create(&thread, NULL, communicate, NULL) != 0) return 1;

  plait_array* weights[layers];
  plait_array* gradients[layers];
  for (int layer = 0; layer < layers; ++layer) {
    weights[layer] = filled(0);
    gradients[layer] = filled(layer + 1);
    allreduce(gradients[layer], layer);
    plait_array* const update[] = {weights[layer], gradients[layer], weights[layer]};
    check(plait_invoke(NULL, "add", update, 3, NULL, 0, NULL, 0));
  }
  check(plait_wait_all(NULL));

  printf("\n  weights:");
  int wrong = 0;
  for (int layer = 0; layer < layers; ++layer) {
    float values[width];
    check(plait_array_read(weights[layer], values, sizeof values));
    printf(" %g", (double)values[width - 1]);
    for (int i = 0; i < width; ++i) wrong += values[i] != (float)(3 * (layer + 1));
  }

  puts(wrong == 0 ? "\n  Each is the sum of both peers' gradients." : "\n  They are wrong.");

  pthread_join(thread, NULL);
  for (int layer = 0; layer < layers; ++layer) {
    plait_array_release(weights[layer]);
    plait_array_release(gradients[layer]);
  }
  return wrong == 0 ? 0 : 1;
}
