//===- Modules.h - A program's kernels and constants ------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_MODULES_H
#define SERRATE_LIB_RUNTIME_CUDA_MODULES_H

#include "Runtime/Cuda/Device.h"
#include "Runtime/Cuda/Libraries.h"

#include <span>
#include <string_view>

namespace serrate::runtime::cuda {

/// The PTX that `serrate compile` puts in a fatbin, beside the cubins. It is
/// empty if `image` is no such fatbin.
std::string_view findPtxInFatbin(const void *image);

/// Puts each on the GPU when it is first used, and keeps it there.
class Modules {
public:
  /// An address alone won't do: a program may be unloaded, and another take its
  /// place, while the context lives.
  struct Contents {
    const void *data;
    uint64_t digest;
    auto operator<=>(const Contents &) const = default;
  };

  explicit Modules(Device &device) : device(device) {}
  ~Modules();

  SerrateStatus findConstant(Contents contents, int64_t bytes, void **memory);
  SerrateStatus launch(Contents image, const char *name, int64_t blocks,
                       int64_t blockThreads,
                       std::span<const int64_t> arguments);

private:
  struct Module {
    void *handle = nullptr;
    std::map<std::string, void *, std::less<>> kernels;
  };

  SerrateStatus findKernel(Contents image, const char *name, void *&kernel);
  int load(void **module, const void *image) const;
  SerrateStatus check(const char *action, const char *name, int status);

  Device &device;
  std::map<Contents, Module> modules;
  std::map<Contents, void *> constants;
  std::vector<void *> parameters;
};

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_MODULES_H
