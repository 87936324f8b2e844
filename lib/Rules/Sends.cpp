//===- Sends.cpp - What local forms send by themselves --------------------===//

#include "Rules/Sends.h"

#include "Analysis/Volume.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace serrate {

static double getChunk(int64_t size, ArrayRef<Axis> axes) {
  return static_cast<double>(llvm::divideCeilSigned(size, getGroupSize(axes)));
}

void addWindowCosts(const Candidate &candidate, StrategyCosts &costs,
                    Value operand, unsigned dim, unsigned factor, Reach reach) {
  ArrayRef<Axis> axes = candidate.getSplit(factor).axes;
  auto others = static_cast<double>(getGroupSize(axes) - 1);
  if (others == 0 || candidate.hasWhole(operand, dim))
    return;
  double chunk = getChunk(candidate.getShape(operand)[dim], axes);
  if (chunk == 0)
    return;
  auto count = static_cast<double>(reach.count);
  double span = getChunk(reach.count, axes) * std::abs(reach.step);
  double halo = std::max(reach.width - std::abs(reach.step), 0.0);
  // At worst no device reads any entry of its own.
  double entries = std::min(chunk, count * reach.width);
  if (reach.offset && reach.step > 0) {
    double begin = *reach.offset, end = begin + count * reach.step;
    auto getOverlap = [&](double device, double from, double to) {
      return std::max(std::min((device + 1) * chunk, to) -
                          std::max(device * chunk, from),
                      0.0);
    };
    // The windows drift steadily from the chunks, so the most leaves a device
    // that is at one end of what is read.
    entries = 0;
    for (double near : {begin / chunk, begin / chunk + 1, end / chunk - 1,
                        end / chunk - 2, end / chunk}) {
      double device = std::clamp(std::floor(near), 0.0, others);
      double from = begin + device * span;
      entries = std::max(
          entries, getOverlap(device, begin, end) -
                       getOverlap(device, from, std::min(from + span, end)));
    }
    entries *= std::min(reach.width / reach.step, 1.0);
  }
  // All devices need the one entry of a result that can't be split.
  entries = reach.count == 1 && halo == 0 ? others : entries + halo;
  double bytes = entries * candidate.getShardBytes(operand) / chunk;
  if (bytes > 0)
    costs.sends.push_back({SmallVector<Axis, 2>(axes), bytes});
  costs.scratchBytes += bytes;
}

void addRunningCosts(const Candidate &candidate, StrategyCosts &costs,
                     ArrayRef<Axis> axes, Value tensor,
                     std::optional<unsigned> dim, unsigned minFloatBits) {
  Type element = getElementTypeOrSelf(tensor);
  auto width = static_cast<double>(bytesPerElement(element));
  double shard = candidate.getShardBytes(tensor) / width, running = shard;
  if (dim)
    running /= std::max(getChunk(candidate.getShape(tensor)[*dim], axes), 1.0);
  if (isa<FloatType>(element))
    width = std::max(width, minFloatBits / 8.0);
  int64_t devices = getGroupSize(axes);
  if (candidate.getStrategy() == relayStrategy) {
    costs.sends.push_back(
        {SmallVector<Axis, 2>(axes), running * width, devices - 1});
    costs.turns = devices;
    costs.scratchBytes += running * width;
    return;
  }
  double gathered = running * static_cast<double>(devices);
  costs.sends.push_back(
      {SmallVector<Axis, 2>(axes), (gathered - running) * width});
  // A carry also finds the shard's total, and adds what came before to it.
  costs.flops += gathered + (dim ? 2 * shard : 0);
  costs.scratchBytes += gathered * width;
}

} // namespace serrate
