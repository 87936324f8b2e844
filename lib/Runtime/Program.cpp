//===- Program.cpp - Calling what `serrate compile` has made --------------===//

#include "serrate/Runtime/Program.h"

#include "Runtime/Context.h"
#include "Runtime/Elements.h"
#include "Runtime/Signature.h"
#include "Runtime/StridedCopy.h"

#include <algorithm>

using namespace serrate::layout;
using namespace serrate::runtime;

namespace {

/// Reports an error that involves no other device.
SerrateStatus refuse(SerrateContext &context, std::string message,
                     SerrateStatus status = SERRATE_INVALID_ARGUMENT) {
  context.message = std::move(message);
  return status;
}

SerrateStatus checkProgram(SerrateContext &context,
                           const SerrateProgram &program) {
  context.status = SERRATE_OK;
  context.message.clear();
  if (program.abiVersion != SERRATE_ABI_VERSION)
    return refuse(context,
                  "the program was compiled for version " +
                      std::to_string(program.abiVersion) +
                      " of Serrate's runtime, and this is version " +
                      std::to_string(SERRATE_ABI_VERSION) +
                      "; compile it again",
                  SERRATE_UNSUPPORTED);
  if (program.deviceCount != context.deviceCount)
    return refuse(context,
                  "the program runs on " + std::to_string(program.deviceCount) +
                      " devices, not " + std::to_string(context.deviceCount));
  return SERRATE_OK;
}

SerrateStatus checkIndex(SerrateContext &context, const std::string &kind,
                         int64_t index, int64_t count) {
  if (index >= 0 && index < count)
    return SERRATE_OK;
  return refuse(context,
                "the program has no " + kind + " " + std::to_string(index));
}

std::span<const int64_t> getShape(const int64_t *sizes, int64_t rank) {
  return {sizes,
          static_cast<size_t>(std::clamp<int64_t>(rank, 0, SERRATE_MAX_RANK))};
}

struct Argument {
  Port port;
  std::vector<int64_t> shape;
  std::vector<Cut> cuts;
};

SerrateStatus locate(SerrateContext &context, const SerrateProgram &program,
                     int64_t index, const SerrateTensor *wholes,
                     bool needsWhole, Argument &argument, SerrateShard &shard) {
  if (SerrateStatus status = checkProgram(context, program))
    return status;
  if (SerrateStatus status =
          checkIndex(context, "argument", index, program.argumentCount))
    return status;
  Signature signature = Signature::decode(program.signature);
  auto &[port, shape, cuts] = argument;
  port = signature.arguments[index];
  for (const PortDimension &dim : port.dims) {
    shape.push_back(dim.size.value_or(0));
    needsWhole |= !dim.size;
  }
  std::string name = "argument " + std::to_string(index);
  if (needsWhole && !wholes)
    return refuse(context, "the whole shape of " + name + " is needed");
  if (needsWhole) {
    auto given = getShape(wholes[index].shape, wholes[index].rank);
    if (!port.accepts(given))
      return refuse(context, name + " has the shape " + formatShape(given) +
                                 ", but the program takes " +
                                 formatShape(port));
    shape.assign(given.begin(), given.end());
  }
  std::string error;
  if (!cutArgument(signature, index, shape, wholes, cuts, error))
    return refuse(context, error);

  Box box = boxOf(shape, cuts, context.deviceIndex);
  shard.local.rank = std::ssize(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    shard.local.shape[dim] = box[dim].size();
    shard.offset[dim] = box[dim].begin;
    shard.globalShape[dim] = shape[dim];
  }
  return SERRATE_OK;
}

/// Whether `shard` could be what `device` has of an argument.
bool fits(const Port &port, const SerrateShard &shard, int64_t device) {
  if (shard.local.rank != std::ssize(port.dims) ||
      !port.accepts(getShape(shard.globalShape, shard.local.rank)))
    return false;
  for (size_t index = 0; index < port.dims.size(); ++index) {
    const PortDimension &dim = port.dims[index];
    int64_t size = shard.local.shape[index], whole = shard.globalShape[index];
    if (dim.rowsArgument ? size < (dim.fenceposts ? 1 : 0) || size > whole
                         : size != dim.getCut().rangeOf(whole, device).size())
      return false;
  }
  return true;
}

} // namespace

SerrateStatus serrate_locate_argument(SerrateContext *context,
                                      const SerrateProgram *program,
                                      int64_t index,
                                      const SerrateTensor *wholes,
                                      SerrateShard *shard) {
  Argument argument;
  return locate(*context, *program, index, wholes, false, argument, *shard);
}

SerrateStatus serrate_split_argument(SerrateContext *context,
                                     const SerrateProgram *program,
                                     int64_t index, const SerrateTensor *wholes,
                                     SerrateShard *shard) {
  Argument argument;
  if (SerrateStatus status =
          locate(*context, *program, index, wholes, true, argument, *shard))
    return status;
  const auto &[port, shape, cuts] = argument;
  Box whole = boxOf(shape, std::vector<Cut>(shape.size()), 0);
  if (!wholes[index].data && volume(whole) > 0)
    return refuse(*context,
                  "argument " + std::to_string(index) + " has no data");
  int64_t elementBytes = getElementBytes(port.type);
  int64_t bytes =
      volume(boxOf(shape, cuts, context->deviceIndex)) * elementBytes;
  shard->local.data = context->pool.allocate(bytes);
  if (!shard->local.data)
    return refuse(*context,
                  "out of memory: cannot allocate " + std::to_string(bytes) +
                      " bytes",
                  SERRATE_OUT_OF_MEMORY);
  readShard(
      port, shape, cuts, context->deviceIndex, Terms::Plain,
      [&](const Box &box, void *output) {
        copyBox(box, elementBytes, output, box, wholes[index].data, whole);
        return true;
      },
      shard->local.data);
  return SERRATE_OK;
}

SerrateStatus serrate_run(SerrateContext *context,
                          const SerrateProgram *program,
                          const SerrateShard *arguments,
                          SerrateShard *results) {
  if (SerrateStatus status = checkProgram(*context, *program))
    return status;
  Signature signature = Signature::decode(program->signature);
  return callTogether(context, [&]() -> SerrateStatus {
    std::vector<SerrateTensor> given, returned(signature.results.size());
    given.reserve(signature.arguments.size() + signature.sizes.size());
    for (const Port &port : signature.arguments) {
      const SerrateShard &shard = arguments[given.size()];
      auto shape = getShape(shard.local.shape, shard.local.rank);
      auto fail = [&](const std::string &problem) {
        return context->fail(
            SERRATE_INVALID_ARGUMENT,
            "argument " + std::to_string(given.size()) + " on device " +
                std::to_string(context->deviceIndex) + problem);
      };
      if (!fits(port, shard, context->deviceIndex))
        return fail(" is " + formatShape(shape) + " of " +
                    formatShape(getShape(shard.globalShape, shard.local.rank)) +
                    ", which is not that device's shard of " +
                    formatShape(port));
      if (!shard.local.data && std::ranges::count(shape, 0) == 0)
        return fail(" has no data");
      given.push_back(shard.local);
    }
    for (auto [argument, dimension] : signature.sizes)
      given.push_back({.data = const_cast<int64_t *>(
                           &arguments[argument].globalShape[dimension])});
    SerrateStatus status =
        program->entry(context, given.data(), returned.data());
    for (size_t index = 0; index < returned.size(); ++index)
      results[index].local = returned[index];
    return status;
  });
}

SerrateStatus serrate_locate_result(SerrateContext *context,
                                    const SerrateProgram *program,
                                    int64_t index, SerrateShard *shard) {
  if (SerrateStatus status = checkProgram(*context, *program))
    return status;
  if (SerrateStatus status =
          checkIndex(*context, "result", index, program->resultCount))
    return status;
  Port port = Signature::decode(program->signature).results[index];
  Traffic ofTheRun = context->traffic;
  SerrateStatus status = callTogether(context, [&]() -> SerrateStatus {
    for (size_t dim = 0; dim < port.dims.size(); ++dim) {
      const Axes &axes = port.dims[dim].axes;
      std::vector<int64_t> list{std::ssize(axes)};
      for (StridedAxis axis : axes)
        list.insert(list.end(), {axis.stride, axis.size});
      int64_t pieces = groupSize(axes);
      std::vector<int64_t> sizes(pieces);
      if (serrate_all_gather(context, list.data(), sizeof(int64_t), 1, &pieces,
                             0, &shard->local.shape[dim], sizes.data()))
        break;
      std::vector<Range> ranges = joinPieces(sizes, port.dims[dim].fenceposts);
      shard->offset[dim] =
          ranges[indexInGroup(axes, context->deviceIndex)].begin;
      shard->globalShape[dim] = ranges.back().end;
    }
    return context->status;
  });
  context->traffic = ofTheRun;
  return status;
}
