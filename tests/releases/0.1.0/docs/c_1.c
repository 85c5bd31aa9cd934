#include <plait/c_api.h>
#include <stdio.h>

static plait_status double_first(plait_context* context, void* array) {
  void* data = NULL;
  const plait_status status = plait_array_data(context, array, PLAIT_WRITES, &data);
  if (status == PLAIT_OK) *(float*)data *= 2;
  return status;
}

int main(void) {
  const float values[] = {1, 2, 3, 4};
  const int64_t shape[] = {2, 2};
  plait_array* x = NULL;
  plait_array* sums = NULL;
  float result[2] = {0};

  plait_status status = plait_array_create(NULL, PLAIT_FLOAT32, 2, shape, values, &x);
  const plait_access access = {plait_array_var(x), PLAIT_WRITES};
  const plait_attribute axis = {"axis", 1};
  if (!status) status = plait_push(NULL, &access, 1, double_first, x, NULL, NULL);
  if (!status) status = plait_invoke(NULL, "sum", &x, 1, &axis, 1, &sums, 1);
  if (!status) status = plait_array_read(sums, result, sizeof result);
  if (status) fprintf(stderr, "%s\n", plait_last_error());

  plait_array_release(sums);
  plait_array_release(x);
  return result[0] == 4 && result[1] == 7 ? 0 : 1;
}
