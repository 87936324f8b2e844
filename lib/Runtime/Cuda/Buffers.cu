//===- Buffers.cu - Copying and combining on the GPU ----------------------===//

#include "Runtime/Cuda/Buffers.h"

#include "Runtime/Comm/Combiners.h"
#include "Runtime/Cuda/Primitives.h"

namespace serrate::runtime::cuda {
namespace {

/// The loops of a copy, innermost first. The first steps through a run.
template <int Capacity>
struct CopyLoops {
  struct CopyLoop {
    Divisor size;
    int64_t toStride;
    int64_t fromStride;
  };
  int64_t accesses;
  int accessBytes;
  int count;
  CopyLoop loops[Capacity];
};

template <typename T>
SERRATE_DEVICE void copyOne(char *to, const char *from) {
  *reinterpret_cast<T *>(to) = *reinterpret_cast<const T *>(from);
}

SERRATE_DEVICE int64_t firstOfThread() {
  return blockIndex() * kBlockThreads + threadIndex();
}
SERRATE_DEVICE int64_t gridThreads() {
  return int64_t{gridDim.x} * kBlockThreads;
}

/// Several rounds of busy blocks, which then stride.
int64_t gridToStride(const Device &device, int64_t items) {
  return lesser(divideUp(items, kBlockThreads), 8 * device.busyBlocks);
}

template <int Capacity>
SERRATE_KERNEL(4)
copyKernel(Launch, const __grid_constant__ CopyLoops<Capacity> nest, char *to,
           const char *from) {
  for (int64_t i = firstOfThread(); i < nest.accesses; i += gridThreads()) {
    int64_t rest = i, toOffset = 0, fromOffset = 0;
    for (int depth = 0; depth < nest.count; ++depth) {
      const auto &loop = nest.loops[depth];
      int64_t outer = loop.size.quotient(rest);
      int64_t index = rest - outer * loop.size.value;
      toOffset += index * loop.toStride;
      fromOffset += index * loop.fromStride;
      rest = outer;
    }
    if (nest.accessBytes == 16)
      copyOne<uint4>(to + toOffset, from + fromOffset);
    else if (nest.accessBytes == 8)
      copyOne<uint64_t>(to + toOffset, from + fromOffset);
    else if (nest.accessBytes == 4)
      copyOne<uint32_t>(to + toOffset, from + fromOffset);
    else if (nest.accessBytes == 2)
      copyOne<uint16_t>(to + toOffset, from + fromOffset);
    else
      copyOne<uint8_t>(to + toOffset, from + fromOffset);
  }
}

template <int Capacity>
SerrateStatus launchCopy(Device &device, const CopyPlan &plan, char *to,
                         const char *from) {
  int bytes = commonAlignment(to, from, plan.runBytes);
  for (CopyDimension loop : plan.loops)
    bytes = commonAlignment(bytes, loop.toStride, loop.fromStride);
  CopyLoops<Capacity> nest{plan.runBytes / bytes, bytes, 1, {}};
  nest.loops[0] = {Divisor(nest.accesses), bytes, bytes};
  for (auto loop = plan.loops.rbegin(); loop != plan.loops.rend(); ++loop) {
    nest.loops[nest.count++] = {Divisor(loop->size), loop->toStride,
                                loop->fromStride};
    nest.accesses *= loop->size;
  }
  return device.launch(gridToStride(device, nest.accesses),
                       copyKernel<Capacity>, nest, to, from);
}

/// A kernel's parameters are the one way to the GPU that never waits for it.
struct Payload {
  char bytes[2048];
};

SERRATE_KERNEL(4)
uploadKernel(Launch, const __grid_constant__ Payload payload, char *to,
             int64_t bytes) {
  for (int i = threadIndex(); i < bytes; i += kBlockThreads)
    to[i] = payload.bytes[i];
}

/// Combines one column of the terms.
template <typename Element>
struct Column {
  using Stored = typename Element::Stored;

  template <typename Accumulator, typename Step,
            typename Finish = std::identity>
  SERRATE_SHARED void operator()(Accumulator, Step step,
                                 Finish finish = {}) const {
    Accumulator total{Element::load(*first)};
    for (int64_t term = 1; term < termCount; ++term)
      total = static_cast<Accumulator>(
          step(total, Accumulator{Element::load(first[term * stride])}));
    *output =
        Element::store(static_cast<typename Element::Value>(finish(total)));
  }

  const Stored *first;
  int64_t termCount;
  int64_t stride;
  Stored *output;
};

template <typename Element>
SERRATE_KERNEL(4)
combineKernel(Launch, SerrateCombiner combiner, const void *terms,
              int64_t termCount, int64_t count, void *output) {
  using Stored = typename Element::Stored;
  for (int64_t i = firstOfThread(); i < count; i += gridThreads())
    visitCombiner<typename Element::Value>(
        combiner, termCount,
        Column<Element>{static_cast<const Stored *>(terms) + i, termCount,
                        count, static_cast<Stored *>(output) + i});
}

} // namespace

SerrateStatus copy(Device &device, const CopyPlan &plan, void *to,
                   const void *from) {
  if (plan.runBytes == 0)
    return SERRATE_OK;
  char *target = static_cast<char *>(to) + plan.toStart;
  const char *source = static_cast<const char *>(from) + plan.fromStart;
  if (plan.loops.empty())
    return device.copy(target, source, plan.runBytes, cudaMemcpyDeviceToDevice);
  // A plan's loops have two trips or more, so there are fewer than 64.
  return plan.loops.size() < 6 ? launchCopy<6>(device, plan, target, source)
                               : launchCopy<64>(device, plan, target, source);
}

SerrateStatus upload(Device &device, void *to, const void *from,
                     int64_t bytes) {
  Payload payload{};
  if (bytes == 0)
    return SERRATE_OK;
  if (bytes < 0 || bytes > std::ssize(payload.bytes))
    return device.copy(to, from, bytes, cudaMemcpyHostToDevice);
  std::memcpy(payload.bytes, from, bytes);
  return device.launch(1, uploadKernel, payload, static_cast<char *>(to),
                       bytes);
}

SerrateStatus combine(Device &device, SerrateElementType type,
                      SerrateCombiner combiner, const void *terms,
                      int64_t termCount, int64_t count, void *output) {
  if (count == 0)
    return SERRATE_OK;
  return visitElement(type, [&]<typename Element>(Element) {
    return device.launch(gridToStride(device, count), combineKernel<Element>,
                         combiner, terms, termCount, count, output);
  });
}

} // namespace serrate::runtime::cuda
