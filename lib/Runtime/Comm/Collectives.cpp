//===- Collectives.cpp - The collectives of the C ABI ---------------------===//

#include "Runtime/Comm/Combine.h"
#include "Runtime/Comm/Communicator.h"
#include "Runtime/Context.h"
#include "Runtime/Elements.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

using namespace serrate::layout;
using namespace serrate::runtime;

Transport::~Transport() = default;

SerrateStatus serrate::runtime::failForMismatch(SerrateContext &context) {
  return context.fail(SERRATE_INVALID_ARGUMENT,
                      "the devices of a collective disagree about its kind, "
                      "its element type or its sizes");
}

SerrateStatus Communicator::failForPeer(SerrateContext &context) {
  // This is reported only if no device has an error of its own.
  return context.fail(SERRATE_PEER_FAILED,
                      "another device left the program without joining this "
                      "collective");
}

bool serrate::runtime::contains(const Box &outer, const Box &inner) {
  return std::ranges::equal(outer, inner, [](Range around, Range within) {
    return intersect(around, within) == within;
  });
}

/// Reads an axis list, and moves `cursor` past it.
static Axes readAxes(const int64_t *&cursor) {
  Axes axes(*cursor++);
  for (StridedAxis &axis : axes) {
    axis = {cursor[0], cursor[1]};
    cursor += 2;
  }
  return axes;
}

static Cut readCut(const int64_t *&cursor) {
  const int64_t *fields = cursor;
  cursor += SERRATE_CUT_AXES;
  Cut cut;
  cut.axes = readAxes(cursor);
  if ((fields[SERRATE_CUT_FLAGS] & SERRATE_CUT_HAS_OWNERS) != 0) {
    cut.owners.assign(cursor + 1, cursor + 1 + *cursor);
    cursor += 1 + *cursor;
  }
  cut.fenceposts = (fields[SERRATE_CUT_FLAGS] & SERRATE_CUT_IS_FENCEPOSTS) != 0;
  if ((fields[SERRATE_CUT_FLAGS] & SERRATE_CUT_HAS_WINDOW) != 0)
    cut.window =
        WindowBounds{fields[SERRATE_CUT_ROWS], fields[SERRATE_CUT_SCALE],
                     fields[SERRATE_CUT_OFFSET], fields[SERRATE_CUT_HALO],
                     fields[SERRATE_CUT_DIVISOR]};
  if (fields[SERRATE_CUT_COUNTS] != 0)
    cut.setCounts({std::bit_cast<const int64_t *>(fields[SERRATE_CUT_COUNTS]),
                   static_cast<size_t>(groupSize(cut.axes))});
  return cut;
}

static int64_t multiply(const int64_t *begin, const int64_t *end) {
  return std::accumulate(begin, end, int64_t{1}, std::multiplies<>());
}

/// The transport, or null if the context has failed, now or earlier.
static Transport *join(SerrateContext &context, AxesRef axes) {
  for (StridedAxis axis : axes) {
    if (axis.stride > 0 && axis.size > 0 &&
        context.deviceCount % axis.stride == 0 &&
        context.deviceCount / axis.stride % axis.size == 0)
      continue;
    context.fail(SERRATE_INVALID_ARGUMENT,
                 "a mesh axis of size " + std::to_string(axis.size) +
                     " and stride " + std::to_string(axis.stride) +
                     " does not fit " + std::to_string(context.deviceCount) +
                     " devices");
  }
  if (context.status != SERRATE_OK)
    return nullptr;
  if (!context.communicator)
    context.communicator = createThreadCommunicators(1).front();
  return context.transport ? context.transport : context.communicator.get();
}

/// Runs a collective now, or hands it to the courier.
template <typename Job>
static SerrateStatus dispatch(SerrateContext &context, Job job) {
  if (std::exchange(context.overlapsNext, false) && context.courier)
    return context.courier->start(context, context.lastTicket, std::move(job));
  SerrateStatus status = serrate_await(&context, 0);
  return status != SERRATE_OK ? status : job(context);
}

static SerrateStatus dispatchMove(SerrateContext &context, Transport *transport,
                                  Axes group, Movement movement) {
  return dispatch(context,
                  [transport, group = std::move(group),
                   movement = std::move(movement)](SerrateContext &on) {
                    return transport->move(on, group, movement);
                  });
}

void serrate_overlap_next(SerrateContext *context) {
  ++context->lastTicket;
  context->overlapsNext = true;
}

SerrateStatus serrate_await(SerrateContext *context, int64_t remaining) {
  return context->courier ? context->courier->await(
                                *context, context->lastTicket - remaining)
                          : SerrateStatus{SERRATE_OK};
}

static void checkCombiner(SerrateContext &context, int64_t type,
                          int64_t combiner) {
  if (!canCombine(type, combiner))
    context.fail(SERRATE_INVALID_ARGUMENT,
                 "combiner " + std::to_string(combiner) +
                     " does not apply to element type " + std::to_string(type));
}

static Movement planMovement(const Exchange &exchange, int64_t device,
                             int64_t elementBytes, const void *input,
                             void *output) {
  return {.elementBytes = elementBytes,
          .input = input,
          .output = output,
          .held = exchange.held(device),
          .needed = exchange.needed(device),
          .sends = exchange.sends(device),
          .receives = exchange.receives(device)};
}

SerrateStatus Transport::allGather(SerrateContext &context, AxesRef group,
                                   const AllGather &request) {
  Exchange exchange;
  exchange.shape = {request.outer, request.size, request.inner};
  exchange.from.resize(3);
  exchange.to.resize(3);
  exchange.from[1].axes.assign(group.begin(), group.end());
  Movement movement =
      planMovement(exchange, context.deviceIndex, request.elementBytes,
                   request.input, request.output);
  movement.isAllGather = true;
  return move(context, group, movement);
}

static Traffic countLeaving(const Movement &movement, int64_t device) {
  int64_t elements = 0;
  for (const Transfer &send : movement.sends)
    if (send.peer != device)
      elements += volume(send.box);
  return Traffic::pointToPoint(elements * movement.elementBytes);
}

SerrateStatus serrate_all_reduce(SerrateContext *context, const int64_t *axes,
                                 int64_t count, const int64_t *descriptor,
                                 const void *const *inputs,
                                 void *const *outputs) {
  std::vector<Reduction> reductions;
  int64_t bytes = 0;
  for (int64_t i = 0; i < count; ++i, descriptor += 3) {
    checkCombiner(*context, descriptor[1], descriptor[2]);
    reductions.push_back({static_cast<SerrateElementType>(descriptor[1]),
                          static_cast<SerrateCombiner>(descriptor[2]),
                          descriptor[0], inputs[i], outputs[i]});
    bytes += descriptor[0] * getElementBytes(reductions.back().type);
  }
  Axes group = readAxes(axes);
  Transport *transport = join(*context, group);
  if (!transport)
    return context->status;
  context->traffic += Traffic::allReduce(bytes, groupSize(group));
  return dispatch(*context,
                  [transport, group = std::move(group),
                   reductions = std::move(reductions)](SerrateContext &on) {
                    return transport->allReduce(on, group, reductions);
                  });
}

SerrateStatus serrate_reduce_scatter(SerrateContext *context,
                                     const int64_t *axes,
                                     SerrateElementType type,
                                     SerrateCombiner combiner, int64_t rank,
                                     const int64_t *shape, int64_t dimension,
                                     const void *input, void *output) {
  checkCombiner(*context, type, combiner);
  Axes group = readAxes(axes);
  Transport *transport = join(*context, group);
  if (!transport)
    return context->status;
  context->traffic += Traffic::reduceScatter(
      multiply(shape, shape + rank) * getElementBytes(type), groupSize(group));
  ReduceScatter request{type,
                        combiner,
                        multiply(shape, shape + dimension),
                        shape[dimension],
                        multiply(shape + dimension + 1, shape + rank),
                        input,
                        output};
  return dispatch(*context, [transport, group = std::move(group),
                             request](SerrateContext &on) {
    return transport->reduceScatter(on, group, request);
  });
}

SerrateStatus serrate_all_gather(SerrateContext *context, const int64_t *axes,
                                 int64_t elementBytes, int64_t rank,
                                 const int64_t *shape, int64_t dimension,
                                 const void *input, void *output) {
  Axes group = readAxes(axes);
  Transport *transport = join(*context, group);
  if (!transport)
    return context->status;
  context->traffic += Traffic::allGather(
      multiply(shape, shape + rank) * elementBytes, groupSize(group));
  AllGather request{elementBytes,
                    multiply(shape, shape + dimension),
                    shape[dimension],
                    multiply(shape + dimension + 1, shape + rank),
                    input,
                    output};
  return dispatch(*context, [transport, group = std::move(group),
                             request](SerrateContext &on) {
    return transport->allGather(on, group, request);
  });
}

SerrateStatus serrate_all_to_all(SerrateContext *context, const int64_t *axes,
                                 int64_t elementBytes, int64_t rank,
                                 const int64_t *shape, int64_t gatherDimension,
                                 int64_t splitDimension, const void *input,
                                 void *output) {
  Axes group = readAxes(axes);
  Transport *transport = join(*context, group);
  if (!transport)
    return context->status;
  Exchange exchange;
  exchange.shape.assign(shape, shape + rank);
  exchange.from.resize(rank);
  exchange.to.resize(rank);
  exchange.from[gatherDimension].axes = group;
  exchange.to[splitDimension].axes = group;
  Movement movement =
      planMovement(exchange, context->deviceIndex, elementBytes, input, output);
  context->traffic += countLeaving(movement, context->deviceIndex);
  return dispatchMove(*context, transport, std::move(group),
                      std::move(movement));
}

SerrateStatus serrate_permute(SerrateContext *context, const int64_t *fromAxes,
                              const int64_t *toAxes, const void *input,
                              int64_t inputBytes, void *output,
                              int64_t outputBytes) {
  Axes from = readAxes(fromAxes), to = readAxes(toAxes);
  Transport *transport = join(*context, from);
  if (!transport || !join(*context, to))
    return context->status;
  int64_t device = context->deviceIndex;
  Movement movement;
  movement.input = input;
  movement.output = output;
  movement.held = {{0, inputBytes}};
  movement.needed = {{0, outputBytes}};
  if (inputBytes > 0)
    movement.sends.push_back(
        {groupMember(to, device, indexInGroup(from, device)), movement.held});
  if (outputBytes > 0)
    movement.receives.push_back(
        {groupMember(from, device, indexInGroup(to, device)), movement.needed});
  context->traffic += countLeaving(movement, device);
  return dispatchMove(*context, transport, std::move(from),
                      std::move(movement));
}

/// Lists the runs of rows, and gives where this device's own begins.
static int64_t listRuns(SerrateContext &context, AxesRef group,
                        const int64_t *counts, int64_t rows, int64_t rowBytes,
                        std::vector<Transfer> &runs) {
  int64_t begin = 0, own = 0;
  bool fits = true;
  for (int64_t member = 0; member < groupSize(group) && fits; ++member) {
    int64_t peer = groupMember(group, context.deviceIndex, member);
    fits = counts[member] >= 0 && counts[member] <= rows - begin;
    if (peer == context.deviceIndex)
      own = begin * rowBytes;
    if (fits && counts[member] * rowBytes > 0)
      runs.push_back(
          {peer, {{begin * rowBytes, (begin + counts[member]) * rowBytes}}});
    begin += fits ? counts[member] : 0;
  }
  if (!fits || begin != rows)
    context.fail(SERRATE_INVALID_ARGUMENT,
                 "the counts of a route do not add up to its " +
                     std::to_string(rows) + " rows");
  return own;
}

SerrateStatus serrate_route(SerrateContext *context, const int64_t *axes,
                            int64_t rowBytes, const int64_t *sent,
                            const void *input, int64_t inputRows,
                            const int64_t *received, void *output,
                            int64_t outputRows) {
  Axes group = readAxes(axes);
  Transport *transport = join(*context, group);
  if (!transport)
    return context->status;
  Movement movement;
  int64_t shift =
      listRuns(*context, group, sent, inputRows, rowBytes, movement.sends) -
      listRuns(*context, group, received, outputRows, rowBytes,
               movement.receives);
  int64_t own = indexInGroup(group, context->deviceIndex);
  if (sent[own] != received[own])
    failForMismatch(*context);
  if (context->status != SERRATE_OK)
    return context->status;
  for (Transfer &receive : movement.receives)
    receive.box[0] = {receive.box[0].begin + shift, receive.box[0].end + shift};
  movement.input = input;
  movement.output = output;
  movement.held = {{0, inputRows * rowBytes}};
  movement.needed = {{shift, shift + outputRows * rowBytes}};
  movement.isRoute = true;
  context->traffic += countLeaving(movement, context->deviceIndex);
  return dispatchMove(*context, transport, std::move(group),
                      std::move(movement));
}

void serrate_shard_range(const SerrateContext *context, int64_t size,
                         const int64_t *cut, int64_t *range) {
  Range own = readCut(cut).rangeOf(size, context->deviceIndex);
  range[0] = own.begin;
  range[1] = own.size();
}

SerrateStatus serrate_exchange(SerrateContext *context, int64_t elementBytes,
                               int64_t rank, const int64_t *shape,
                               const int64_t *fromCuts, const int64_t *toCuts,
                               const int64_t *spreadAxes, const void *input,
                               void *output) {
  Exchange exchange;
  exchange.shape.assign(shape, shape + rank);
  exchange.spread = readAxes(spreadAxes);
  // Senders differ from their receivers on these axes only.
  Axes group = exchange.spread;
  for (int64_t dim = 0; dim < rank; ++dim) {
    exchange.from.push_back(readCut(fromCuts));
    exchange.to.push_back(readCut(toCuts));
    std::ranges::copy(exchange.from[dim].axes, std::back_inserter(group));
  }
  Transport *transport = join(*context, group);
  if (!transport)
    return context->status;
  Movement movement =
      planMovement(exchange, context->deviceIndex, elementBytes, input, output);
  context->traffic += countLeaving(movement, context->deviceIndex);
  return dispatchMove(*context, transport, std::move(group),
                      std::move(movement));
}
