//===- Details.h - What a picture shows beyond the plan ---------*- C++ -*-===//

#ifndef SERRATE_REPORT_DETAILS_H
#define SERRATE_REPORT_DETAILS_H

#include "Layout/Cut.h"

#include <string>

namespace serrate::report {

/// Tensors are referred to by their position in `Details::tensors`.
inline constexpr int noTensor = -1;

/// On a larger mesh, nothing is listed device by device.
inline constexpr int64_t maxPicturedDevices = 16384;

struct PlannedDimension {
  std::optional<int64_t> size;
  /// As in `{data, model}`.
  std::string axes;
  /// A jagged one is taken to be evenly filled.
  layout::Cut cut;
  /// The name of a jagged cut.
  std::string rows;
};

/// A type with a sharding.
struct PlannedLayout {
  std::string elementType;
  int64_t elementBytes = 0;
  std::string sharding;
  std::vector<PlannedDimension> dimensions;
  /// What is pending, as in `sum` and `{model}`; empty if nothing is.
  std::string combiner, partialAxes;
  layout::Axes partial;
  /// Whether each shard lacks the total of those before it.
  bool isLocal = false;
};

enum class TensorRole : uint8_t { Argument, Intermediate, Result };

/// The part of a training step. A program with no backward pass has none.
enum class Phase : uint8_t { None, Forward, Backward, Optimizer };

inline const char *getPhaseName(Phase phase) {
  constexpr const char *names[] = {"", "forward", "backward", "optimizer"};
  return names[static_cast<int>(phase)];
}

struct PlannedTensor {
  TensorRole role;
  /// An argument's name or an op's module, and the op; either may be empty.
  std::string name, op;
  std::string location;
  /// In `Details::layouts`.
  size_t layout = 0;
  /// A bit for each mesh axis that the tensor's own annotation names.
  uint32_t annotated = 0;
  /// For each mesh axis, the earlier tensor that it comes from.
  std::vector<int> causes;
  Phase phase = Phase::None;
};

/// What a collective works on.
struct Subject {
  int before = noTensor;
  /// The same tensor in its new layout, if the collective is for a reshard.
  int after = noTensor;
};

struct CollectiveDetails {
  std::vector<Subject> subjects;
  std::vector<int> meshAxes;
};

struct TensorBytes {
  int tensor = noTensor;
  double bytes = 0;
};

struct DeviceMemory {
  /// Of the arguments whose size is known.
  double argumentBytes = 0;
  std::optional<double> peakBytes;
};

struct MemoryDetails {
  /// The largest shard of each argument.
  std::vector<std::optional<double>> argumentBytes;
  /// Devices whose shards all have the same sizes are of one kind.
  std::vector<DeviceMemory> kinds;
  /// Empty if there is one kind, or too many devices.
  std::vector<int64_t> kindOfDevice;
  /// These are empty if the peak is unknown, and leave out the arguments: what
  /// is live while each op runs, and the tensors that make up the most of it.
  std::vector<TensorBytes> timeline, liveAtPeak;
};

struct Details {
  std::vector<PlannedLayout> layouts;
  std::vector<PlannedTensor> tensors;
  /// One for each of the plan's collectives.
  std::vector<CollectiveDetails> collectives;
  MemoryDetails memory;
};

} // namespace serrate::report

#endif // SERRATE_REPORT_DETAILS_H
