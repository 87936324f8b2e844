//===- Threads.cpp - Devices that are threads of one process --------------===//
//
// A collective is two barriers. Each member shows its request and waits for the
// others, works straight on their buffers, and waits until all have done so.
// Nothing can fail in between, so a buffer never goes away under a reader.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Comm/Combine.h"
#include "Runtime/Comm/Communicator.h"
#include "Runtime/Context.h"
#include "Runtime/Elements.h"
#include "Runtime/StridedCopy.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <variant>

using namespace serrate::layout;
using namespace serrate::runtime;

namespace {

/// A barrier that a member can leave, so that nobody waits for it.
class Barrier {
public:
  Barrier(int64_t members, bool hasCoreEach)
      : members(members), hasCoreEach(hasCoreEach) {}

  /// False if a member has left. The last to arrive runs `complete` first.
  template <typename Completion>
  bool arriveAndWait(Completion complete) {
    std::unique_lock lock(mutex);
    if (isBroken)
      return false;
    uint64_t current = round;
    if (++arrived == members) {
      arrived = 0;
      complete();
      ++round;
      lock.unlock();
      changed.notify_all();
      return true;
    }
    if (hasCoreEach) {
      lock.unlock();
      if (spinWhileRoundIs(current))
        return true;
      lock.lock();
    }
    changed.wait(lock, [&] { return round != current || isBroken; });
    return round != current;
  }
  bool arriveAndWait() {
    return arriveAndWait([] {});
  }

  void leave() {
    std::scoped_lock lock(mutex);
    isBroken = true;
    changed.notify_all();
  }

  void reset() {
    std::scoped_lock lock(mutex);
    isBroken = false;
    arrived = 0;
  }

private:
  /// Waking from sleep takes longer than most peers take to arrive.
  bool spinWhileRoundIs(uint64_t current) const {
    using Clock = std::chrono::steady_clock;
    auto deadline = Clock::now() + std::chrono::microseconds(200);
    while (round == current && Clock::now() < deadline)
      std::this_thread::yield();
    return round != current;
  }

  const int64_t members;
  const bool hasCoreEach;
  std::mutex mutex;
  std::condition_variable changed;
  int64_t arrived = 0;
  std::atomic<uint64_t> round = 0;
  bool isBroken = false;
};

using Reductions = std::span<const Reduction>;
using Request = std::variant<const Reductions *, const ReduceScatter *,
                             const AllGather *, const Movement *>;

struct Group {
  Group(int64_t members, bool hasCoreEach)
      : barrier(members, hasCoreEach), requests(members) {}

  Barrier barrier;
  /// In the order of the group.
  std::vector<Request> requests;
  /// Whether those fit together, as the last member to arrive has found.
  bool agrees = false;
};

/// What all devices share.
class World {
public:
  explicit World(int64_t deviceCount)
      : hasCoreEach(getThreadsPerDevice(1) >= deviceCount),
        endOfCall(deviceCount, hasCoreEach), groupsOf(deviceCount),
        hasLeft(deviceCount) {}

  Group &getGroup(AxesRef axes, int64_t device) {
    std::vector<int64_t> key{groupMember(axes, device, 0)};
    for (StridedAxis axis : axes)
      key.insert(key.end(), {axis.stride, axis.size});
    std::scoped_lock lock(mutex);
    int64_t members = groupSize(axes);
    auto [entry, isNew] = groups.try_emplace(key, members, hasCoreEach);
    Group &group = entry->second;
    for (int64_t index = 0; isNew && index < members; ++index) {
      int64_t member = groupMember(axes, device, index);
      groupsOf[member].push_back(&group);
      if (hasLeft[member])
        group.barrier.leave();
    }
    return group;
  }

  void leave(int64_t device) {
    std::scoped_lock lock(mutex);
    hasLeft[device] = true;
    for (Group *group : groupsOf[device])
      group->barrier.leave();
  }

  Outcome finishCall(const Outcome &own) {
    leave(own.device);
    if (own.status != SERRATE_OK) {
      std::scoped_lock lock(mutex);
      if (std::pair(own.getPriority(), own.device) <
          std::pair(pending.getPriority(), pending.device))
        pending = own;
    }
    // Nobody can end the next call, and replace `agreed`, before all have read.
    endOfCall.arriveAndWait([&] {
      agreed = std::exchange(pending, {});
      hasLeft.assign(hasLeft.size(), false);
      for (auto &[key, group] : groups)
        group.barrier.reset();
    });
    return agreed;
  }

  std::atomic<bool> isAbandoned = false;

private:
  const bool hasCoreEach;
  Barrier endOfCall;
  std::mutex mutex;
  std::map<std::vector<int64_t>, Group> groups;
  std::vector<std::vector<Group *>> groupsOf;
  std::vector<bool> hasLeft;
  Outcome pending;
  Outcome agreed;
};

bool agree(const Reductions &a, const Reductions &b) {
  return std::ranges::equal(a, b, [](const Reduction &x, const Reduction &y) {
    return x.type == y.type && x.combiner == y.combiner && x.count == y.count;
  });
}

bool agree(const ReduceScatter &a, const ReduceScatter &b) {
  return a.type == b.type && a.combiner == b.combiner && a.outer == b.outer &&
         a.size == b.size && a.inner == b.inner;
}

bool agree(const AllGather &a, const AllGather &b) {
  return a.elementBytes == b.elementBytes && a.outer == b.outer &&
         a.size == b.size && a.inner == b.inner;
}

bool agree(const Movement &a, const Movement &b) {
  return a.elementBytes == b.elementBytes && a.held.size() == b.held.size() &&
         a.isRoute == b.isRoute;
}

class ThreadCommunicator final : public Communicator {
public:
  ThreadCommunicator(std::shared_ptr<World> world, int64_t device)
      : world(std::move(world)), device(device) {}

  /// Each member combines some blocks of each buffer and writes them to every
  /// output. No other member touches those blocks, so this works in place.
  SerrateStatus allReduce(SerrateContext &context, AxesRef axes,
                          Reductions reductions) override {
    constexpr int64_t blockBytes = 32 << 10;
    return meet(context, axes, reductions, [&](auto requestOf) {
      int64_t members = groupSize(axes), own = indexInGroup(axes, device);
      for (size_t index = 0; index < reductions.size(); ++index) {
        const Reduction &reduction = reductions[index];
        int64_t bytes = getElementBytes(reduction.type);
        int64_t blockSize = blockBytes / bytes;
        // Shifting by the index shares out buffers of one block each.
        int64_t turn = (own + static_cast<int64_t>(index)) % members;
        StridedAxis turns{1, members};
        Range blocks = chunk((reduction.count + blockSize - 1) / blockSize,
                             {&turns, 1}, turn);
        sources.clear();
        for (int64_t peer = 0; blocks.size() > 0 && peer < members; ++peer)
          sources.push_back(requestOf(peer)[index].input);
        for (int64_t block = blocks.begin; block < blocks.end; ++block) {
          int64_t first = block * blockSize;
          int64_t count = std::min(blockSize, reduction.count - first);
          auto outputOf = [&](int64_t peer) {
            return static_cast<char *>(requestOf(peer)[index].output) +
                   first * bytes;
          };
          combine(reduction.type, reduction.combiner, sources, first, count,
                  outputOf(own));
          for (int64_t peer = 0; peer < members; ++peer)
            if (peer != own)
              std::memcpy(outputOf(peer), outputOf(own), count * bytes);
        }
      }
      return true;
    });
  }

  SerrateStatus reduceScatter(SerrateContext &context, AxesRef axes,
                              const ReduceScatter &request) override {
    return meet(context, axes, request, [&](auto requestOf) {
      sources.resize(groupSize(axes));
      for (size_t peer = 0; peer < sources.size(); ++peer)
        sources[peer] = requestOf(peer).input;
      Range kept = chunk(request.size, axes, device);
      int64_t run = kept.size() * request.inner;
      int64_t runBytes = run * getElementBytes(request.type);
      for (int64_t row = 0; run > 0 && row < request.outer; ++row)
        combine(request.type, request.combiner, sources,
                (row * request.size + kept.begin) * request.inner, run,
                static_cast<char *>(request.output) + row * runBytes);
      return true;
    });
  }

  /// If the chunks are many and small, they are joined only once, in the first
  /// member's output.
  SerrateStatus allGather(SerrateContext &context, AxesRef axes,
                          const AllGather &request) override {
    constexpr int64_t manyMembers = 8, smallBytes = 1024;
    int64_t members = groupSize(axes),
            step = request.inner * request.elementBytes;
    int64_t bytes = request.outer * request.size * step;
    bool joinsOnce = members >= manyMembers && bytes <= members * smallBytes;
    auto join = [&](auto requestOf, void *output) {
      for (int64_t member = 0; member < members && bytes > 0; ++member) {
        Range own =
            chunk(request.size, axes, groupMember(axes, device, member));
        int64_t run = own.size() * step;
        const auto *input = static_cast<const char *>(requestOf(member).input);
        for (int64_t row = 0; row < request.outer && run > 0; ++row)
          std::memcpy(static_cast<char *>(output) +
                          (row * request.size + own.begin) * step,
                      input + row * run, run);
      }
    };
    return meet(
        context, axes, request,
        [&](auto requestOf) {
          if (!joinsOnce)
            join(requestOf, request.output);
          else if (bytes > 0 && &requestOf(0) != &request)
            std::memcpy(request.output, requestOf(0).output, bytes);
          return true;
        },
        [&](auto requestOf) {
          if (joinsOnce)
            join(requestOf, requestOf(0).output);
        });
  }

  SerrateStatus move(SerrateContext &context, AxesRef axes,
                     const Movement &movement) override {
    return meet(context, axes, movement, [&](auto requestOf) {
      for (const Transfer &receive : movement.receives) {
        const Movement &sender = requestOf(indexInGroup(axes, receive.peer));
        Box held = sender.held;
        if (movement.isRoute) {
          auto send =
              std::ranges::lower_bound(sender.sends, indexInGroup(axes, device),
                                       {}, [&](const Transfer &each) {
                                         return indexInGroup(axes, each.peer);
                                       });
          if (send == sender.sends.end() || send->peer != device ||
              send->box[0].size() != receive.box[0].size())
            return false;
          int64_t shift = receive.box[0].begin - send->box[0].begin;
          held = {{shift, held[0].end + shift}};
        }
        if (!contains(held, receive.box))
          return false;
        copyBox(receive.box, movement.elementBytes, movement.output,
                movement.needed, sender.input, held);
      }
      return true;
    });
  }

  bool isOneProcess() const override { return true; }
  void poison() override { world->leave(device); }
  void abandon(const std::string &) override { world->isAbandoned = true; }
  bool isAbandoned() const override { return world->isAbandoned; }

  Outcome finishCall(const Outcome &own) override {
    return world->finishCall(own);
  }

private:
  Group &getGroup(AxesRef axes) {
    for (const auto &[known, group] : groups)
      if (std::ranges::equal(known, axes))
        return *group;
    Group &group = world->getGroup(axes, device);
    groups.emplace_back(Axes(axes.begin(), axes.end()), &group);
    return group;
  }

  /// Runs `work` while every member's request can be read. It returns whether
  /// the requests fitted together. One member runs `first` before that.
  template <typename Kind, typename Work, typename First = std::identity>
  SerrateStatus meet(SerrateContext &context, AxesRef axes, const Kind &request,
                     Work work, First first = {}) {
    Group &group = getGroup(axes);
    group.requests[indexInGroup(axes, device)] = &request;
    auto requestOf = [&](size_t index) -> const Kind & {
      return **std::get_if<const Kind *>(&group.requests[index]);
    };
    auto compare = [&] {
      group.agrees =
          std::ranges::all_of(group.requests, [&](const Request &other) {
            const auto *same = std::get_if<const Kind *>(&other);
            return same && agree(request, **same);
          });
      if (group.agrees)
        static_cast<void>(first(requestOf));
    };
    if (!group.barrier.arriveAndWait(compare))
      return failForPeer(context);
    bool fits = group.agrees && work(requestOf);
    group.barrier.arriveAndWait();
    return fits ? SERRATE_OK : failForMismatch(context);
  }

  std::shared_ptr<World> world;
  int64_t device;
  std::vector<std::pair<Axes, Group *>> groups;
  std::vector<const void *> sources;
};

} // namespace

std::vector<std::shared_ptr<Communicator>>
serrate::runtime::createThreadCommunicators(int64_t deviceCount) {
  auto world = std::make_shared<World>(deviceCount);
  std::vector<std::shared_ptr<Communicator>> communicators;
  communicators.reserve(deviceCount);
  for (int64_t device = 0; device < deviceCount; ++device)
    communicators.push_back(
        std::make_shared<ThreadCommunicator>(world, device));
  return communicators;
}
