//===- Device.cpp - What a context keeps on its GPU -----------------------===//

#include "Runtime/Cuda/Device.h"

#include "Runtime/Kernels/Fault.h"
#include "serrate/Runtime/Cuda.h"

namespace serrate::runtime::cuda {

Device *Device::of(SerrateContext &context) {
  if (!context.cudaState) {
    auto device = std::make_shared<Device>(context);
    if (device->initialize() != SERRATE_OK)
      return nullptr;
    context.cudaState = std::move(device);
  }
  return static_cast<Device *>(context.cudaState.get());
}

SerrateStatus Device::check(const char *action, cudaError_t error) {
  if (error == cudaSuccess)
    return SERRATE_OK;
  return context.fail(error == cudaErrorMemoryAllocation ? SERRATE_OUT_OF_MEMORY
                                                         : SERRATE_DEVICE_ERROR,
                      std::string("CUDA could not ") + action + ": " +
                          cudaGetErrorString(error));
}

SerrateStatus Device::initialize() {
  int count = 0;
  cudaError_t found = cudaGetDeviceCount(&count);
  if (found == cudaErrorInsufficientDriver)
    return context.fail(SERRATE_DEVICE_ERROR,
                        "cannot run on CUDA: no NVIDIA driver was found that "
                        "supports CUDA " +
                            std::to_string(CUDART_VERSION / 1000));
  if (found != cudaSuccess)
    return context.fail(SERRATE_DEVICE_ERROR,
                        std::string("cannot run on CUDA: ") +
                            cudaGetErrorString(found));

  const char *action = "set up the device";
  int ordinal = 0;
  int multiprocessors = 0;
  if (check(action, cudaGetDevice(&ordinal)) ||
      check(action,
            cudaDeviceGetAttribute(&multiprocessors,
                                   cudaDevAttrMultiProcessorCount, ordinal)) ||
      check(action, cudaMalloc(reinterpret_cast<void **>(&workspace),
                               sizeof(Workspace))) ||
      check(action,
            cudaMemsetAsync(workspace, 0, sizeof(Workspace), stream())) ||
      check(action, cudaStreamSynchronize(stream())))
    return SERRATE_DEVICE_ERROR;
  busyBlocks = int64_t{4} * multiprocessors;

  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  if (cudaMemPoolCreate(&pool, &properties) != cudaSuccess) {
    pool = nullptr;
    return SERRATE_OK;
  }
  // Freed memory stays in the pool, so a repeated call allocates nothing.
  uint64_t keptBytes = UINT64_MAX;
  return check(action, cudaMemPoolSetAttribute(
                           pool, cudaMemPoolAttrReleaseThreshold, &keptBytes));
}

Device::~Device() {
  if (!workspace)
    return;
  // The caller may have destroyed the stream already.
  cudaDeviceSynchronize();
  for (void *memory : allocations)
    cudaFree(memory);
  cudaFree(workspace);
  if (pool)
    cudaMemPoolDestroy(pool);
}

SerrateStatus Device::allocate(int64_t bytes, void **memory) {
  if (bytes == 0)
    return SERRATE_OK;
  // A negative size is one whose computation has overflowed.
  cudaError_t error = cudaErrorMemoryAllocation;
  if (bytes > 0)
    error = pool ? cudaMallocFromPoolAsync(memory, bytes, pool, stream())
                 : cudaMalloc(memory, bytes);
  if (error == cudaSuccess) {
    allocations.insert(*memory);
    return SERRATE_OK;
  }
  *memory = nullptr;
  std::string size = bytes < 0 ? "2^63 or more" : std::to_string(bytes);
  return check(("allocate " + size + " bytes").c_str(), error);
}

SerrateStatus Device::free(void *memory) {
  if (!memory)
    return SERRATE_OK;
  if (allocations.erase(memory) == 0)
    return context.fail(SERRATE_INVALID_ARGUMENT,
                        "cannot free device memory that this context does "
                        "not own");
  return check("free memory",
               pool ? cudaFreeAsync(memory, stream()) : cudaFree(memory));
}

SerrateStatus Device::copy(void *to, const void *from, int64_t bytes,
                           cudaMemcpyKind kind) {
  if (bytes < 0)
    return context.fail(SERRATE_INVALID_ARGUMENT,
                        "cannot copy " + std::to_string(bytes) + " bytes");
  if (bytes > 0)
    if (SerrateStatus status =
            check("copy", cudaMemcpyAsync(to, from, bytes, kind, stream())))
      return status;
  if (kind == cudaMemcpyHostToDevice)
    return check("copy", cudaStreamSynchronize(stream()));
  return kind == cudaMemcpyDeviceToHost ? synchronize() : SERRATE_OK;
}

SerrateStatus Device::synchronize() {
  const char *action = "finish its work";
  FaultRecord record{};
  if (check(action, cudaMemcpyAsync(&record, &workspace->fault, sizeof record,
                                    cudaMemcpyDeviceToHost, stream())) ||
      check(action, cudaStreamSynchronize(stream())))
    return SERRATE_DEVICE_ERROR;
  launches = 0;
  if (record.priority == 0)
    return SERRATE_OK;
  if (check(action,
            cudaMemsetAsync(&workspace->fault, 0, sizeof record, stream())) ||
      check(action, cudaStreamSynchronize(stream())))
    return SERRATE_DEVICE_ERROR;
  return report(context, {static_cast<Fault::Kind>(record.kind),
                          static_cast<Operand>(record.operand),
                          static_cast<int64_t>(record.index),
                          static_cast<int64_t>(record.value),
                          static_cast<int64_t>(record.other)});
}

} // namespace serrate::runtime::cuda

using serrate::runtime::cuda::Device;

static SerrateStatus copy(SerrateContext *context, void *to, const void *from,
                          int64_t bytes, cudaMemcpyKind kind) {
  Device *device = Device::of(*context);
  return device ? device->copy(to, from, bytes, kind) : SERRATE_DEVICE_ERROR;
}

SerrateStatus serrate_cuda_initialize(SerrateContext *context) {
  return Device::of(*context) ? SERRATE_OK : SERRATE_DEVICE_ERROR;
}

SerrateStatus serrate_cuda_allocate(SerrateContext *context, int64_t bytes,
                                    void **memory) {
  *memory = nullptr;
  Device *device = Device::of(*context);
  return device ? device->allocate(bytes, memory) : SERRATE_DEVICE_ERROR;
}

SerrateStatus serrate_cuda_free(SerrateContext *context, void *memory) {
  Device *device = Device::of(*context);
  return device ? device->free(memory) : SERRATE_DEVICE_ERROR;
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
  Device *device = Device::of(*context);
  return device ? device->synchronize() : SERRATE_DEVICE_ERROR;
}
