//===- cuda_runtime.h - Enough of CUDA to run kernels on the host ---------===//
//
// With this folder on the include path, a .cu file compiles as C++. Each thread
// of a block is a fiber, and two blocks run at a time. Machine.h says how
// memory and streams are modelled.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_TEST_RUNTIME_CUDA_SHIM_CUDA_RUNTIME_H
#define SERRATE_TEST_RUNTIME_CUDA_SHIM_CUDA_RUNTIME_H

// NOLINTBEGIN(readability-identifier-naming)
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <sched.h>

#define CUDART_VERSION 13000
#define __global__ static
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local

struct dim3 {
  constexpr dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};

/// Copied word by word, so that UBSan checks the alignment of both sides.
struct alignas(16) uint4 {
  uint4() = default;
  uint4(const uint4 &other) { *this = other; }
  uint4 &operator=(const uint4 &other) {
    x = other.x, y = other.y, z = other.z, w = other.w;
    return *this;
  }
  unsigned x, y, z, w;
};

namespace shim {

/// If positive, a launch runs only this many blocks, evenly spaced.
extern unsigned sampledBlocks;

/// If set, each of the two threads that run a launch calls this before and
/// after its half of the blocks.
extern void (*observeHalf)(unsigned half, bool begins);

void launch(unsigned blocks, unsigned threads, void (*call)(const void *),
            const void *closure);

/// These wait for the block or the warp. They abort unless all its threads come
/// to the same `line`.
void syncBlock(int line);
void syncWarp(int line);
/// Returns every lane's `value`. As on a GPU, it does not order memory.
const uint64_t *exchange(uint64_t value, int line);

template <typename T>
T readLane(T value, unsigned lane, int line) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, exchange(bits, line) + lane, sizeof value);
  return value;
}

} // namespace shim

extern constinit thread_local dim3 threadIdx, blockIdx, gridDim;

#define __syncthreads() shim::syncBlock(__LINE__)
#define __syncwarp() shim::syncWarp(__LINE__)

template <typename T>
T __shfl_up_sync(unsigned, T value, unsigned by, int line = __builtin_LINE()) {
  unsigned lane = threadIdx.x % 32;
  return shim::readLane(value, lane >= by ? lane - by : lane, line);
}
template <typename T>
T __shfl_xor_sync(unsigned, T value, unsigned by, int line = __builtin_LINE()) {
  return shim::readLane(value, threadIdx.x % 32 ^ by, line);
}
inline unsigned __ballot_sync(unsigned, bool vote,
                              int line = __builtin_LINE()) {
  const uint64_t *votes = shim::exchange(vote, line);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; ++lane)
    ballot |= static_cast<unsigned>(votes[lane]) << lane;
  return ballot;
}

template <typename T>
T __ldg(const T *address) {
  return *address;
}
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline uint32_t __umulhi(uint32_t a, uint32_t b) {
  return static_cast<uint32_t>(uint64_t{a} * b >> 32);
}
inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
  return static_cast<uint64_t>(__uint128_t{a} * b >> 64);
}
inline void __nanosleep(unsigned) { sched_yield(); }
inline void __threadfence() { __sync_synchronize(); }

template <typename T>
T atomicAdd(T *address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}
template <typename T>
T atomicCAS(T *address, T expected, T value) {
  __atomic_compare_exchange_n(address, &expected, value, false,
                              __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
template <typename T>
T atomicMax(T *address, T value) {
  for (T seen = __atomic_load_n(address, __ATOMIC_RELAXED);;) {
    T found = atomicCAS(address, seen, seen < value ? value : seen);
    if (found == seen)
      return seen;
    seen = found;
  }
}

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorCudartUnloading = 4,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoDevice = 100,
  cudaErrorNotReady = 600,
  cudaErrorIllegalAddress = 700,
  cudaErrorUnknown = 999
};
enum cudaMemcpyKind {
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice
};
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeDevice };
enum {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMemoryPoolsSupported,
  cudaEventDisableTiming,
  cudaMemAccessFlagsProtReadWrite,
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold
};

namespace shim {
struct Event;
struct Pool;
struct Stream;
} // namespace shim
using cudaEvent_t = shim::Event *;
using cudaMemPool_t = shim::Pool *;
using cudaStream_t = shim::Stream *;

struct cudaDeviceProp {
  char uuid[16];
};
struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
};
struct cudaMemLocation {
  int type, id;
};
struct cudaMemPoolProps {
  int allocType;
  cudaMemLocation location;
};
struct cudaMemAccessDesc {
  cudaMemLocation location;
  int flags;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDevice(int *gpu);
cudaError_t cudaSetDevice(int gpu);
cudaError_t cudaDeviceGetAttribute(int *value, int attribute, int gpu);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int gpu);
cudaError_t cudaDeviceCanAccessPeer(int *can, int gpu, int peer);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaStreamCreate(cudaStream_t *stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned flags);

cudaError_t cudaMalloc(void **memory, size_t bytes);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool,
                              const cudaMemPoolProps *properties);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int attribute,
                                    void *value);
cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool,
                                 const cudaMemAccessDesc *accesses,
                                 size_t count);
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool);
cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes,
                                    cudaMemPool_t pool, cudaStream_t stream);
cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes,
                                     const void *pointer);
cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes,
                            cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemcpyPeerAsync(void *to, int toGpu, const void *from,
                                int fromGpu, size_t bytes, cudaStream_t stream);

namespace shim {
/// `closure` is a kernel and its arguments, in `bytes` bytes.
cudaError_t enqueueKernel(const cudaLaunchConfig_t &config,
                          void (*call)(const void *),
                          const std::shared_ptr<void> &closure, size_t bytes);
} // namespace shim

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config,
                               void (*kernel)(Parameters...),
                               const Arguments &...arguments) {
  auto thread = [=] { kernel(arguments...); };
  static_assert(sizeof thread <= 4096, "CUDA's limit on parameters");
  using Thread = decltype(thread);
  return shim::enqueueKernel(
      *config,
      [](const void *closure) { (*static_cast<const Thread *>(closure))(); },
      std::make_shared<Thread>(thread), sizeof thread);
}

// NOLINTEND(readability-identifier-naming)
#endif // SERRATE_TEST_RUNTIME_CUDA_SHIM_CUDA_RUNTIME_H
