//===- NcclLink.cpp - Shipments over NCCL ---------------------------------===//
//
// NCCL's kernels spin until their peers' arrive, so a device enqueues one only
// after a roll call has shown that all will. If NCCL or a GPU fails even so,
// everybody aborts their communicators, which ends those kernels.
//
// NCCL also waits for the peers on the host, whenever it connects them. Its
// communicators are therefore of the kind that doesn't block: a call returns at
// once, and the device polls for its end, where it can hear of a failure.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/Libraries.h"
#include "Runtime/Cuda/Link.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <thread>

using namespace serrate::layout;

namespace serrate::runtime::cuda {
namespace {

struct Operation {
  int type;
  int code;
};

/// NCCL would round 16-bit floats after each term, leaves open what NaN does in
/// a maximum, and has no i16 and no bitwise operations.
std::optional<Operation> findOperation(SerrateElementType type,
                                       SerrateCombiner combiner) {
  static const std::map<SerrateElementType, int> types{
      {SERRATE_F64, NcclApi::kF64},
      {SERRATE_F32, NcclApi::kF32},
      {SERRATE_I8, NcclApi::kI8},
      {SERRATE_I32, NcclApi::kI32},
      {SERRATE_I64, NcclApi::kI64}};
  auto found = types.find(type);
  if (found == types.end())
    return std::nullopt;
  int code = found->second;
  if (combiner == SERRATE_SUM || combiner == SERRATE_PRODUCT)
    return {
        {code, combiner == SERRATE_SUM ? NcclApi::kSum : NcclApi::kProduct}};
  if (type == SERRATE_F64 || type == SERRATE_F32)
    return std::nullopt;
  switch (combiner) {
  case SERRATE_MAX:
    return {{code, NcclApi::kMax}};
  case SERRATE_MIN:
    return {{code, NcclApi::kMin}};
  case SERRATE_UMAX:
    return {{code + 1, NcclApi::kMax}};
  case SERRATE_UMIN:
    return {{code + 1, NcclApi::kMin}};
  default:
    return std::nullopt;
  }
}

class NcclLink final : public Link {
public:
  NcclLink(Device &device, const NcclApi &api)
      : device(device), context(device.context), api(api) {}
  ~NcclLink() override {
    release(context.communicator->isAbandoned() ? api.commAbort
                                                : api.commDestroy);
  }

  bool isNative(SerrateElementType type,
                SerrateCombiner combiner) const override {
    return findOperation(type, combiner).has_value();
  }

  SerrateStatus ship(AxesRef axes, const Shipment &shipment) override {
    if (context.communicator->isAbandoned())
      return giveUpForPeer();
    void *group = nullptr;
    if (SerrateStatus status = findGroup(axes, group))
      return status;
    if (SerrateStatus status = callRoll(context, axes, shipment))
      return status;
    isBusy = true;
    if (SerrateStatus status = enqueue(group, axes, shipment))
      return status;
    // After this meeting every member has launched its kernel, so the kernels
    // end whatever the hosts do next. Any call of CUDA's may wait for the GPU.
    // A thread would then hold a lock that another needs for its launch, and a
    // rank might keep back a message that another awaits in the roll call.
    return sumOnHost(context, axes, {});
  }

  SerrateStatus drain() override {
    while (isBusy) {
      cudaError_t state = cudaStreamQuery(device.stream());
      if (state != cudaSuccess && state != cudaErrorNotReady) {
        SerrateStatus status = device.check("finish its work", state);
        giveUp();
        return status;
      }
      // Aborting also ends kernels, but with their work undone.
      if (context.communicator->isAbandoned())
        return giveUpForPeer();
      for (const auto &[axes, group] : groups)
        if (int status = getState(group))
          return check("communicate", status);
      isBusy = state == cudaErrorNotReady;
      if (isBusy)
        letOthersWork();
    }
    return SERRATE_OK;
  }

private:
  SerrateStatus check(const char *action, int status) {
    if (status == kSucceeded)
      return SERRATE_OK;
    context.fail(SERRATE_DEVICE_ERROR, std::string("NCCL could not ") + action +
                                           ": " + api.getErrorString(status));
    giveUp();
    return SERRATE_DEVICE_ERROR;
  }

  int getState(void *group) const {
    int state = kSucceeded;
    int status = api.commGetAsyncError(group, &state);
    return status != kSucceeded ? status : state;
  }

  /// Some MPI libraries move a message only during calls on its sender, and the
  /// device that this one waits for may be waiting for that message.
  void letOthersWork() const {
    context.communicator->makeProgress();
    std::this_thread::yield();
  }

  /// Waits for the end of a call on `group` that has returned `status`. Until
  /// then its kernel is not in the stream, and the group takes no other call.
  SerrateStatus await(const char *action, void *group, int status) {
    while (status == NcclApi::kInProgress) {
      if (context.communicator->isAbandoned())
        return giveUpForPeer();
      letOthersWork();
      status = getState(group);
    }
    return check(action, status);
  }

  void release(int (*how)(void *)) {
    for (const auto &[axes, group] : groups)
      if (int status = how(group))
        device.checkRelease("NCCL", api.getErrorString(status));
    groups.clear();
  }

  void giveUp() {
    context.communicator->abandon(context.message);
    release(api.commAbort);
    isBusy = false;
  }

  SerrateStatus giveUpForPeer() {
    context.fail(SERRATE_PEER_FAILED,
                 "NCCL or a GPU has failed, so these contexts can't "
                 "communicate any more; create new ones");
    giveUp();
    return SERRATE_PEER_FAILED;
  }

  /// The communicator in which each member's rank is its index.
  SerrateStatus findGroup(AxesRef axes, void *&group) {
    for (const auto &[known, handle] : groups) {
      if (std::ranges::equal(known, axes)) {
        group = handle;
        return SERRATE_OK;
      }
    }
    // Setting up may wait for the GPU, where nobody could tell it of a failure.
    if (SerrateStatus status = drain())
      return status;
    int64_t rank = indexInGroup(axes, context.deviceIndex);
    NcclApi::UniqueId id{};
    if (rank == 0)
      if (SerrateStatus status = check("start", api.getUniqueId(&id)))
        return status;
    auto words = std::bit_cast<std::array<uint64_t, sizeof id / 8>>(id);
    if (SerrateStatus status = sumOnHost(context, axes, words))
      return status;
    NcclApi::Config config{.isBlocking = 0};
    int status =
        api.commInitRankConfig(&group, static_cast<int>(groupSize(axes)),
                               std::bit_cast<NcclApi::UniqueId>(words),
                               static_cast<int>(rank), &config);
    // One that is not connected yet must be aborted too.
    if (group)
      groups.emplace_back(Axes(axes.begin(), axes.end()), group);
    return await("connect the devices", group,
                 status == kSucceeded ? getState(group) : status);
  }

  static bool hasFailed(int status) {
    return status != kSucceeded && status != NcclApi::kInProgress;
  }

  /// Makes the calls of `body`, which returns a status, progress together.
  template <typename Body>
  SerrateStatus asOneGroup(void *group, Body body) {
    if (SerrateStatus status = check("communicate", api.groupStart()))
      return status;
    int status = body();
    // A group that is left open would swallow this thread's later calls.
    int ended = api.groupEnd();
    return await("communicate", group, hasFailed(status) ? status : ended);
  }

  int enqueue(void *group, const NativeCall &call) const {
    const auto &[type, combiner, count, input, output] = call.buffers;
    Operation operation = *findOperation(type, combiner);
    if (call.kind == NativeCall::Kind::AllGather)
      return api.allGather(input, output, count, operation.type, group,
                           device.stream());
    auto *reduce = call.kind == NativeCall::Kind::AllReduce ? api.allReduce
                                                            : api.reduceScatter;
    return reduce(input, output, count, operation.type, operation.code, group,
                  device.stream());
  }

  SerrateStatus enqueue(void *group, AxesRef axes, const Shipment &shipment) {
    auto enqueueCalls = [&] {
      for (const NativeCall &call : shipment.calls)
        if (int status = enqueue(group, call); hasFailed(status))
          return status;
      return kSucceeded;
    };
    auto post = [&](auto *direction, const std::vector<Parcel> &parcels) {
      for (const Parcel &parcel : parcels)
        if (int status =
                direction(parcel.data, parcel.bytes, NcclApi::kU8,
                          static_cast<int>(indexInGroup(axes, parcel.peer)),
                          group, device.stream());
            hasFailed(status))
          return status;
      return kSucceeded;
    };
    if (SerrateStatus status = asOneGroup(group, enqueueCalls))
      return status;
    return asOneGroup(group, [&] {
      int status = post(api.send, shipment.sends);
      return status != kSucceeded ? status
                                  : post(api.receive, shipment.receives);
    });
  }

  Device &device;
  SerrateContext &context;
  const NcclApi &api;
  std::vector<std::pair<Axes, void *>> groups;
  /// Whether the stream may hold work of NCCL's.
  bool isBusy = false;
};

} // namespace

std::unique_ptr<Link> createNcclLink(Device &device, const NcclApi &api) {
  return std::make_unique<NcclLink>(device, api);
}

} // namespace serrate::runtime::cuda
