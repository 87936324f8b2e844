//===- Libraries.h - The driver, cuBLAS and NCCL ----------------*- C++ -*-===//
//
// Each is loaded when it is first needed, so a program starts without it. What
// the runtime uses of their ABIs is declared here, so it also builds without
// their headers. LibrariesTest.cpp holds these declarations to those headers.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_LIBRARIES_H
#define SERRATE_LIB_RUNTIME_CUDA_LIBRARIES_H

#include <cuda_runtime.h>

#include <climits>
#include <string>

namespace serrate::runtime::cuda {

/// Every function of the three returns this for success.
constexpr int kSucceeded = 0;

struct DriverApi {
  /// Null, with the cause in `error`, if the library can't be loaded.
  static const DriverApi *load(std::string &error);

  static constexpr int kOutOfMemory = 2;

  /// Null for success.
  const char *describe(int status) const {
    const char *text = nullptr;
    if (status != kSucceeded && getErrorString(status, &text) != kSucceeded)
      return "an unknown error";
    return text;
  }

  int (*getErrorString)(int status, const char **text);
  int (*getCurrentContext)(void **context);
  int (*setCurrentContext)(void *context);
  int (*moduleLoadData)(void **module, const void *image);
  int (*moduleUnload)(void *module);
  int (*moduleGetFunction)(void **function, void *module, const char *name);
  int (*launchKernel)(void *function, unsigned gridX, unsigned gridY,
                      unsigned gridZ, unsigned blockX, unsigned blockY,
                      unsigned blockZ, unsigned sharedBytes,
                      cudaStream_t stream, void **parameters, void **extra);
};

struct BlasApi {
  static const BlasApi *load(std::string &error);

  static constexpr int kAllocationFailed = 3;
  static constexpr int kPlain = 0, kTransposed = 1;
  static constexpr int kF32 = 0, kF64 = 1, kF16 = 2, kBf16 = 14;
  static constexpr int kComputeF32 = 68, kComputeF64 = 70;
  static constexpr int kNoNarrowReductions = 16;
  static constexpr int kDefaultAlgorithm = -1;

  const char *(*getStatusString)(int status);
  int (*create)(void **handle);
  int (*destroy)(void *handle);
  int (*setStream)(void *handle, cudaStream_t stream);
  int (*setMathMode)(void *handle, int mode);
  int (*gemmStridedBatched)(void *handle, int aOperation, int bOperation, int m,
                            int n, int k, const void *alpha, const void *a,
                            int aType, int lda, long long aStride,
                            const void *b, int bType, int ldb,
                            long long bStride, const void *beta, void *c,
                            int cType, int ldc, long long cStride,
                            int batchCount, int computeType, int algorithm);
};

struct NcclApi {
  static const NcclApi *load(std::string &error);

  struct UniqueId {
    char bytes[128];
  };
  /// The first version of ncclConfig_t. Later releases read only `size` bytes,
  /// and give their newer fields the defaults.
  struct Config {
    size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = 21400;
    int isBlocking = 1;
    /// This is where release 2.17 put its next field; INT_MIN leaves it unset.
    int padding = INT_MIN;
  };
  /// A call on a communicator that doesn't block is still at work.
  static constexpr int kInProgress = 7;
  /// Each unsigned type follows its signed one.
  static constexpr int kI8 = 0, kU8 = 1, kI32 = 2, kU32 = 3, kI64 = 4, kU64 = 5,
                       kF32 = 7, kF64 = 8;
  static constexpr int kSum = 0, kProduct = 1, kMax = 2, kMin = 3;

  const char *(*getErrorString)(int status);
  int (*getUniqueId)(UniqueId *id);
  int (*commInitRankConfig)(void **communicator, int ranks, UniqueId id,
                            int rank, Config *config);
  int (*commGetAsyncError)(void *communicator, int *status);
  int (*commDestroy)(void *communicator);
  int (*commAbort)(void *communicator);
  int (*groupStart)();
  int (*groupEnd)();
  int (*send)(const void *input, size_t count, int type, int peer,
              void *communicator, cudaStream_t stream);
  int (*receive)(void *output, size_t count, int type, int peer,
                 void *communicator, cudaStream_t stream);
  int (*allReduce)(const void *input, void *output, size_t count, int type,
                   int operation, void *communicator, cudaStream_t stream);
  int (*reduceScatter)(const void *input, void *output, size_t outputCount,
                       int type, int operation, void *communicator,
                       cudaStream_t stream);
  int (*allGather)(const void *input, void *output, size_t inputCount, int type,
                   void *communicator, cudaStream_t stream);
};

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_LIBRARIES_H
