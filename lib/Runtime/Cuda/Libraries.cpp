//===- Libraries.cpp - Loading the driver, cuBLAS and NCCL ----------------===//

#include "Runtime/Cuda/Libraries.h"

#include <dlfcn.h>

namespace serrate::runtime::cuda {
namespace {

/// A library that stays loaded. It is looked for where the system looks, which
/// finds a copy that the process has already, and then in the toolkit.
class Library {
public:
  explicit Library(const std::string &name) : name(name) {
    handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle)
      return;
    std::string why = dlerror();
    handle = dlopen((SERRATE_CUDA_LIBRARY_FOLDER "/" + name).c_str(),
                    RTLD_NOW | RTLD_LOCAL);
    if (!handle)
      error = why + "; install it, or add its folder to LD_LIBRARY_PATH";
  }

  template <typename Function>
  void find(Function *&function, const char *symbol) {
    if (!handle)
      return;
    function = reinterpret_cast<Function *>(dlsym(handle, symbol));
    if (!function && error.empty())
      error = name + " is too old: it has no " + symbol;
  }

  std::string error;

private:
  std::string name;
  void *handle;
};

template <typename Api, typename Fill>
const Api *loadOnce(const std::string &name, std::string &error, Fill fill) {
  static Api api;
  static const std::string failure = [&] {
    Library library(name);
    fill(library, api);
    return library.error;
  }();
  error = failure;
  return failure.empty() ? &api : nullptr;
}

} // namespace

const DriverApi *DriverApi::load(std::string &error) {
  return loadOnce<DriverApi>(
      "libcuda.so.1", error, [](Library &library, DriverApi &api) {
        library.find(api.getErrorString, "cuGetErrorString");
        library.find(api.getCurrentContext, "cuCtxGetCurrent");
        library.find(api.setCurrentContext, "cuCtxSetCurrent");
        library.find(api.moduleLoadData, "cuModuleLoadData");
        library.find(api.moduleUnload, "cuModuleUnload");
        library.find(api.moduleGetFunction, "cuModuleGetFunction");
        library.find(api.launchKernel, "cuLaunchKernel");
      });
}

const BlasApi *BlasApi::load(std::string &error) {
  return loadOnce<BlasApi>(
      "libcublas.so." + std::to_string(CUDART_VERSION / 1000), error,
      [](Library &library, BlasApi &api) {
        library.find(api.getStatusString, "cublasGetStatusString");
        library.find(api.create, "cublasCreate_v2");
        library.find(api.destroy, "cublasDestroy_v2");
        library.find(api.setStream, "cublasSetStream_v2");
        library.find(api.setMathMode, "cublasSetMathMode");
        library.find(api.gemmStridedBatched, "cublasGemmStridedBatchedEx");
      });
}

const NcclApi *NcclApi::load(std::string &error) {
  return loadOnce<NcclApi>(
      "libnccl.so.2", error, [](Library &library, NcclApi &api) {
        library.find(api.getErrorString, "ncclGetErrorString");
        library.find(api.getUniqueId, "ncclGetUniqueId");
        library.find(api.commInitRankConfig, "ncclCommInitRankConfig");
        library.find(api.commGetAsyncError, "ncclCommGetAsyncError");
        library.find(api.commDestroy, "ncclCommDestroy");
        library.find(api.commAbort, "ncclCommAbort");
        library.find(api.groupStart, "ncclGroupStart");
        library.find(api.groupEnd, "ncclGroupEnd");
        library.find(api.send, "ncclSend");
        library.find(api.receive, "ncclRecv");
        library.find(api.allReduce, "ncclAllReduce");
        library.find(api.reduceScatter, "ncclReduceScatter");
        library.find(api.allGather, "ncclAllGather");
      });
}

} // namespace serrate::runtime::cuda
