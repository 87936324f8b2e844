//===- Driver.cpp - A stand-in for the driver's modules -------------------===//

#include "Ptx.h"
#include "Runtime/Cuda/Modules.h"

using serrate::runtime::cuda::DriverApi;

namespace shim {
namespace {

constexpr int kInvalidValue = 1, kInvalidImage = 200, kNotFound = 500;

struct Function {
  int gpu;
  std::shared_ptr<const ptx::Kernel> kernel;
};

struct Module {
  int gpu;
  ptx::Module source;
  std::deque<Function> functions;
};

/// The text of PTX, or of that which a fatbin holds uncompressed. It is empty
/// if the driver would refuse the image.
std::string_view findPtx(const void *image) {
  std::string_view ptx = serrate::runtime::cuda::findPtxInFatbin(image);
  if (ptx.empty()) {
    const auto *text = static_cast<const char *>(image);
    return std::strstr(text, ".version") ? text : "";
  }
  if (std::bit_cast<uintptr_t>(image) % 8 != 0)
    die("a fatbin is not aligned to 8 bytes");
  return hasOldDriver ? "" : ptx;
}

/// A context's handle is its GPU's flag.
int getCurrentContext(void **context) {
  *context = isThreadBound ? &Machine::get().hasContext[currentGpu] : nullptr;
  return 0;
}

int setCurrentContext(void *context) {
  isThreadBound = context != nullptr;
  currentGpu = context ? static_cast<int>(static_cast<bool *>(context) -
                                          Machine::get().hasContext)
                       : 0;
  return 0;
}

int loadModule(void **module, const void *image) {
  Call call;
  if (cudaError_t error = call.getError())
    return error;
  std::string_view text = findPtx(image);
  if (text.empty())
    return kInvalidImage;
  ++counts.moduleLoads;
  *module = new Module{currentGpu, ptx::Module(text)};
  return 0;
}

int findFunction(void **function, void *opaque, const char *name) {
  Call call;
  if (cudaError_t error = call.getError())
    return error;
  auto &module = *static_cast<Module *>(opaque);
  std::shared_ptr<const ptx::Kernel> kernel = module.source.translate(name);
  if (!kernel)
    return kNotFound;
  *function = &module.functions.emplace_back(Function{module.gpu, kernel});
  return 0;
}

int launchKernel(void *opaque, unsigned blocks, unsigned gridY, unsigned gridZ,
                 unsigned threads, unsigned blockY, unsigned blockZ,
                 unsigned sharedBytes, cudaStream_t stream, void **parameters,
                 void **extra) {
  Call call;
  if (cudaError_t error = call.getError())
    return error;
  const auto &[gpu, kernel] = *static_cast<Function *>(opaque);
  if (gpu != currentGpu)
    die("a kernel is launched while another GPU is current");
  if (gridY * gridZ * blockY * blockZ != 1 || sharedBytes > 0 || extra)
    die("only one dimension, and static shared memory, are modelled");
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 ||
      threads > kernel->maxThreads ||
      (kernel->requiredThreads != 0 && threads != kernel->requiredThreads))
    return kInvalidValue;
  std::string frame(kernel->frameBytes, '\xff');
  for (ptx::Variable parameter : kernel->parameters)
    std::memcpy(&frame[parameter.address], *parameters++, parameter.bytes);
  ++counts.launches;
  call.machine.enqueue(call.machine.resolve(stream), "a generated kernel",
                       [=, kernel = kernel](Work &work) {
                         ptx::run(*kernel, work, blocks, threads, frame);
                         return true;
                       });
  return 0;
}

constexpr DriverApi kApi{
    .getErrorString =
        [](int status, const char **text) {
          *text = status == kInvalidImage ? "device kernel image is invalid"
                  : status == kNotFound
                      ? "named symbol not found"
                      : cudaGetErrorString(static_cast<cudaError_t>(status));
          return 0;
        },
    .getCurrentContext = getCurrentContext,
    .setCurrentContext = setCurrentContext,
    .moduleLoadData = loadModule,
    .moduleUnload =
        [](void *module) {
          delete static_cast<Module *>(module);
          return 0;
        },
    .moduleGetFunction = findFunction,
    .launchKernel = launchKernel};

} // namespace
} // namespace shim

const DriverApi *DriverApi::load(std::string &) { return &shim::kApi; }
