//===- Mpi.cpp - Devices that are MPI ranks -------------------------------===//
//
// MPI can't withdraw a rank from a collective, so each begins with a roll call:
// one small all-reduce, which a rank that has failed answers from `finishCall`.
// Nothing is ever left pending, and the ranks can go on or finalize.
//
// MPI moves the terms of a reduction, and `combine` adds them up. MPI's own
// operations lack 16-bit floats, leave NaN open, and promise no order.
//
//===----------------------------------------------------------------------===//

#include "serrate/Runtime/Mpi.h"

#include "Layout/Scratch.h"
#include "Runtime/Comm/Combine.h"
#include "Runtime/Comm/Communicator.h"
#include "Runtime/Comm/MpiDatatype.h"
#include "Runtime/Context.h"
#include "Runtime/Elements.h"
#include "Runtime/StridedCopy.h"

#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

using namespace serrate::layout;
using namespace serrate::runtime;

namespace {

/// One direction of an MPI_Alltoallw.
class Parcels {
public:
  explicit Parcels(int64_t members)
      : counts(members), displacements(members), types(members, MPI_BYTE) {}

  void add(int64_t member, const Box &box, const Box &within,
           int64_t elementBytes) {
    if (volume(box) == 0)
      return;
    owned.push_back(MpiDatatype::describe(box, within, elementBytes));
    counts[member] = 1;
    types[member] = owned.back().get();
  }

  static void swap(MPI_Comm group, const void *input, const Parcels &sent,
                   void *output, const Parcels &received) {
    MPI_Alltoallw(input, sent.counts.data(), sent.displacements.data(),
                  sent.types.data(), output, received.counts.data(),
                  received.displacements.data(), received.types.data(), group);
  }

private:
  std::vector<int> counts;
  std::vector<int> displacements;
  std::vector<MPI_Datatype> types;
  std::vector<MpiDatatype> owned;
};

class MpiScratch {
public:
  MpiScratch(SerrateContext &context, int64_t bytes)
      : context(context),
        data(static_cast<char *>(serrate_allocate(&context, bytes))) {}
  ~MpiScratch() { serrate_free(&context, data); }

  SerrateContext &context;
  /// Null if the context has failed.
  char *const data;
};

struct MpiGroup {
  Axes axes;
  MPI_Comm ranks;
};

int64_t getBytes(const Reduction &reduction) {
  return reduction.count * getElementBytes(reduction.type);
}

int64_t alignUp(int64_t bytes) { return (bytes + 7) / 8 * 8; }

class MpiCommunicator final : public Communicator {
public:
  MpiCommunicator(MPI_Comm ranks, int64_t device) : device(device) {
    MPI_Comm_dup(ranks, &world);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL);
  }

  ~MpiCommunicator() override {
    int isFinalized = 0;
    MPI_Finalized(&isFinalized);
    if (isFinalized != 0)
      return;
    for (MpiGroup &group : groups)
      MPI_Comm_free(&group.ranks);
    MPI_Comm_free(&world);
  }

  SerrateStatus allReduce(SerrateContext &context, AxesRef axes,
                          std::span<const Reduction> reductions) override {
    AllReduceScratch needs(groupSize(axes));
    std::vector<Reduction> small, large;
    for (const Reduction &reduction : reductions)
      (needs.add(getBytes(reduction)) ? small : large).push_back(reduction);
    int64_t packedBytes = needs.getPackedBytes();
    MpiScratch scratch(context, needs.getBytes());
    const MpiGroup *group = scratch.data ? join(context, axes, 0) : nullptr;
    if (!group)
      return context.status;
    if (packedBytes > 0)
      reduceSmall(*group, small, packedBytes, scratch.data);
    for (const Reduction &reduction : large)
      reduceLarge(*group, reduction, scratch.data);
    return SERRATE_OK;
  }

  SerrateStatus reduceScatter(SerrateContext &context, AxesRef axes,
                              const ReduceScatter &request) override {
    MpiScratch terms(context, groupSize(axes) * request.outer *
                                  chunk(request.size, axes, device).size() *
                                  request.inner *
                                  getElementBytes(request.type));
    const MpiGroup *group = terms.data ? join(context, axes, 1) : nullptr;
    if (!group)
      return context.status;
    scatterAndCombine(*group, request, terms.data);
    return SERRATE_OK;
  }

  SerrateStatus move(SerrateContext &context, AxesRef axes,
                     const Movement &movement) override {
    const MpiGroup *group = join(context, axes, movement.isAllGather ? 2 : 3);
    if (!group)
      return context.status;
    const Box &needed = movement.needed;
    int64_t bytes = movement.elementBytes;
    if (movement.isAllGather && needed[0].size() == 1 &&
        volume(needed) * bytes <= mpiCountLimit) {
      gatherChunks(*group, needed[1].size(), needed[2].size() * bytes,
                   movement.input, movement.output);
      return SERRATE_OK;
    }
    Parcels sent(groupSize(axes)), received(groupSize(axes));
    for (const auto &[peer, box] : movement.sends)
      if (peer != device)
        sent.add(indexInGroup(axes, peer), box, movement.held, bytes);
    for (const auto &[peer, box] : movement.receives) {
      if (peer != device)
        received.add(indexInGroup(axes, peer), box, needed, bytes);
      else
        copyBox(box, bytes, movement.output, needed, movement.input,
                movement.held);
    }
    Parcels::swap(group->ranks, movement.input, sent, movement.output,
                  received);
    return SERRATE_OK;
  }

  bool isOneProcess() const override { return false; }

  /// The others learn of it at the next roll call.
  void poison() override {}

  void abandon(const std::string &why) override {
    std::fprintf(stderr, "error on rank %d: %s\n", static_cast<int>(device),
                 why.c_str());
    MPI_Abort(world, 1);
  }
  bool isAbandoned() const override { return false; }

  /// Any call lets MPI progress, and this one changes nothing.
  void makeProgress() override {
    int hasMessage = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &hasMessage,
               MPI_STATUS_IGNORE);
  }

  Outcome finishCall(const Outcome &own) override {
    Answers answers;
    do
      answers = callRoll((int64_t{own.getPriority()} << deviceBits) + device);
    while (answers.highest >= inCollective);
    if (answers.lowest >> deviceBits == Outcome().getPriority())
      return {};

    Outcome outcome = own;
    outcome.device = answers.lowest % (int64_t{1} << deviceBits);
    int root = static_cast<int>(outcome.device);
    int fields[] = {own.status, static_cast<int>(std::min<size_t>(
                                    own.message.size(), size_t{1} << 20))};
    MPI_Bcast(fields, 2, MPI_INT, root, world);
    outcome.status = fields[0];
    outcome.message.resize(fields[1]);
    MPI_Bcast(outcome.message.data(), fields[1], MPI_CHAR, root, world);
    return outcome;
  }

private:
  /// An answer to the roll call is an outcome's priority and the device or,
  /// above all those, a fingerprint of the collective that the rank is in.
  static constexpr int deviceBits = 32;
  static constexpr int64_t inCollective = int64_t{4} << deviceBits;

  struct Answers {
    int64_t lowest = 0;
    int64_t highest = 0;
  };

  Answers callRoll(int64_t answer) const {
    int64_t bounds[] = {answer, -answer};
    MPI_Allreduce(MPI_IN_PLACE, bounds, 2, MPI_INT64_T, MPI_MIN, world);
    return {bounds[0], -bounds[1]};
  }

  /// This rank's group, if every rank has come to the same collective.
  const MpiGroup *join(SerrateContext &context, AxesRef axes, uint32_t kind) {
    uint32_t fingerprint = kind;
    for (StridedAxis axis : axes)
      for (int64_t field : {axis.stride, axis.size})
        fingerprint = fingerprint * 1000003 + static_cast<uint32_t>(field);
    Answers answers = callRoll(inCollective + fingerprint);
    if (answers.lowest < inCollective) {
      failForPeer(context);
      return nullptr;
    }
    if (answers.lowest != answers.highest) {
      context.fail(SERRATE_INVALID_ARGUMENT,
                   "the devices have come to different collectives");
      return nullptr;
    }
    for (const MpiGroup &group : groups)
      if (std::ranges::equal(group.axes, axes))
        return &group;
    MpiGroup &group =
        groups.emplace_back(MpiGroup{{axes.begin(), axes.end()}, {}});
    MPI_Comm_split(world, static_cast<int>(groupMember(axes, device, 0)),
                   static_cast<int>(indexInGroup(axes, device)), &group.ranks);
    return &group;
  }

  Range chunkOf(const MpiGroup &group, int64_t size, int64_t member) const {
    return chunk(size, group.axes, groupMember(group.axes, device, member));
  }

  /// A null `input` means that this rank's chunk is in `output` already.
  void gatherChunks(const MpiGroup &group, int64_t size, int64_t entryBytes,
                    const void *input, void *output) const {
    std::vector<int> counts, displacements;
    for (int64_t member = 0; member < groupSize(group.axes); ++member) {
      Range range = chunkOf(group, size, member);
      counts.push_back(static_cast<int>(range.size() * entryBytes));
      displacements.push_back(static_cast<int>(range.begin * entryBytes));
    }
    if (size * entryBytes == 0)
      return;
    // The ranks must agree on whether they work in place, so all do.
    int64_t own = indexInGroup(group.axes, device);
    if (input && counts[own] > 0)
      std::memcpy(static_cast<char *>(output) + displacements[own], input,
                  counts[own]);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, output, counts.data(),
                   displacements.data(), MPI_BYTE, group.ranks);
  }

  /// `terms` has room for this rank's chunk from every member.
  void scatterAndCombine(const MpiGroup &group, const ReduceScatter &request,
                         char *terms) const {
    int64_t members = groupSize(group.axes);
    int64_t bytes = getElementBytes(request.type);
    int64_t count = request.outer * request.inner *
                    chunk(request.size, group.axes, device).size();
    Box whole{{0, request.outer}, {0, request.size}, {0, request.inner}};
    Parcels sent(members), received(members);
    std::vector<const void *> sources;
    for (int64_t member = 0; member < members; ++member) {
      sent.add(member,
               {whole[0], chunkOf(group, request.size, member), whole[2]},
               whole, bytes);
      received.add(member, {{member * count, (member + 1) * count}},
                   {{0, members * count}}, bytes);
      sources.push_back(terms + member * count * bytes);
    }
    Parcels::swap(group.ranks, request.input, sent, terms, received);
    combine(request.type, request.combiner, sources, 0, count, request.output);
  }

  void reduceSmall(const MpiGroup &group, std::span<const Reduction> reductions,
                   int64_t packedBytes, char *terms) const {
    char *own = terms + indexInGroup(group.axes, device) * packedBytes;
    std::memset(own, 0, packedBytes);
    for (const Reduction &reduction : reductions) {
      std::copy_n(static_cast<const char *>(reduction.input),
                  getBytes(reduction), own);
      own += alignUp(getBytes(reduction));
    }
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, terms,
                  static_cast<int>(packedBytes), MPI_BYTE, group.ranks);
    std::vector<const void *> sources(groupSize(group.axes));
    for (const Reduction &reduction : reductions) {
      for (size_t member = 0; member < sources.size(); ++member)
        sources[member] = terms + member * packedBytes;
      combine(reduction.type, reduction.combiner, sources, 0, reduction.count,
              reduction.output);
      terms += alignUp(getBytes(reduction));
    }
  }

  void reduceLarge(const MpiGroup &group, const Reduction &reduction,
                   char *terms) const {
    constexpr int64_t slabBytes = AllReduceScratch::slabBytes;
    int64_t bytes = getElementBytes(reduction.type);
    for (int64_t first = 0; first < reduction.count;
         first += slabBytes / bytes) {
      int64_t count = std::min(slabBytes / bytes, reduction.count - first);
      char *output = static_cast<char *>(reduction.output) + first * bytes;
      scatterAndCombine(
          group,
          {reduction.type, reduction.combiner, 1, count, 1,
           static_cast<const char *>(reduction.input) + first * bytes,
           output + chunk(count, group.axes, device).begin * bytes},
          terms);
      gatherChunks(group, count, bytes, nullptr, output);
    }
  }

  int64_t device;
  MPI_Comm world;
  std::vector<MpiGroup> groups;
};

/// This rank's share of its machine. A launcher may have bound it to cores of
/// its own, to a socket or to nothing, so each core is divided only among the
/// `neighbours` that may run on it.
int64_t shareOutCores(MPI_Comm neighbours) {
  cpu_set_t allowed;
  bool isKnown = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  std::vector<int> users(CPU_SETSIZE);
  for (int core = 0; isKnown && core < CPU_SETSIZE; ++core)
    users[core] = CPU_ISSET(core, &allowed) ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM,
                neighbours);
  if (!isKnown) {
    int count = 1;
    MPI_Comm_size(neighbours, &count);
    return getThreadsPerDevice(count);
  }
  // It starts above 0, lest six sixths come to just under one core.
  double share = 1e-6;
  for (int core = 0; core < CPU_SETSIZE; ++core)
    if (CPU_ISSET(core, &allowed))
      share += 1.0 / users[core];
  return std::max<int64_t>(1, static_cast<int64_t>(share));
}

/// This rank's index among those of its machine, and its share of the cores.
std::pair<int, int64_t> locateOnMachine(MPI_Comm ranks) {
  MPI_Comm neighbours;
  MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                      &neighbours);
  int index = 0;
  MPI_Comm_rank(neighbours, &index);
  int64_t share = shareOutCores(neighbours);
  MPI_Comm_free(&neighbours);
  return {index, share};
}

} // namespace

SerrateStatus serrate_create_mpi_context(MPI_Comm ranks,
                                         int64_t threadsPerDevice,
                                         SerrateContext **context) {
  int isInitialized = 0, isFinalized = 0, rank = 0, size = 0;
  MPI_Initialized(&isInitialized);
  MPI_Finalized(&isFinalized);
  if (isInitialized == 0 || isFinalized != 0 || ranks == MPI_COMM_NULL ||
      threadsPerDevice < 0 || !context)
    return SERRATE_INVALID_ARGUMENT;
  MPI_Comm_rank(ranks, &rank);
  MPI_Comm_size(ranks, &size);
  auto [indexOnMachine, share] = locateOnMachine(ranks);
  int threadSupport = MPI_THREAD_SINGLE;
  MPI_Query_thread(&threadSupport);
  if (threadsPerDevice == 0)
    threadsPerDevice = threadSupport < MPI_THREAD_FUNNELED ? 1 : share;

  *context = new SerrateContext();
  (*context)->deviceIndex = rank;
  (*context)->deviceCount = size;
  (*context)->indexOnMachine = indexOnMachine;
  (*context)->threadCount = threadsPerDevice;
  (*context)->communicator = std::make_shared<MpiCommunicator>(ranks, rank);
  if (threadSupport >= MPI_THREAD_SERIALIZED)
    (*context)->courier = createThreadCourier();
  return SERRATE_OK;
}
