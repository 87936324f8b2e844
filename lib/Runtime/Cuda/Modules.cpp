//===- Modules.cpp - A program's kernels and constants --------------------===//
//
// Modules are loaded through the driver, as CUDA's runtime can do that only
// from release 12.8.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/Modules.h"

#include "Runtime/Cuda/Collectives.h"

#include <cstring>

namespace serrate::runtime::cuda {

std::string_view findPtxInFatbin(const void *image) {
  constexpr std::string_view kMagic = "\x50\xed\x55\xba";
  const auto *bytes = static_cast<const char *>(image);
  if (std::strncmp(bytes, kMagic.data(), kMagic.size()) != 0)
    return {};
  struct {
    uint32_t magic;
    uint16_t version, headerBytes;
    uint64_t payloadBytes;
  } header;
  std::memcpy(&header, image, sizeof header);
  std::string_view payload(bytes + header.headerBytes, header.payloadBytes);
  size_t start = payload.find("\n.version ");
  if (start == std::string_view::npos)
    return {};
  return payload.substr(start, payload.find('\0', start) - start);
}

Modules::~Modules() {
  for (auto &[image, module] : modules)
    if (module.handle)
      device.checkRelease(
          "CUDA",
          device.driver->describe(device.driver->moduleUnload(module.handle)));
}

/// A cubin needs a driver of the major release of the toolkit that made it, and
/// that toolkit may be newer than the runtime's. The PTX is of a version that
/// every driver for CUDA 12 can compile.
int Modules::load(void **module, const void *image) const {
  int status = device.driver->moduleLoadData(module, image);
  if (status == kSucceeded)
    return status;
  std::string ptx(findPtxInFatbin(image));
  return ptx.empty() ? status
                     : device.driver->moduleLoadData(module, ptx.c_str());
}

SerrateStatus Modules::check(const char *action, const char *name, int status) {
  if (status == kSucceeded)
    return SERRATE_OK;
  return device.context.fail(
      status == DriverApi::kOutOfMemory ? SERRATE_OUT_OF_MEMORY
                                        : SERRATE_DEVICE_ERROR,
      std::string("CUDA could not ") + action + " the kernel " + name + ": " +
          device.driver->describe(status));
}

SerrateStatus Modules::findConstant(Contents contents, int64_t bytes,
                                    void **memory) {
  if (bytes == 0)
    return SERRATE_OK;
  void *&known = constants[contents];
  if (!known) {
    void *block = nullptr;
    if (SerrateStatus status = device.allocate(bytes, &block))
      return status;
    if (SerrateStatus status =
            device.copy(block, contents.data, bytes, cudaMemcpyHostToDevice)) {
      device.free(block);
      return status;
    }
    device.keep(known = block);
  }
  *memory = known;
  return SERRATE_OK;
}

SerrateStatus Modules::findKernel(Contents image, const char *name,
                                  void *&kernel) {
  Module &module = modules[image];
  if (auto known = module.kernels.find(name); known != module.kernels.end()) {
    kernel = known->second;
    return SERRATE_OK;
  }
  // Loading may wait for the GPU, where nobody could tell it of a failure.
  if (SerrateStatus status = device.collectives->drain())
    return status;
  if (void *loaded = module.handle; !loaded) {
    if (SerrateStatus status = check("load", name, load(&loaded, image.data)))
      return status;
    module.handle = loaded;
  }
  if (SerrateStatus status =
          check("find", name,
                device.driver->moduleGetFunction(&kernel, module.handle, name)))
    return status;
  module.kernels.emplace(name, kernel);
  return SERRATE_OK;
}

SerrateStatus Modules::launch(Contents image, const char *name, int64_t blocks,
                              int64_t blockThreads,
                              std::span<const int64_t> arguments) {
  constexpr int64_t kMaxBlockThreads = 1024;
  if (blocks == 0)
    return SERRATE_OK;
  if (blockThreads < 1 || blockThreads > kMaxBlockThreads)
    return device.context.fail(SERRATE_INVALID_ARGUMENT,
                               "a CUDA block has 1 to 1024 threads, not " +
                                   std::to_string(blockThreads));
  if (SerrateStatus status = device.checkGrid(blocks))
    return status;
  // Unlike the runtime, the driver doesn't bind a new thread to its GPU.
  if (SerrateStatus status = device.makeCurrent())
    return status;
  void *kernel = nullptr;
  if (SerrateStatus status = findKernel(image, name, kernel))
    return status;
  int64_t *fault = device.workspace->faults.generated;
  parameters.assign(1, static_cast<void *>(&fault));
  for (const int64_t &argument : arguments)
    parameters.push_back(const_cast<int64_t *>(&argument));
  return check(
      "launch", name,
      device.driver->launchKernel(kernel, static_cast<unsigned>(blocks), 1, 1,
                                  static_cast<unsigned>(blockThreads), 1, 1, 0,
                                  device.stream(), parameters.data(), nullptr));
}

} // namespace serrate::runtime::cuda
