//===- Controls.h - What tests can ask of the stand-in ----------*- C++ -*-===//

#ifndef SERRATE_TEST_RUNTIME_CUDA_SHIM_CONTROLS_H
#define SERRATE_TEST_RUNTIME_CUDA_SHIM_CONTROLS_H

#include "cuda_runtime.h"

#include <functional>
#include <vector>

namespace shim {

/// What the host has asked of the devices. With SERRATE_SHIM_STATS set, this is
/// printed at exit.
struct Counts {
  int launches = 0;
  /// From the system, which a pool asks only when it has too little.
  int allocations = 0;
  int synchronizations = 0;
  int uploads = 0;
  /// The copy of the fault record that ends a synchronisation is not counted.
  int downloads = 0;
  int moduleLoads = 0;
  int blasCalls = 0;
  int ncclCollectives = 0;
  int ncclSends = 0;
};
extern Counts counts;

int64_t getLiveBytes();

/// Also repairs every GPU. At first there are SERRATE_SHIM_GPUS of them, or
/// one.
void setGpuCount(int count);
/// At first NCCL is installed unless SERRATE_SHIM_NO_NCCL is set.
extern bool hasNccl;
extern bool hasBlas;
/// A driver that is older than the toolkit refuses a fatbin's cubins. At first
/// it is older if SERRATE_SHIM_OLD_DRIVER is set.
extern bool hasOldDriver;

/// The GPUs on which this process has made a CUDA context since their count was
/// set. Selecting a GPU makes one, and so does using it.
std::vector<int> listGpusInUse();

/// Has this thread's `number`th call from now fail, be it to CUDA, cuBLAS or
/// NCCL; 0 is none. Returns how many calls the last such failure was away.
int failCall(int number);
/// Has the stream's GPU meet an illegal address, before the work of the next
/// call to NCCL. All later calls on that GPU fail.
void crashInNccl(cudaStream_t stream);
/// Has NCCL fail to connect the rank on this GPU, before that rank has told the
/// others anything. -1 is no GPU.
void failNcclSetUp(int gpu);
/// Holds up the stream's later work until `isReleased`.
void holdStream(cudaStream_t stream, std::function<bool()> isReleased);

/// Device memory on the current GPU whose storage is the caller's, until
/// cudaFree.
void *mapToDevice(void *storage, size_t bytes);

} // namespace shim

#endif // SERRATE_TEST_RUNTIME_CUDA_SHIM_CONTROLS_H
