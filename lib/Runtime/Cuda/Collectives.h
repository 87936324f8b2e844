//===- Collectives.h - Collectives on device memory -------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_COLLECTIVES_H
#define SERRATE_LIB_RUNTIME_CUDA_COLLECTIVES_H

#include "Runtime/Cuda/Link.h"

namespace serrate::runtime::cuda {

/// Turns each collective into shipments of adjacent bytes, and kernels that
/// pack, unpack and combine them. So one card checks the very parcels that
/// NCCL would be given.
class Collectives final : public Transport {
public:
  explicit Collectives(Device &device) : device(device) {}

  SerrateStatus allReduce(SerrateContext &context, layout::AxesRef group,
                          std::span<const Reduction> reductions) override;
  SerrateStatus reduceScatter(SerrateContext &context, layout::AxesRef group,
                              const ReduceScatter &request) override;
  SerrateStatus move(SerrateContext &context, layout::AxesRef group,
                     const Movement &movement) override;

  /// As for a link. This must come before anything that waits for the stream.
  SerrateStatus drain();

private:
  /// Finds out where all devices are, once, and sets one of the two below.
  SerrateStatus connect();

  Device &device;
  std::unique_ptr<Link> link;
  std::unique_ptr<Transport> hostStaging;
};

std::unique_ptr<Transport> createHostStaging(Device &device);

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_COLLECTIVES_H
