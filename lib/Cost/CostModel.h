//===- CostModel.h - What computing and communicating cost ------*- C++ -*-===//
//
// Every stage that weighs bytes, flops or seconds asks here. Take a 1024x1024
// tensor of f32 on `data = 4`, and an H100:
//
//   reshard from [{data}, {}] to [{}, {}]
//     is one all-gather, in which a device sends 3/4 of 4 MiB,
//     and takes 30 us + 3 MiB / (320 GB/s) = 40 us.
//
// These answers take a time that does not depend on the size of the mesh, so
// that propagation can weigh many candidates. ProgramCost.h adds up the same
// formulas, device by device, for a program that has been partitioned.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_COST_COSTMODEL_H
#define SERRATE_LIB_COST_COSTMODEL_H

#include "Analysis/SizeAnalysis.h"
#include "Cost/Hardware.h"
#include "Layout/Traffic.h"
#include "Sharding/TargetInfo.h"

namespace serrate {

/// What the busiest device spends.
struct Cost {
  /// The bytes that it sends.
  double bytes = 0;
  /// The same, each times the `axis_costs` entry of the costliest axis that it
  /// travels along. Propagation compares these, which no hardware changes.
  double weightedBytes = 0;
  /// Those of contractions.
  double flops = 0;
  double computeSeconds = 0;
  double communicationSeconds = 0;

  double seconds() const { return computeSeconds + communicationSeconds; }
  Cost &operator+=(const Cost &other);
  Cost operator*(double times) const;
};

/// What one op does on one device.
struct Computation {
  /// Twice its multiply-adds, and the element type of their operands.
  double flops = 0;
  mlir::Type element = {};
  /// What it reads from memory and writes to it.
  double bytes = 0;
  /// Its other arithmetic.
  double elementwiseFlops = 0;
  int64_t launches = 1;
};

class CostModel {
public:
  /// For the target of a function's module. Reports a bad `hardware` there.
  static mlir::FailureOr<CostModel> of(mlir::Operation *function,
                                       const Mesh &mesh);

  /// An op takes the longer of its arithmetic and its memory traffic.
  Cost compute(const Computation &computation) const;

  /// Each round takes the latency, plus the time of `bytes`, on the slowest
  /// level of the network that a group along `axes` spans.
  Cost send(llvm::ArrayRef<Axis> axes, double bytes, int64_t rounds = 1) const;

  /// All that a strategy sends by itself.
  Cost sends(const StrategyCosts &strategy) const;

  /// For the payload that `CollectiveOpInterface` names.
  Cost collective(CollectiveKind kind, llvm::ArrayRef<Axis> group,
                  double payloadBytes) const;

  /// It is exact for the named collectives on even shards. One that the target
  /// forbids costs what stands in for it.
  Cost reshard(SizedType type, const Sharding &from, const Sharding &to) const;

  const TargetInfo &getTarget() const { return target; }
  const Hardware &getHardware() const { return hardware; }

  /// Whether the hardware is `host`, whose fixed figures may be replaced.
  bool isForHost() const { return isHost; }
  void setHardware(Hardware measured) { hardware = std::move(measured); }

private:
  TargetInfo target;
  Hardware hardware;
  int64_t deviceCount = 1;
  bool isHost = false;
};

/// What a device sends for each byte of a collective's payload. That of a
/// permute or an exchange is what leaves the device.
layout::Traffic getTrafficPerByte(CollectiveKind kind, int64_t groupSize);

/// The bytes of the largest shard under these splits, or of the whole tensor.
double getShardBytes(SizedType type, llvm::ArrayRef<Split> dims = {});

} // namespace serrate

#endif // SERRATE_LIB_COST_COSTMODEL_H
