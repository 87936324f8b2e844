/* Calls jagged_pooling.mlir, compiled ahead of time, with a thread per device.
 * docs/ahead-of-time.md has the commands that build it. */

#include "pooling.h"

#include <pthread.h>
#include <stdio.h>

enum { USERS = 8, EVENTS = 22, FEATURES = 16, OUTPUTS = 4 };

static int32_t lengths[USERS] = {3, 0, 2, 4, 6, 1, 5, 1};
static float events[EVENTS][FEATURES];
static float weights[FEATURES][OUTPUTS];
static float pooled[USERS][OUTPUTS];

static const SerrateTensor wholes[POOLING_ARGUMENT_COUNT] = {
    {lengths, 1, {USERS}},
    {events, 2, {EVENTS, FEATURES}},
    {weights, 2, {FEATURES, OUTPUTS}}};

/* Returns null, or a message. */
static void *runDevice(void *opaque) {
  SerrateContext *context = opaque;
  const SerrateProgram *program = &pooling_program;

  SerrateShard arguments[POOLING_ARGUMENT_COUNT], result;
  for (int i = 0; i < POOLING_ARGUMENT_COUNT; ++i)
    if (serrate_split_argument(context, program, i, wholes, &arguments[i]))
      return (void *)serrate_error_message(context);

  if (serrate_run(context, program, arguments, &result) ||
      serrate_locate_result(context, program, 0, &result))
    return (void *)serrate_error_message(context);

  const float *rows = result.local.data;
  for (int64_t row = 0; row < result.local.shape[0]; ++row)
    for (int column = 0; column < OUTPUTS; ++column)
      pooled[result.offset[0] + row][column] = rows[row * OUTPUTS + column];

  serrate_free(context, result.local.data);
  for (int i = 0; i < POOLING_ARGUMENT_COUNT; ++i)
    serrate_free(context, arguments[i].local.data);
  return NULL;
}

int main(void) {
  /* Each user's first output is then the sum of the numbers of their events. */
  for (int event = 0; event < EVENTS; ++event)
    events[event][0] = (float)event;
  weights[0][0] = 1;

  SerrateContext *contexts[POOLING_DEVICE_COUNT];
  pthread_t threads[POOLING_DEVICE_COUNT];
  if (serrate_create_contexts(POOLING_DEVICE_COUNT, 0, contexts))
    return 1;
  for (int device = 0; device < POOLING_DEVICE_COUNT; ++device)
    if (pthread_create(&threads[device], NULL, runDevice, contexts[device]))
      return 1;

  for (int device = 0; device < POOLING_DEVICE_COUNT; ++device) {
    void *error;
    pthread_join(threads[device], &error);
    if (error) {
      fprintf(stderr, "error: %s\n", (const char *)error);
      return 1;
    }
    serrate_destroy_context(contexts[device]);
  }
  for (int user = 0; user < USERS; ++user)
    printf(user + 1 < USERS ? "%g " : "%g\n", pooled[user][0]);
  return 0;
}
