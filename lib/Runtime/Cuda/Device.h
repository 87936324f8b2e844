//===- Device.h - What a context keeps on its GPU ---------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_DEVICE_H
#define SERRATE_LIB_RUNTIME_CUDA_DEVICE_H

#include "Runtime/Context.h"
#include "Runtime/Kernels/Problems.h"

#include <cuda_runtime.h>

#include <unordered_set>

// Tests under ThreadSanitizer need smaller blocks.
#ifndef SERRATE_CUDA_BLOCK_THREADS
#define SERRATE_CUDA_BLOCK_THREADS 256
#endif

namespace serrate::runtime::cuda {

constexpr int kBlockThreads = SERRATE_CUDA_BLOCK_THREADS;
constexpr int kMaxScanBlocks = 1 << 16;

/// The type of CUDA's 64-bit atomics.
using Word = unsigned long long;

/// The earliest fault since the last synchronisation.
struct FaultRecord {
  /// Higher for an earlier fault, and 0 for none.
  Word priority;
  Word lock;
  Word kind;
  Word operand;
  Word index;
  Word value;
  Word other;
};

/// Through this the blocks of a scan pass on their sums. It is all zeros
/// between launches.
struct ScanState {
  Word startedBlocks;
  Word finishedBlocks;
  Word slots[2 * kMaxScanBlocks];
};

struct Workspace {
  FaultRecord fault;
  ScanState scan;
};

/// What every kernel is given first.
struct Launch {
  Workspace *workspace;
  /// Counts from the last synchronisation.
  Word number;
};

class Device {
public:
  /// The context's device, or null once the context has been told why not.
  static Device *of(SerrateContext &context);

  explicit Device(SerrateContext &context) : context(context) {}
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device();

  SerrateStatus allocate(int64_t bytes, void **memory);
  SerrateStatus free(void *memory);
  SerrateStatus copy(void *to, const void *from, int64_t bytes,
                     cudaMemcpyKind kind);
  SerrateStatus synchronize();

  template <typename... Parameters>
  SerrateStatus launch(int64_t blocks, void (*kernel)(Launch, Parameters...),
                       const Parameters &...arguments) {
    if (blocks > INT32_MAX)
      return context.fail(SERRATE_INVALID_ARGUMENT,
                          "a tensor is too large for one CUDA grid");
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(kBlockThreads);
    config.stream = stream();
    return check("launch a kernel",
                 cudaLaunchKernelEx(&config, kernel,
                                    Launch{workspace, launches++},
                                    arguments...));
  }

  /// Enough blocks to keep every multiprocessor busy.
  int64_t busyBlocks = 1;
  /// A longer scan gives each block several tiles.
  int64_t maxScanBlocks = kMaxScanBlocks;

private:
  SerrateStatus initialize();
  SerrateStatus check(const char *action, cudaError_t error);
  cudaStream_t stream() const {
    return static_cast<cudaStream_t>(context.stream);
  }

  SerrateContext &context;
  Workspace *workspace = nullptr;
  Word launches = 0;
  /// Null where the device has no stream-ordered allocator.
  cudaMemPool_t pool = nullptr;
  std::unordered_set<void *> allocations;
};

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_DEVICE_H
