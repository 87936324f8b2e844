//===- StreamCourier.h - A second stream for collectives --------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_STREAMCOURIER_H
#define SERRATE_LIB_RUNTIME_CUDA_STREAMCOURIER_H

#include "Runtime/Cuda/Device.h"

#include <deque>

namespace serrate::runtime::cuda {

/// The host enqueues a job at once, but on a stream of its own. Events order
/// that after the work so far, and later work after it.
class StreamCourier final : public Courier {
public:
  explicit StreamCourier(Device &device) : device(device) {}

  SerrateStatus start(SerrateContext &context, int64_t ticket,
                      Job job) override;
  SerrateStatus await(SerrateContext &context, int64_t ticket) override;

  /// Destroys the stream and the events, on the current GPU.
  void release();

private:
  SerrateStatus record(cudaStream_t on, cudaEvent_t &event);

  Device &device;
  cudaStream_t stream = nullptr;
  /// The event after each job that has not been awaited.
  std::deque<std::pair<int64_t, cudaEvent_t>> ends;
  std::vector<cudaEvent_t> spareEvents;
  /// Whether the context's stream is this one for the moment.
  bool isEnqueuing = false;
};

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_STREAMCOURIER_H
