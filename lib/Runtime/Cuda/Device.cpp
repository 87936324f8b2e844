//===- Device.cpp - What a context keeps on its GPU -----------------------===//

#include "Runtime/Cuda/Device.h"

#include "Runtime/Cuda/Blas.h"
#include "Runtime/Cuda/Collectives.h"
#include "Runtime/Cuda/Modules.h"
#include "Runtime/Cuda/StreamCourier.h"
#include "Runtime/Kernels/Fault.h"

#include <bit>
#include <cstdio>
#include <utility>

namespace serrate::runtime::cuda {

Device::Device(SerrateContext &context)
    : context(context), blas(std::make_unique<Blas>(*this)),
      collectives(std::make_unique<Collectives>(*this)),
      modules(std::make_unique<Modules>(*this)),
      courier(std::make_shared<StreamCourier>(*this)) {}

Device *Device::of(SerrateContext &context) {
  if (auto *known = static_cast<Device *>(context.cudaState.get()))
    return known->select() ? nullptr : known;
  auto device = std::make_shared<Device>(context);
  int count = 0;
  if (countGpus(context, count) || device->loadDriver() ||
      device->check("find its device", cudaGetDevice(&device->ordinal)) ||
      device->initialize())
    return nullptr;
  context.cudaState = device;
  context.courier = device->courier;
  return device.get();
}

SerrateStatus Device::attach(SerrateContext &context, int64_t gpu) {
  if (context.cudaState)
    return context.fail(SERRATE_INVALID_ARGUMENT,
                        "cannot attach a context that has used CUDA already");
  auto device = std::make_shared<Device>(context);
  int count = 0;
  if (SerrateStatus status = countGpus(context, count))
    return status;
  if (SerrateStatus status = device->loadDriver())
    return status;
  if (gpu == SERRATE_CUDA_ANY_GPU)
    gpu = context.indexOnMachine % count;
  if (gpu < 0 || gpu >= count)
    return context.fail(SERRATE_INVALID_ARGUMENT,
                        "there is no GPU " + std::to_string(gpu) +
                            ": CUDA sees " + std::to_string(count));
  device->ordinal = static_cast<int>(gpu);
  device->isAttached = true;
  if (SerrateStatus status = device->makeCurrent())
    return status;
  // A blocking stream, so that it waits for what the caller has put on CUDA's
  // default one.
  if (!context.stream) {
    if (SerrateStatus status = device->check(
            "create a stream", cudaStreamCreate(&device->ownStream)))
      return status;
    context.stream = device->ownStream;
  }
  if (SerrateStatus status = device->initialize())
    return status;
  context.courier = device->courier;
  context.cudaState = std::move(device);
  return SERRATE_OK;
}

SerrateStatus Device::check(const char *action, cudaError_t error) {
  if (error == cudaSuccess)
    return SERRATE_OK;
  hasFailed |= error != cudaErrorMemoryAllocation;
  return context.fail(error == cudaErrorMemoryAllocation ? SERRATE_OUT_OF_MEMORY
                                                         : SERRATE_DEVICE_ERROR,
                      std::string("CUDA could not ") + action + ": " +
                          cudaGetErrorString(error));
}

void Device::checkRelease(const char *library, const char *errorOrNull) const {
  if (errorOrNull && !hasFailed)
    std::fprintf(stderr, "serrate: %s could not release a resource: %s\n",
                 library, errorOrNull);
}

void Device::checkRelease(cudaError_t error) const {
  if (error != cudaSuccess)
    checkRelease("CUDA", cudaGetErrorString(error));
}

SerrateStatus Device::checkGrid(int64_t blocks) {
  if (blocks >= 0 && blocks <= INT32_MAX)
    return SERRATE_OK;
  return context.fail(SERRATE_INVALID_ARGUMENT,
                      "a tensor is too large for one CUDA grid");
}

SerrateStatus Device::makeCurrent() {
  return check("select its device", cudaSetDevice(ordinal));
}

SerrateStatus Device::select() {
  return isAttached ? makeCurrent() : SerrateStatus{SERRATE_OK};
}

SerrateStatus Device::loadDriver() {
  std::string error;
  driver = DriverApi::load(error);
  return driver ? SerrateStatus{SERRATE_OK}
                : context.fail(SERRATE_DEVICE_ERROR,
                               "cannot run on CUDA: " + error);
}

SerrateStatus Device::countGpus(SerrateContext &context, int &count) {
  cudaError_t found = cudaGetDeviceCount(&count);
  if (found == cudaSuccess && count > 0)
    return SERRATE_OK;
  return context.fail(
      SERRATE_DEVICE_ERROR,
      "cannot run on CUDA: " +
          (found == cudaErrorInsufficientDriver
               ? "no NVIDIA driver was found that supports CUDA " +
                     std::to_string(CUDART_VERSION / 1000)
               : cudaGetErrorString(found == cudaSuccess ? cudaErrorNoDevice
                                                         : found)));
}

SerrateStatus Device::initialize() {
  const char *action = "set up the device";
  int multiprocessors = 0, hasPools = 0;
  if (check(action,
            cudaDeviceGetAttribute(&multiprocessors,
                                   cudaDevAttrMultiProcessorCount, ordinal)) ||
      check(action, cudaDeviceGetAttribute(
                        &hasPools, cudaDevAttrMemoryPoolsSupported, ordinal)) ||
      check(action, cudaMalloc(reinterpret_cast<void **>(&workspace),
                               sizeof(Workspace))) ||
      check(action,
            cudaMemsetAsync(workspace, 0, sizeof(Workspace), stream())) ||
      check(action, cudaStreamSynchronize(stream())))
    return SERRATE_DEVICE_ERROR;
  busyBlocks = int64_t{4} * multiprocessors;
  if (hasPools == 0)
    return SERRATE_OK;

  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  // Each pool reserves addresses, which hundreds of contexts can use up.
  cudaError_t error = cudaMemPoolCreate(&pool, &properties);
  if (error != cudaSuccess) {
    pool = nullptr;
    return error == cudaErrorMemoryAllocation ? SERRATE_OK
                                              : check(action, error);
  }
  // Freed memory stays in the pool, so a repeated call allocates nothing.
  uint64_t keptBytes = UINT64_MAX;
  return check(action, cudaMemPoolSetAttribute(
                           pool, cudaMemPoolAttrReleaseThreshold, &keptBytes));
}

Device::~Device() {
  if (!workspace && !ownStream)
    return;
  // The thread gets back what it had, which may be no GPU at all. Only the
  // driver can tell: the runtime would say GPU 0, and selecting that would make
  // a CUDA context there, which takes memory and may be refused.
  void *callersContext = nullptr;
  bool isKnown = driver->getCurrentContext(&callersContext) == kSucceeded;
  cudaError_t error = cudaSetDevice(ordinal);
  // As the process exits, CUDA may have released everything already.
  hasFailed |= error == cudaErrorCudartUnloading;
  checkRelease(error);
  // The caller may have destroyed the stream already.
  checkRelease(cudaDeviceSynchronize());
  courier->release();
  collectives.reset();
  blas.reset();
  modules.reset();
  for (auto [memory, block] : allocations)
    checkRelease(cudaFree(memory));
  checkRelease(cudaFree(workspace));
  if (pool)
    checkRelease(cudaMemPoolDestroy(pool));
  if (ownStream) {
    checkRelease(cudaStreamDestroy(ownStream));
    if (context.stream == ownStream)
      context.stream = nullptr;
  }
  if (isKnown)
    checkRelease("CUDA",
                 driver->describe(driver->setCurrentContext(callersContext)));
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
    allocations[*memory] = {++lastSerial, bytes};
    liveBytes += bytes;
    peakBytes = greater(peakBytes, liveBytes);
    return SERRATE_OK;
  }
  *memory = nullptr;
  std::string size = bytes < 0 ? "2^63 or more" : std::to_string(bytes);
  return check(("allocate " + size + " bytes").c_str(), error);
}

SerrateStatus Device::free(void *memory) {
  if (!memory)
    return SERRATE_OK;
  auto found = allocations.find(memory);
  if (found == allocations.end() || found->second.serial == kKept)
    return context.fail(SERRATE_INVALID_ARGUMENT,
                        "cannot free device memory that this context does "
                        "not own");
  liveBytes -= found->second.bytes;
  allocations.erase(found);
  if (pool)
    return check("free memory", cudaFreeAsync(memory, stream()));
  SerrateStatus status = wait();
  return status ? status : check("free memory", cudaFree(memory));
}

void Device::freeAllSince(uint64_t mark) {
  std::vector<void *> blocks;
  for (auto [memory, block] : allocations)
    if (block.serial > mark)
      blocks.push_back(memory);
  if (select() == SERRATE_OK)
    for (void *memory : blocks)
      free(memory);
}

SerrateStatus Device::shareWith(int peer) {
  if (!pool || peer == ordinal)
    return SERRATE_OK;
  const char *action = "share memory between GPUs";
  int canReach = 0;
  SerrateStatus status =
      check(action, cudaDeviceCanAccessPeer(&canReach, peer, ordinal));
  if (status != SERRATE_OK || canReach == 0)
    return status;
  cudaMemAccessDesc access{};
  access.location.type = cudaMemLocationTypeDevice;
  access.location.id = peer;
  access.flags = cudaMemAccessFlagsProtReadWrite;
  return check(action, cudaMemPoolSetAccess(pool, &access, 1));
}

SerrateStatus Device::copy(void *to, const void *from, int64_t bytes,
                           cudaMemcpyKind kind) {
  if (bytes < 0)
    return context.fail(SERRATE_INVALID_ARGUMENT,
                        "cannot copy " + std::to_string(bytes) + " bytes");
  // A copy of pageable memory may wait for the stream within CUDA.
  if (kind != cudaMemcpyDeviceToDevice)
    if (SerrateStatus status = collectives->drain())
      return status;
  if (bytes > 0)
    if (SerrateStatus status =
            check("copy", cudaMemcpyAsync(to, from, bytes, kind, stream())))
      return status;
  if (kind == cudaMemcpyHostToDevice)
    return wait();
  return kind == cudaMemcpyDeviceToHost ? synchronize() : SERRATE_OK;
}

SerrateStatus Device::wait() {
  if (SerrateStatus status = collectives->drain())
    return status;
  return check("finish its work", cudaStreamSynchronize(stream()));
}

void Device::waitAfterFailure() {
  SerrateStatus status = std::exchange(context.status, SERRATE_OK);
  std::string message = std::exchange(context.message, {});
  bool isLocated = std::exchange(context.isErrorLocated, false);
  SerrateStatus found = select();
  if (found == SERRATE_OK)
    found = synchronize();
  if (found == SERRATE_INVALID_ARGUMENT ||
      (found != SERRATE_OK && status == SERRATE_PEER_FAILED))
    return;
  context.status = status;
  context.message = std::move(message);
  context.isErrorLocated = isLocated;
}

SerrateStatus Device::synchronize() {
  if (SerrateStatus status = collectives->drain())
    return status;
  const char *action = "finish its work";
  Faults faults{};
  if (check(action, cudaMemcpyAsync(&faults, &workspace->faults, sizeof faults,
                                    cudaMemcpyDeviceToHost, stream())) ||
      wait())
    return SERRATE_DEVICE_ERROR;
  SerrateStatus status = report(faults);
  context.multiplyAdds +=
      static_cast<double>(faults.multiplyAdds - countedMultiplyAdds);
  countedMultiplyAdds = status == SERRATE_OK ? faults.multiplyAdds : 0;
  launches = 0;
  locations.clear();
  if (status != SERRATE_OK &&
      (check(action,
             cudaMemsetAsync(&workspace->faults, 0, sizeof faults, stream())) ||
       wait()))
    return SERRATE_DEVICE_ERROR;
  return status;
}

void Device::setLocation(const char *location) {
  if (!locations.empty() && locations.back().first == launches)
    locations.pop_back();
  locations.emplace_back(launches,
                         launches == kLastLaunch ? nullptr : location);
}

static std::string formatFault(const int64_t *words) {
  std::string text =
      std::bit_cast<const char *>(words[SERRATE_CUDA_FAULT_MESSAGE]);
  if (words[SERRATE_CUDA_FAULT_IS_LITERAL] != 0)
    return text;
  size_t at = 0;
  for (int word = SERRATE_CUDA_FAULT_NUMBERS;
       word < SERRATE_CUDA_FAULT_IS_LITERAL &&
       (at = text.find("{}", at)) != std::string::npos;
       ++word)
    text.replace(at, 2, std::to_string(words[word]));
  return text;
}

SerrateStatus Device::report(const Faults &faults) {
  const char *location = nullptr;
  if (const FaultRecord &record = faults.jagged; record.priority != 0) {
    for (auto [first, text] : locations)
      if (first <= ~record.priority >> kLaunchShift)
        location = text;
    runtime::report(context, {static_cast<Fault::Kind>(record.kind),
                              static_cast<Operand>(record.operand),
                              static_cast<int64_t>(record.index),
                              static_cast<int64_t>(record.value),
                              static_cast<int64_t>(record.other)});
    serrate_locate_error(&context, location);
  } else if (faults.generated[SERRATE_CUDA_FAULT_MESSAGE] != 0) {
    context.fail(SERRATE_INVALID_ARGUMENT, formatFault(faults.generated));
    serrate_locate_error(&context,
                         std::bit_cast<const char *>(
                             faults.generated[SERRATE_CUDA_FAULT_LOCATION]));
  } else {
    return SERRATE_OK;
  }
  return SERRATE_INVALID_ARGUMENT;
}

} // namespace serrate::runtime::cuda
