//===- StreamCourier.cpp - A second stream for collectives ----------------===//

#include "Runtime/Cuda/StreamCourier.h"

#include <utility>

namespace serrate::runtime::cuda {

static constexpr char orderAction[] = "order its streams";

SerrateStatus StreamCourier::record(cudaStream_t on, cudaEvent_t &event) {
  if (spareEvents.empty()) {
    if (SerrateStatus status = device.check(
            orderAction,
            cudaEventCreateWithFlags(&event, cudaEventDisableTiming)))
      return status;
    spareEvents.push_back(event);
  }
  event = spareEvents.back();
  return device.check(orderAction, cudaEventRecord(event, on));
}

SerrateStatus StreamCourier::start(SerrateContext &context, int64_t ticket,
                                   Job job) {
  // The host's own collectives have no stream.
  if (!context.transport)
    return job(context);
  cudaEvent_t event = nullptr;
  if ((!stream && device.check("create a stream", cudaStreamCreate(&stream))) ||
      record(device.stream(), event) ||
      device.check(orderAction, cudaStreamWaitEvent(stream, event, 0)))
    return context.status;
  void *callers = std::exchange(context.stream, stream);
  isEnqueuing = true;
  job(context);
  isEnqueuing = false;
  context.stream = callers;
  // Even a job that has failed may have enqueued work on the caller's buffers.
  if (record(stream, event) == SERRATE_OK) {
    spareEvents.pop_back();
    ends.emplace_back(ticket, event);
  } else {
    device.check(orderAction, cudaStreamSynchronize(stream));
  }
  return context.status;
}

SerrateStatus StreamCourier::await(SerrateContext &, int64_t ticket) {
  cudaError_t error = cudaSuccess;
  for (; !isEnqueuing && !ends.empty() && ends.front().first <= ticket;
       ends.pop_front()) {
    cudaEvent_t event = spareEvents.emplace_back(ends.front().second);
    if (error == cudaSuccess)
      error = cudaStreamWaitEvent(device.stream(), event, 0);
    // The host then keeps the order by waiting.
    if (error != cudaSuccess)
      std::ignore = cudaEventSynchronize(event);
  }
  return device.check(orderAction, error);
}

void StreamCourier::release() {
  for (auto [ticket, event] : std::exchange(ends, {}))
    spareEvents.push_back(event);
  for (cudaEvent_t event : std::exchange(spareEvents, {}))
    device.checkRelease(cudaEventDestroy(event));
  if (stream)
    device.checkRelease(cudaStreamDestroy(std::exchange(stream, nullptr)));
}

} // namespace serrate::runtime::cuda
