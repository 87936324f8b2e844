//===- LibrariesTest.cpp - The real cuBLAS, NCCL and driver ---------------===//

#include "Runtime/Cuda/Libraries.h"
#include "Runtime/Cuda/Gpus.h"

#include <cuda.h>
#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#endif
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

using namespace serrate::runtime::cuda;

namespace serrate::test {

std::vector<int> listGpuCounts(int64_t devices) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    EXPECT_FALSE(std::getenv("SERRATE_REQUIRE_GPU")) << "there is no GPU";
    return {};
  }
  if (gpus == 1 || devices == 1)
    return {1};
  return {1, static_cast<int>(std::min<int64_t>(gpus, devices))};
}

namespace {

/// How a value of a type is passed.
template <typename T>
constexpr auto getPassing() {
  return std::tuple(std::is_pointer_v<T>, std::is_class_v<T>, sizeof(T));
}

template <typename Result, typename... Parameters>
constexpr auto getPassing(Result (*)(Parameters...)) {
  return std::array{getPassing<Result>(), getPassing<Parameters>()...};
}

#define ASSERT_DECLARES(member, function)                                      \
  static_assert(getPassing(decltype(member)()) ==                              \
                getPassing(decltype (&function)()))

ASSERT_DECLARES(DriverApi::getErrorString, cuGetErrorString);
ASSERT_DECLARES(DriverApi::getCurrentContext, cuCtxGetCurrent);
ASSERT_DECLARES(DriverApi::setCurrentContext, cuCtxSetCurrent);
ASSERT_DECLARES(DriverApi::moduleLoadData, cuModuleLoadData);
ASSERT_DECLARES(DriverApi::moduleUnload, cuModuleUnload);
ASSERT_DECLARES(DriverApi::moduleGetFunction, cuModuleGetFunction);
ASSERT_DECLARES(DriverApi::launchKernel, cuLaunchKernel);
static_assert(kSucceeded == CUDA_SUCCESS &&
              DriverApi::kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);

#ifdef CUBLAS_VERSION
ASSERT_DECLARES(BlasApi::getStatusString, cublasGetStatusString);
ASSERT_DECLARES(BlasApi::create, cublasCreate_v2);
ASSERT_DECLARES(BlasApi::destroy, cublasDestroy_v2);
ASSERT_DECLARES(BlasApi::setStream, cublasSetStream_v2);
ASSERT_DECLARES(BlasApi::setMathMode, cublasSetMathMode);
// An overload for old callers has another type of the last parameter but one.
using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t,
                                cublasOperation_t, int, int, int, const void *,
                                const void *, cudaDataType, int, long long,
                                const void *, cudaDataType, int, long long,
                                const void *, void *, cudaDataType, int,
                                long long, int, cublasComputeType_t,
                                cublasGemmAlgo_t);
static_assert(
    getPassing(decltype(BlasApi::gemmStridedBatched)()) ==
    getPassing(decltype(static_cast<Gemm>(cublasGemmStridedBatchedEx))()));
static_assert(kSucceeded == CUBLAS_STATUS_SUCCESS &&
              BlasApi::kAllocationFailed == CUBLAS_STATUS_ALLOC_FAILED &&
              BlasApi::kPlain == CUBLAS_OP_N &&
              BlasApi::kTransposed == CUBLAS_OP_T &&
              BlasApi::kF32 == CUDA_R_32F && BlasApi::kF64 == CUDA_R_64F &&
              BlasApi::kF16 == CUDA_R_16F && BlasApi::kBf16 == CUDA_R_16BF &&
              BlasApi::kComputeF32 == CUBLAS_COMPUTE_32F &&
              BlasApi::kComputeF64 == CUBLAS_COMPUTE_64F &&
              BlasApi::kNoNarrowReductions ==
                  CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION &&
              BlasApi::kDefaultAlgorithm == CUBLAS_GEMM_DEFAULT);

TEST(Libraries, CublasLoads) {
  std::string error;
  const BlasApi *api = BlasApi::load(error);
  ASSERT_TRUE(api) << error;
  EXPECT_STREQ(api->getStatusString(BlasApi::kAllocationFailed),
               "the resource allocation failed");
}
#endif

#ifdef NCCL_VERSION_CODE
ASSERT_DECLARES(NcclApi::getErrorString, ncclGetErrorString);
ASSERT_DECLARES(NcclApi::getUniqueId, ncclGetUniqueId);
ASSERT_DECLARES(NcclApi::commInitRankConfig, ncclCommInitRankConfig);
ASSERT_DECLARES(NcclApi::commGetAsyncError, ncclCommGetAsyncError);
ASSERT_DECLARES(NcclApi::commDestroy, ncclCommDestroy);
ASSERT_DECLARES(NcclApi::commAbort, ncclCommAbort);
ASSERT_DECLARES(NcclApi::groupStart, ncclGroupStart);
ASSERT_DECLARES(NcclApi::groupEnd, ncclGroupEnd);
ASSERT_DECLARES(NcclApi::send, ncclSend);
ASSERT_DECLARES(NcclApi::receive, ncclRecv);
ASSERT_DECLARES(NcclApi::allReduce, ncclAllReduce);
ASSERT_DECLARES(NcclApi::reduceScatter, ncclReduceScatter);
ASSERT_DECLARES(NcclApi::allGather, ncclAllGather);
static_assert(kSucceeded == ncclSuccess && NcclApi::kI8 == ncclInt8 &&
              NcclApi::kU8 == ncclUint8 && NcclApi::kI32 == ncclInt32 &&
              NcclApi::kU32 == ncclUint32 && NcclApi::kI64 == ncclInt64 &&
              NcclApi::kU64 == ncclUint64 && NcclApi::kF32 == ncclFloat32 &&
              NcclApi::kF64 == ncclFloat64 && NcclApi::kSum == ncclSum &&
              NcclApi::kProduct == ncclProd && NcclApi::kMax == ncclMax &&
              NcclApi::kMin == ncclMin &&
              NcclApi::kInProgress == ncclInProgress);
static_assert(
    offsetof(NcclApi::Config, magic) == offsetof(ncclConfig_t, magic) &&
    offsetof(NcclApi::Config, version) == offsetof(ncclConfig_t, version) &&
    offsetof(NcclApi::Config, isBlocking) == offsetof(ncclConfig_t, blocking));
constexpr ncclConfig_t kDefaultConfig = NCCL_CONFIG_INITIALIZER;
static_assert(NcclApi::Config().magic == kDefaultConfig.magic &&
              NcclApi::Config().version == NCCL_VERSION(2, 14, 0));

TEST(Libraries, NcclLoads) {
  std::string error;
  const NcclApi *api = NcclApi::load(error);
  ASSERT_TRUE(api) << error;
  EXPECT_STREQ(api->getErrorString(kSucceeded), "no error");
}
#endif

} // namespace
} // namespace serrate::test
