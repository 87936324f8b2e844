//===- Context.cpp - Contexts, calls, errors and memory -------------------===//

#include "Runtime/Context.h"

#include "Runtime/Comm/Communicator.h"

#include <sched.h>

#include <algorithm>
#include <thread>
#include <utility>

using namespace serrate::runtime;

int64_t serrate::runtime::getThreadsPerDevice(int64_t deviceCount) {
  int64_t cores = std::thread::hardware_concurrency();
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    cores = CPU_COUNT(&allowed);
  return std::max<int64_t>(1, cores / deviceCount);
}

SerrateStatus SerrateContext::fail(SerrateStatus failure, std::string why) {
  if (status != SERRATE_OK)
    return failure;
  status = failure;
  message = std::move(why);
  if (courier)
    courier->await(*this);
  if (communicator)
    communicator->poison();
  return failure;
}

SerrateStatus SerrateContext::checkInterrupt() {
  return isInterrupted ? fail(SERRATE_INVALID_ARGUMENT, interruptedMessage)
                       : SERRATE_OK;
}

void SerrateContext::countGemm(const int64_t *descriptor) {
  double products = 1;
  for (int64_t side = 0; side < 3; ++side)
    products *= static_cast<double>(descriptor[side]);
  for (int64_t dim = 0; dim < descriptor[9]; ++dim)
    products *= static_cast<double>(descriptor[10 + 4 * dim]);
  multiplyAdds += products;
}

const void *serrate_interrupt_flag(const SerrateContext *context) {
  static_assert(sizeof(context->isInterrupted) == 1);
  return &context->isInterrupted;
}

SerrateStatus serrate_await_destinations(SerrateContext *context) {
  return context->awaitDestinations();
}

SerrateStatus serrate_keep_old_entries(SerrateContext *context, void *first,
                                       const int64_t *box, int32_t isShared) {
  return context->keepOldEntries(first, box, isShared != 0);
}

int32_t serrate_abi_version() { return SERRATE_ABI_VERSION; }

SerrateStatus serrate_create_contexts(int64_t deviceCount,
                                      int64_t threadsPerDevice,
                                      SerrateContext **contexts) {
  if (deviceCount < 1 || deviceCount > serrate::layout::maxDevices ||
      threadsPerDevice < 0 || !contexts)
    return SERRATE_INVALID_ARGUMENT;
  if (threadsPerDevice == 0)
    threadsPerDevice = getThreadsPerDevice(deviceCount);
  auto communicators = createThreadCommunicators(deviceCount);
  for (int64_t device = 0; device < deviceCount; ++device) {
    auto *context = contexts[device] = new SerrateContext();
    context->deviceIndex = context->indexOnMachine = device;
    context->deviceCount = deviceCount;
    context->threadCount = threadsPerDevice;
    context->communicator = std::move(communicators[device]);
  }
  return SERRATE_OK;
}

void serrate_destroy_context(SerrateContext *context) { delete context; }

SerrateStatus serrate_call(SerrateContext *context, SerrateEntryPoint entry,
                           const SerrateTensor *arguments,
                           SerrateTensor *results) {
  context->status = SERRATE_OK;
  context->message.clear();
  context->isErrorLocated = false;
  context->overlapsNext = false;
  context->traffic = {};
  context->multiplyAdds = 0;
  context->pool.restartPeak();
  context->lastMark = std::chrono::steady_clock::now();
  uint64_t mark = context->pool.mark();
  const auto &gpu = context->cudaState;
  uint64_t gpuMark = gpu ? gpu->mark() : 0;

  SerrateStatus status = entry(context, arguments, results);
  if (status != SERRATE_OK)
    context->fail(status, "the program failed without saying why");
  serrate_await(context, 0);
  if (gpu && context->status != SERRATE_OK)
    gpu->waitAfterFailure();

  Outcome outcome{context->status, context->deviceIndex, context->message};
  if (context->communicator)
    outcome = context->communicator->finishCall(outcome);
  if (outcome.status == SERRATE_OK)
    return SERRATE_OK;
  context->pool.freeAllSince(mark);
  if (gpu)
    gpu->freeAllSince(gpuMark);
  context->message = std::move(outcome.message);
  context->status = outcome.device == context->deviceIndex
                        ? outcome.status
                        : SERRATE_PEER_FAILED;
  return context->status;
}

void serrate_profile_mark(SerrateContext *context, const char *op,
                          const char *location) {
  auto now = std::chrono::steady_clock::now();
  std::chrono::duration<double> spent =
      now - std::exchange(context->lastMark, now);
  context->profile[{op, location}] += spent.count();
}

int64_t serrate_device_index(const SerrateContext *context) {
  return context->deviceIndex;
}

int64_t serrate_device_count(const SerrateContext *context) {
  return context->deviceCount;
}

int64_t serrate_thread_count(const SerrateContext *context) {
  return context->threadCount;
}

void serrate_set_thread_count(SerrateContext *context, int64_t count) {
  context->threadCount = std::max<int64_t>(count, 1);
}

void *serrate_stream(const SerrateContext *context) { return context->stream; }

void serrate_set_stream(SerrateContext *context, void *stream) {
  context->stream = stream;
}

double serrate_bytes_sent(const SerrateContext *context) {
  return context->traffic.bytes();
}

void serrate_count_multiply_adds(SerrateContext *context, int64_t count) {
  context->multiplyAdds += static_cast<double>(count);
}

double serrate_contraction_flops(const SerrateContext *context) {
  return 2 * context->multiplyAdds;
}

SerrateStatus serrate_fail(SerrateContext *context, SerrateStatus status,
                           const char *message) {
  return context->fail(status, message ? message : "");
}

void serrate_locate_error(SerrateContext *context, const char *location) {
  if (context->status == SERRATE_OK || context->isErrorLocated || !location ||
      *location == '\0')
    return;
  context->isErrorLocated = true;
  context->message = std::string(location) + ": " + context->message;
}

const char *serrate_error_message(const SerrateContext *context) {
  return context->message.c_str();
}

void *serrate_allocate(SerrateContext *context, int64_t bytes) {
  // Nearly every op allocates, so a program without loops stops here.
  if (context->checkInterrupt())
    return nullptr;
  // A negative size is one whose computation has overflowed.
  void *block = bytes < 0 ? nullptr : context->pool.allocate(bytes);
  if (!block)
    context->fail(SERRATE_OUT_OF_MEMORY,
                  "out of memory: cannot allocate " +
                      (bytes < 0 ? "2^63 or more" : std::to_string(bytes)) +
                      " bytes, with " +
                      std::to_string(context->pool.getStatistics().liveBytes) +
                      " in use on this device");
  return block;
}

void serrate_free(SerrateContext *context, void *block) {
  context->pool.free(block);
}
