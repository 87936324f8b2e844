//===- Device.h - What a context keeps on its GPU ---------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_DEVICE_H
#define SERRATE_LIB_RUNTIME_CUDA_DEVICE_H

#include "Runtime/Context.h"
#include "Runtime/Kernels/Problems.h"
#include "serrate/Runtime/Cuda.h"

#include <cuda_runtime.h>

#include <unordered_map>
#include <vector>

// Tests under ThreadSanitizer need smaller blocks.
#ifndef SERRATE_CUDA_BLOCK_THREADS
#define SERRATE_CUDA_BLOCK_THREADS 256
#endif

namespace serrate::runtime::cuda {

constexpr int kBlockThreads = SERRATE_CUDA_BLOCK_THREADS;
constexpr int kMaxScanBlocks = 1 << 16;
constexpr int kScanWords = 2 * kMaxScanBlocks;

/// The type of CUDA's 64-bit atomics.
using Word = unsigned long long;

/// A fault's priority holds its launch's number in these top bits. Launches
/// past the last share its number.
constexpr int kLaunchShift = 44;
constexpr Word kLastLaunch = (Word{1} << (64 - kLaunchShift)) - 2;

/// The jagged kernels' earliest fault since the last synchronisation.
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

/// A jagged kernel records nothing after a generated one has, so where there
/// are both, its fault is the earlier.
struct Faults {
  FaultRecord jagged;
  int64_t generated[SERRATE_CUDA_FAULT_WORDS];
  /// It lies here so that one copy fetches it with the faults.
  Word multiplyAdds;
};

/// Through this the blocks of a scan pass on their sums; see LookBack.h.
struct ScanState {
  Word nextTurn;
  Word slots[kScanWords];
};

struct Workspace {
  Faults faults;
  /// The source of a copy that clears.
  Word zero;
  ScanState scan;
};

/// What every kernel is given first.
struct Launch {
  Workspace *workspace;
  /// Counts from the last synchronisation.
  Word number;
};

class Blas;
class Collectives;
class Modules;
class StreamCourier;
struct DriverApi;

class Device final : public Accelerator {
public:
  /// The context's device, or null once the context has been told why not.
  static Device *of(SerrateContext &context);
  static SerrateStatus attach(SerrateContext &context, int64_t gpu);
  /// Fails the context unless there is a GPU, and leaves every GPU alone.
  static SerrateStatus countGpus(SerrateContext &context, int &count);

  explicit Device(SerrateContext &context);
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device() override;

  SerrateStatus allocate(int64_t bytes, void **memory);
  SerrateStatus free(void *memory);
  /// Only the device's own end frees this block from now on.
  void keep(void *memory) { allocations[memory].serial = kKept; }
  uint64_t mark() const override { return lastSerial; }
  void freeAllSince(uint64_t mark) override;
  int64_t getPeakBytes() const override { return peakBytes; }

  /// Lets another GPU of this process use the pool's memory, if it can reach
  /// it.
  SerrateStatus shareWith(int peer);

  SerrateStatus copy(void *to, const void *from, int64_t bytes,
                     cudaMemcpyKind kind);
  SerrateStatus wait();
  void waitAfterFailure() override;
  /// Waits, and reports the first fault.
  SerrateStatus synchronize();

  void setLocation(const char *location);

  template <typename... Parameters>
  SerrateStatus launch(int64_t blocks, void (*kernel)(Launch, Parameters...),
                       const Parameters &...arguments) {
    if (SerrateStatus status = checkGrid(blocks))
      return status;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(kBlockThreads);
    config.stream = stream();
    Launch launch{workspace, launches};
    launches = lesser(launches + 1, kLastLaunch);
    return check("launch a kernel",
                 cudaLaunchKernelEx(&config, kernel, launch, arguments...));
  }
  SerrateStatus checkGrid(int64_t blocks);

  /// Fails the context, unless `error` is success.
  SerrateStatus check(const char *action, cudaError_t error);
  /// The same where there is no call to fail: it tells stderr.
  void checkRelease(const char *library, const char *errorOrNull) const;
  void checkRelease(cudaError_t error) const;

  SerrateStatus makeCurrent();
  cudaStream_t stream() const {
    return static_cast<cudaStream_t>(context.stream);
  }

  SerrateContext &context;
  const DriverApi *driver = nullptr;
  int ordinal = 0;
  Workspace *workspace = nullptr;
  /// Enough blocks to keep every multiprocessor busy.
  int64_t busyBlocks = 1;
  /// A longer scan gives each block several tiles.
  int64_t maxScanBlocks = kMaxScanBlocks;

  std::unique_ptr<Blas> blas;
  std::unique_ptr<Collectives> collectives;
  std::unique_ptr<Modules> modules;
  std::shared_ptr<StreamCourier> courier;

private:
  static constexpr uint64_t kKept = 0;

  /// Makes the GPU current, unless that is left to the caller.
  SerrateStatus select();
  SerrateStatus loadDriver();
  SerrateStatus initialize();
  SerrateStatus report(const Faults &faults);

  bool isAttached = false;
  cudaStream_t ownStream = nullptr;
  /// After some errors every later call fails too.
  bool hasFailed = false;

  /// The workspace's number at the last synchronisation.
  Word countedMultiplyAdds = 0;
  Word launches = 0;
  /// Each holds from the launch of its number on.
  std::vector<std::pair<Word, const char *>> locations;

  /// Null where the device has no stream-ordered allocator.
  cudaMemPool_t pool = nullptr;
  struct Block {
    /// Counts from 1, or is kKept.
    uint64_t serial;
    int64_t bytes;
  };
  std::unordered_map<void *, Block> allocations;
  uint64_t lastSerial = 0;
  int64_t liveBytes = 0;
  int64_t peakBytes = 0;
};

/// The blocks that an operation needs only until its work is enqueued.
class Scratch {
public:
  explicit Scratch(Device &device) : device(device) {}
  Scratch(const Scratch &) = delete;
  ~Scratch() {
    for (void *block : blocks)
      device.free(block);
  }

  SerrateStatus allocate(int64_t bytes, char *&memory) {
    SerrateStatus status = device.allocate(bytes, &blocks.emplace_back());
    memory = static_cast<char *>(blocks.back());
    return status;
  }

private:
  Device &device;
  std::vector<void *> blocks;
};

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_DEVICE_H
