//===- EntryPoints.cpp - The functions of Cuda.h --------------------------===//

#include "Runtime/Cuda/Blas.h"
#include "Runtime/Cuda/Buffers.h"
#include "Runtime/Cuda/Collectives.h"
#include "Runtime/Cuda/Modules.h"
#include "Runtime/Elements.h"
#include "Runtime/Signature.h"

#include <utility>

using namespace serrate::runtime;
using cuda::Device;

template <typename Action>
static SerrateStatus withDevice(SerrateContext *context, Action action) {
  Device *device = Device::of(*context);
  return device ? action(*device) : SerrateStatus{SERRATE_DEVICE_ERROR};
}

static SerrateStatus copy(SerrateContext *context, void *to, const void *from,
                          int64_t bytes, cudaMemcpyKind kind) {
  return withDevice(context, [&](Device &device) {
    return device.copy(to, from, bytes, kind);
  });
}

/// Has the host's `collective` check, plan and count, and the GPU carry.
template <typename Collective, typename... Arguments>
static SerrateStatus onDevice(Collective collective, SerrateContext *context,
                              Arguments... arguments) {
  return withDevice(context, [&](Device &device) {
    context->transport = device.collectives.get();
    SerrateStatus status = collective(context, arguments...);
    context->transport = nullptr;
    return status;
  });
}

SerrateStatus serrate_cuda_probe(SerrateContext *context) {
  int count = 0;
  return Device::countGpus(*context, count);
}

SerrateStatus serrate_cuda_attach(SerrateContext *context, int64_t gpu) {
  return Device::attach(*context, gpu);
}

SerrateStatus serrate_cuda_initialize(SerrateContext *context) {
  return Device::of(*context) ? SERRATE_OK : SERRATE_DEVICE_ERROR;
}

SerrateStatus serrate_cuda_allocate(SerrateContext *context, int64_t bytes,
                                    void **memory) {
  *memory = nullptr;
  return withDevice(
      context, [&](Device &device) { return device.allocate(bytes, memory); });
}

SerrateStatus serrate_cuda_free(SerrateContext *context, void *memory) {
  return withDevice(context,
                    [&](Device &device) { return device.free(memory); });
}

SerrateStatus serrate_cuda_copy_to_device(SerrateContext *context, void *to,
                                          const void *from, int64_t bytes) {
  return copy(context, to, from, bytes, cudaMemcpyHostToDevice);
}

SerrateStatus serrate_cuda_copy_to_host(SerrateContext *context, void *to,
                                        const void *from, int64_t bytes) {
  return copy(context, to, from, bytes, cudaMemcpyDeviceToHost);
}

SerrateStatus serrate_cuda_copy_on_device(SerrateContext *context, void *to,
                                          const void *from, int64_t bytes) {
  return copy(context, to, from, bytes, cudaMemcpyDeviceToDevice);
}

SerrateStatus serrate_cuda_synchronize(SerrateContext *context) {
  return withDevice(context,
                    [](Device &device) { return device.synchronize(); });
}

SerrateStatus serrate_cuda_split_argument(SerrateContext *context,
                                          const SerrateProgram *program,
                                          int64_t index,
                                          const SerrateTensor *wholes,
                                          SerrateShard *shard) {
  if (SerrateStatus status =
          serrate_split_argument(context, program, index, wholes, shard))
    return status;
  SerrateTensor &local = shard->local;
  int64_t bytes = getElementBytes(
      Signature::decode(program->signature).arguments[index].type);
  for (int64_t dim = 0; dim < local.rank; ++dim)
    bytes *= local.shape[dim];
  void *onHost = local.data;
  SerrateStatus status = serrate_cuda_allocate(context, bytes, &local.data);
  if (status == SERRATE_OK)
    status = serrate_cuda_copy_to_device(context, local.data, onHost, bytes);
  serrate_free(context, onHost);
  if (status != SERRATE_OK && local.data)
    serrate_cuda_free(context, std::exchange(local.data, nullptr));
  return status;
}

SerrateStatus serrate_cuda_check_argument(SerrateContext *context,
                                          int64_t index, const void *data) {
  return withDevice(context, [&](Device &device) -> SerrateStatus {
    if (!data)
      return SERRATE_OK;
    cudaPointerAttributes memory{};
    if (SerrateStatus status = device.check(
            "examine an argument", cudaPointerGetAttributes(&memory, data)))
      return status;
    bool isOnHost = memory.type == cudaMemoryTypeUnregistered;
    if (!isOnHost && (memory.type != cudaMemoryTypeDevice ||
                      memory.device == device.ordinal))
      return SERRATE_OK;
    return context->fail(
        SERRATE_INVALID_ARGUMENT,
        "argument " + std::to_string(index) + " is in the memory of " +
            (isOnHost ? "the host" : "GPU " + std::to_string(memory.device)) +
            ", but device " + std::to_string(context->deviceIndex) +
            " runs on GPU " + std::to_string(device.ordinal) +
            "; see serrate_cuda_split_argument");
  });
}

SerrateStatus serrate_cuda_constant(SerrateContext *context, const void *data,
                                    int64_t bytes, uint64_t digest,
                                    void **memory) {
  *memory = nullptr;
  return withDevice(context, [&](Device &device) {
    return device.modules->findConstant({data, digest}, bytes, memory);
  });
}

SerrateStatus serrate_cuda_upload(SerrateContext *context, void *to,
                                  const void *from, int64_t bytes) {
  return withDevice(context, [&](Device &device) {
    return cuda::upload(device, to, from, bytes);
  });
}

SerrateStatus serrate_cuda_launch(SerrateContext *context, const void *image,
                                  uint64_t digest, const char *name,
                                  int64_t blocks, int64_t blockThreads,
                                  int64_t argumentCount,
                                  const int64_t *arguments) {
  return withDevice(context, [&](Device &device) {
    return device.modules->launch(
        {image, digest}, name, blocks, blockThreads,
        {arguments, static_cast<size_t>(argumentCount)});
  });
}

SerrateStatus serrate_cuda_find_counter(SerrateContext *context,
                                        void **counter) {
  return withDevice(context, [&](Device &device) -> SerrateStatus {
    *counter = &device.workspace->faults.multiplyAdds;
    return SERRATE_OK;
  });
}

void serrate_cuda_set_location(SerrateContext *context, const char *location) {
  if (Device *device = Device::of(*context))
    device->setLocation(location);
}

SerrateStatus serrate_cuda_gemm(SerrateContext *context,
                                SerrateElementType type,
                                SerrateElementType resultType,
                                const int64_t *descriptor, const void *a,
                                const void *b, void *c, int32_t accumulate) {
  return withDevice(context, [&](Device &device) {
    context->countGemm(descriptor);
    return cuda::gemm(device, type, resultType, descriptor, a, b, c,
                      accumulate != 0);
  });
}

SerrateStatus serrate_cuda_all_reduce(SerrateContext *context,
                                      const int64_t *axes, int64_t count,
                                      const int64_t *descriptor,
                                      const void *const *inputs,
                                      void *const *outputs) {
  return onDevice(serrate_all_reduce, context, axes, count, descriptor, inputs,
                  outputs);
}

SerrateStatus serrate_cuda_reduce_scatter(
    SerrateContext *context, const int64_t *axes, SerrateElementType type,
    SerrateCombiner combiner, int64_t rank, const int64_t *shape,
    int64_t dimension, const void *input, void *output) {
  return onDevice(serrate_reduce_scatter, context, axes, type, combiner, rank,
                  shape, dimension, input, output);
}

SerrateStatus serrate_cuda_all_gather(SerrateContext *context,
                                      const int64_t *axes, int64_t elementBytes,
                                      int64_t rank, const int64_t *shape,
                                      int64_t dimension, const void *input,
                                      void *output) {
  return onDevice(serrate_all_gather, context, axes, elementBytes, rank, shape,
                  dimension, input, output);
}

SerrateStatus serrate_cuda_all_to_all(SerrateContext *context,
                                      const int64_t *axes, int64_t elementBytes,
                                      int64_t rank, const int64_t *shape,
                                      int64_t gatherDimension,
                                      int64_t splitDimension, const void *input,
                                      void *output) {
  return onDevice(serrate_all_to_all, context, axes, elementBytes, rank, shape,
                  gatherDimension, splitDimension, input, output);
}

SerrateStatus serrate_cuda_permute(SerrateContext *context,
                                   const int64_t *fromAxes,
                                   const int64_t *toAxes, const void *input,
                                   int64_t inputBytes, void *output,
                                   int64_t outputBytes) {
  return onDevice(serrate_permute, context, fromAxes, toAxes, input, inputBytes,
                  output, outputBytes);
}

SerrateStatus serrate_cuda_route(SerrateContext *context, const int64_t *axes,
                                 int64_t rowBytes, const int64_t *sent,
                                 const void *input, int64_t inputRows,
                                 const int64_t *received, void *output,
                                 int64_t outputRows) {
  return onDevice(serrate_route, context, axes, rowBytes, sent, input,
                  inputRows, received, output, outputRows);
}

SerrateStatus serrate_cuda_exchange(
    SerrateContext *context, int64_t elementBytes, int64_t rank,
    const int64_t *shape, const int64_t *fromCuts, const int64_t *toCuts,
    const int64_t *spreadAxes, const void *input, void *output) {
  return onDevice(serrate_exchange, context, elementBytes, rank, shape,
                  fromCuts, toCuts, spreadAxes, input, output);
}
