//===- Communicator.h - How devices reach each other ------------*- C++ -*-===//
//
// Collectives.cpp checks arguments, counts bytes, and reduces all
// collectives to the operations here, which a transport implements.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_COMM_COMMUNICATOR_H
#define SERRATE_LIB_RUNTIME_COMM_COMMUNICATOR_H

#include "Layout/Exchange.h"
#include "serrate/Runtime/Runtime.h"

#include <memory>
#include <string>

namespace serrate::runtime {

/// One buffer of an all-reduce.
struct Reduction {
  SerrateElementType type;
  SerrateCombiner combiner;
  int64_t count;
  const void *input;
  void *output;
};

/// The input is outer x size x inner, and each device keeps a chunk of `size`.
struct ReduceScatter {
  SerrateElementType type;
  SerrateCombiner combiner;
  int64_t outer;
  int64_t size;
  int64_t inner;
  const void *input;
  void *output;
};

/// The output is outer x size x inner, and each device has a chunk of `size`.
struct AllGather {
  int64_t elementBytes;
  int64_t outer;
  int64_t size;
  int64_t inner;
  const void *input;
  void *output;
};

/// Boxes of one global tensor that change hands. `input` holds the box `held`
/// and `output` the box `needed`. A peer appears at most once in each list.
struct Movement {
  int64_t elementBytes = 1;
  const void *input = nullptr;
  void *output = nullptr;
  layout::Box held;
  layout::Box needed;
  std::vector<layout::Transfer> sends;
  std::vector<layout::Transfer> receives;
  /// Set if every device of the group needs all of outer x size x inner, and
  /// holds a chunk of `size`: a transport may have a better way to do that.
  bool isAllGather = false;
  /// Set if each device numbers its rows by itself, so that a box that is sent
  /// has only its size in common with the one that is received. Rows that stay
  /// have the same numbers in `held` and `needed`.
  bool isRoute = false;
};

SERRATE_EXPORT bool contains(const layout::Box &outer,
                             const layout::Box &inner);

/// How a call ended on a device.
struct Outcome {
  SerrateStatus status = SERRATE_OK;
  int64_t device = 0;
  std::string message;

  /// Lower is more worth reporting: an error of a device's own, then a lack of
  /// memory, which bad offsets elsewhere can cause, then an error that follows
  /// from another's, then success.
  int getPriority() const {
    if (status == SERRATE_OK)
      return 3;
    if (status == SERRATE_PEER_FAILED)
      return 2;
    return status == SERRATE_OUT_OF_MEMORY ? 1 : 0;
  }
};

/// After an operation the device's buffers are its own again, for the host or
/// for later work on the stream; if it fails, it has failed `context`.
/// Reductions combine in the order of the group, so that every replica and
/// every transport but NCCL gets the same bits.
class SERRATE_EXPORT Transport {
public:
  virtual ~Transport();

  virtual SerrateStatus allReduce(SerrateContext &context,
                                  layout::AxesRef group,
                                  std::span<const Reduction> reductions) = 0;
  virtual SerrateStatus reduceScatter(SerrateContext &context,
                                      layout::AxesRef group,
                                      const ReduceScatter &request) = 0;
  virtual SerrateStatus move(SerrateContext &context, layout::AxesRef group,
                             const Movement &movement) = 0;
  /// By default it is a movement.
  virtual SerrateStatus allGather(SerrateContext &context,
                                  layout::AxesRef group,
                                  const AllGather &request);
};

/// Fails `context` because the members' requests don't fit together.
SERRATE_EXPORT SerrateStatus failForMismatch(SerrateContext &context);

/// One device's end: the transport of host memory, and the end of a call.
class SERRATE_EXPORT Communicator : public Transport {
public:
  /// Whether all devices have one address space.
  virtual bool isOneProcess() const = 0;

  /// This device will join no more collectives in this call. Those that it has
  /// joined still complete, so which devices reach an error of their own does
  /// not depend on timing.
  virtual void poison() = 0;

  /// This device will never do its part of collectives that are on the others'
  /// GPUs already. They learn of it from `isAbandoned` or, where they can't be
  /// told, the job ends with the message `why`.
  virtual void abandon(const std::string &why) = 0;
  virtual bool isAbandoned() const = 0;

  /// Moves on any messages that this device has begun to send or receive. A
  /// device that waits for another by other means must keep calling this.
  virtual void makeProgress() {}

  /// Waits for every device to end the call, and returns to each the outcome of
  /// the lowest priority and, among those, of the lowest device.
  virtual Outcome finishCall(const Outcome &own) = 0;

protected:
  /// Fails `context` because a peer has left the call.
  static SerrateStatus failForPeer(SerrateContext &context);
};

/// For devices that are threads of this process.
std::vector<std::shared_ptr<Communicator>>
createThreadCommunicators(int64_t deviceCount);

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_COMM_COMMUNICATOR_H
