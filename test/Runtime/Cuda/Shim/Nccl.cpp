//===- Nccl.cpp - A stand-in for NCCL -------------------------------------===//
//
// As in NCCL, the calls of a group progress together, and hold up the stream
// until each send has met its receive, or the communicator is aborted. Ranks
// whose calls don't match, which NCCL leaves undefined, end the process.
//
// Only communicators that don't block are modelled, since nothing could get a
// thread out of the others. Their calls take effect only when they are polled.
//
//===----------------------------------------------------------------------===//

#include "Mailbox.h"
#include "Runtime/Cuda/Libraries.h"

#include <unistd.h>

#include <algorithm>
#include <random>
#include <set>
#include <utility>

using serrate::runtime::cuda::NcclApi;

namespace shim {
namespace {

constexpr int kSystemError = 2, kInvalidArgument = 4, kInvalidUsage = 5;

struct Rank {
  /// A name that only one message from `from` to `to` has.
  std::string nameNext(int from, int to) {
    return id + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" +
           std::to_string(messageCounts[{from, to}]++);
  }

  std::string nameGreeting(int from, int to) const {
    return id + "-" + std::to_string(from) + "-greets-" + std::to_string(to);
  }

  std::string id;
  int count, index, gpu;
  Mailbox mailbox{true};
  std::map<std::pair<int, int>, int64_t> messageCounts;
  bool isAborted = false;
  /// Does more of the call that is in progress, and returns its state.
  std::function<int(Call &)> resume;
};
/// Work in a stream outlives the handle.
using Handle = std::shared_ptr<Rank>;

/// One call: messages out, messages in, and what to make of those.
struct Operation {
  struct Message {
    std::string name;
    const char *data;
  };

  bool advance(Work &work) {
    const Mailbox &mailbox = rank->mailbox;
    if (rank->isAborted) {
      for (const Message &message : sends)
        mailbox.take(message.name);
      return true;
    }
    if (!std::exchange(isPosted, true))
      for (const auto &[name, data] : sends)
        mailbox.put(
            name, label + std::string(work.access(data, bytes, false), bytes));
    while (received.size() < awaited.size()) {
      std::optional<std::string> message =
          mailbox.take(awaited[received.size()]);
      if (!message)
        return false;
      if (!message->starts_with(label))
        die("NCCL's ranks disagree: " + label + " meets " +
            message->substr(0, message->find(';')));
      received.push_back(message->substr(label.size()));
    }
    if (!received.empty() && finish) {
      const Pool *pool = work.find(std::bit_cast<uint64_t>(output), 1).pool;
      if (!mailbox.spansProcesses && pool && pool->peers < rank->count - 1)
        die("NCCL may write to a pool that the peers have no access to");
      std::string result = std::exchange(finish, {})(received);
      result.copy(work.access(output, result.size(), true), result.size());
    }
    return std::ranges::none_of(sends, [&](const Message &message) {
      return mailbox.has(message.name);
    });
  }

  Handle rank;
  cudaStream_t stream;
  /// What both ends must agree on.
  std::string label;
  size_t bytes;
  void *output;
  std::function<std::string(std::vector<std::string> &)> finish;
  std::vector<Message> sends;
  std::vector<std::string> awaited, received;
  bool isPosted = false;
};

int gpuThatCannotConnect = -1;
thread_local int groupDepth = 0;
thread_local std::vector<Operation> grouped;

template <typename Visit>
auto visitType(int type, Visit visit) {
  switch (type) {
  case NcclApi::kI8: // NOLINT(bugprone-branch-clone): the types differ
    return visit(int8_t());
  case NcclApi::kU8:
    return visit(uint8_t());
  case NcclApi::kI32:
    return visit(int32_t());
  case NcclApi::kU32:
    return visit(uint32_t());
  case NcclApi::kI64:
    return visit(int64_t());
  case NcclApi::kU64:
    return visit(uint64_t());
  case NcclApi::kF32:
    return visit(float());
  case NcclApi::kF64:
    return visit(double());
  default:
    die("NCCL was given type " + std::to_string(type));
  }
}

template <typename T>
T apply(int operation, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (operation == NcclApi::kSum)
    return static_cast<T>(Wrapping(a) + Wrapping(b));
  if (operation == NcclApi::kProduct)
    return static_cast<T>(Wrapping(a) * Wrapping(b));
  return operation == NcclApi::kMax ? std::max(a, b) : std::min(a, b);
}

/// From the last rank down, since NCCL promises no order.
auto reducing(int type, int operation) {
  return [=](std::vector<std::string> &terms) {
    std::string total = terms.back();
    visitType(type, [&]<typename T>(T) {
      for (size_t term = terms.size() - 1; term-- > 0;) {
        for (size_t at = 0; at < total.size(); at += sizeof(T)) {
          T a, b;
          std::memcpy(&a, &total[at], sizeof a);
          std::memcpy(&b, &terms[term][at], sizeof b);
          a = apply(operation, a, b);
          std::memcpy(&total[at], &a, sizeof a);
        }
      }
    });
    return total;
  };
}

std::string join(std::vector<std::string> &pieces) {
  std::string whole;
  for (const std::string &piece : pieces)
    whole += piece;
  return whole;
}

int endGroup() {
  if (groupDepth == 0)
    return kInvalidUsage;
  if (--groupDepth > 0)
    return 0;
  std::vector<Operation> operations = std::exchange(grouped, {});
  if (Call::isFailing())
    return kSystemError;
  if (operations.empty())
    return 0;
  Call call;
  Stream &stream = call.machine.resolve(operations.front().stream);
  auto run = [&stream, operations](Work &work) mutable {
    if (stream.crashesInNccl)
      return Machine::get().hasCrashed[stream.gpu] = true;
    std::erase_if(operations, [&](Operation &operation) {
      return operation.advance(work);
    });
    return operations.empty();
  };
  operations.front().rank->resume =
      [&stream, run, polls = 0,
       tick = stream.clock[stream.index]](Call &polling) mutable {
        if (++polls < 2)
          return NcclApi::kInProgress;
        if (stream.clock[stream.index] != tick)
          die("a stream was given work before NCCL had launched its own");
        polling.machine.enqueue(stream, "NCCL", run);
        return 0;
      };
  return NcclApi::kInProgress;
}

/// `describe` fills in the messages of a call on `count` elements each.
template <typename Describe>
int submit(const std::string &kind, void *handle, cudaStream_t stream,
           size_t count, int type, void *output, Describe describe) {
  if (Call::isFailing())
    return kSystemError;
  const Handle &rank = *static_cast<Handle *>(handle);
  if (rank->gpu != currentGpu)
    die("a NCCL communicator is used while another GPU is current");
  if (rank->resume)
    die("a NCCL communicator is used while a call is in progress");
  if (count == 0)
    die("NCCL was given an empty buffer");
  Operation operation{
      rank, stream,
      kind + " of " + std::to_string(count) + " of type " +
          std::to_string(type) + ";",
      count * visitType(type, [](auto value) { return sizeof value; }), output};
  if (!describe(operation, *rank))
    return kInvalidArgument;
  ++groupDepth;
  grouped.push_back(std::move(operation));
  return endGroup();
}

int send(const void *input, size_t count, int type, int peer, void *handle,
         cudaStream_t stream) {
  return submit("a message", handle, stream, count, type, nullptr,
                [&](Operation &operation, Rank &rank) {
                  Call call;
                  ++counts.ncclSends;
                  operation.sends = {{rank.nameNext(rank.index, peer),
                                      static_cast<const char *>(input)}};
                  return peer >= 0 && peer < rank.count;
                });
}

int receive(void *output, size_t count, int type, int peer, void *handle,
            cudaStream_t stream) {
  return submit("a message", handle, stream, count, type, output,
                [&](Operation &operation, Rank &rank) {
                  operation.awaited = {rank.nameNext(peer, rank.index)};
                  operation.finish = join;
                  return peer >= 0 && peer < rank.count;
                });
}

/// Each rank is sent `count` elements of each input: its own chunk, or all.
template <typename Finish>
int callAll(const std::string &kind, const void *input, void *output,
            size_t count, int type, void *handle, cudaStream_t stream,
            bool isChunked, Finish finish) {
  return submit(kind, handle, stream, count, type, output,
                [&](Operation &operation, Rank &rank) {
                  Call call;
                  ++counts.ncclCollectives;
                  for (int peer = 0; peer < rank.count; ++peer) {
                    std::string name = rank.nameNext(rank.index, peer);
                    operation.sends.push_back(
                        {name, static_cast<const char *>(input) +
                                   (isChunked ? peer * operation.bytes : 0)});
                    operation.awaited.push_back(
                        peer == rank.index ? name
                                           : rank.nameNext(peer, rank.index));
                  }
                  operation.finish = finish;
                  return true;
                });
}

int getUniqueId(NcclApi::UniqueId *id) {
  std::random_device random;
  std::string text = "serrate-nccl-" + std::to_string(random()) + "-" +
                     std::to_string(random());
  *id = {};
  text.copy(id->bytes, text.size());
  return Call::isFailing() ? kSystemError : 0;
}

/// The ranks tell each other their GPUs and processes.
int initRank(void **handle, int count, NcclApi::UniqueId id, int index,
             NcclApi::Config *config) {
  if (index < 0 || index >= count ||
      !std::string_view(id.bytes, sizeof id).starts_with("serrate-nccl-"))
    return kInvalidArgument;
  if (config->isBlocking != 0)
    die("a blocking NCCL communicator would hang if a peer failed to connect");
  if (Call::isFailing())
    return kSystemError;
  Call call;
  auto *owner = new Handle(new Rank{id.bytes, count, index, currentGpu});
  *handle = owner;
  Rank &rank = **owner;
  if (rank.gpu == gpuThatCannotConnect) {
    rank.resume = [](Call &) { return kSystemError; };
    return NcclApi::kInProgress;
  }
  for (int peer = 0; peer < count; ++peer)
    rank.mailbox.put(rank.nameGreeting(index, peer),
                     static_cast<char>(currentGpu) + std::to_string(getpid()));
  rank.resume = [&rank](Call &) {
    for (int peer = 0; peer < rank.count; ++peer)
      if (!rank.mailbox.has(rank.nameGreeting(peer, rank.index)))
        return NcclApi::kInProgress;
    std::set<std::string> gpus, processes;
    for (int peer = 0; peer < rank.count; ++peer) {
      std::string greeting =
          *rank.mailbox.take(rank.nameGreeting(peer, rank.index));
      gpus.insert(greeting.substr(0, 1));
      processes.insert(greeting.substr(1));
    }
    rank.mailbox = Mailbox(processes.size() > 1);
    return std::ssize(gpus) < rank.count ? kInvalidUsage : 0;
  };
  return NcclApi::kInProgress;
}

int getState(void *handle, int *state) {
  Call call;
  Rank &rank = **static_cast<Handle *>(handle);
  *state = Call::isFailing() ? kSystemError
           : rank.resume     ? rank.resume(call)
                             : 0;
  if (*state == 0)
    rank.resume = nullptr;
  return 0;
}

int release(void *opaque, bool aborts) {
  Call call;
  std::unique_ptr<Handle> handle(static_cast<Handle *>(opaque));
  Rank &rank = **handle;
  rank.isAborted = aborts;
  if (std::exchange(rank.resume, nullptr)) {
    if (!aborts)
      die("a NCCL communicator is destroyed while a call is in progress");
    for (int peer = 0; peer < rank.count; ++peer)
      rank.mailbox.take(rank.nameGreeting(rank.index, peer));
  }
  call.machine.advance();
  if (!aborts && handle->use_count() > 1)
    die("a NCCL communicator is destroyed while it has work");
  return 0;
}

constexpr NcclApi kApi{
    .getErrorString =
        [](int status) {
          return status == kSystemError ? "unhandled system error"
                                        : "invalid usage";
        },
    .getUniqueId = getUniqueId,
    .commInitRankConfig = initRank,
    .commGetAsyncError = getState,
    .commDestroy = [](void *handle) { return release(handle, false); },
    .commAbort = [](void *handle) { return release(handle, true); },
    .groupStart =
        [] {
          if (Call::isFailing())
            return kSystemError;
          ++groupDepth;
          return 0;
        },
    .groupEnd = endGroup,
    .send = send,
    .receive = receive,
    .allReduce =
        [](const void *input, void *output, size_t count, int type,
           int operation, void *handle, cudaStream_t stream) {
          return callAll("all-reduce " + std::to_string(operation), input,
                         output, count, type, handle, stream, false,
                         reducing(type, operation));
        },
    .reduceScatter =
        [](const void *input, void *output, size_t count, int type,
           int operation, void *handle, cudaStream_t stream) {
          return callAll("reduce-scatter " + std::to_string(operation), input,
                         output, count, type, handle, stream, true,
                         reducing(type, operation));
        },
    .allGather =
        [](const void *input, void *output, size_t count, int type,
           void *handle, cudaStream_t stream) {
          return callAll("all-gather", input, output, count, type, handle,
                         stream, false, join);
        }};

} // namespace

void failNcclSetUp(int gpu) {
  Call call;
  gpuThatCannotConnect = gpu;
}

} // namespace shim

const NcclApi *NcclApi::load(std::string &error) {
  error = "the stand-in hides it";
  return shim::hasNccl ? &shim::kApi : nullptr;
}
