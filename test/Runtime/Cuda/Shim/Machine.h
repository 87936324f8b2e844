//===- Machine.h - Pretend GPUs: their memory and streams -------*- C++ -*-===//
//
// A device address lies in the operating system's half of the address space, so
// the host crashes if it touches one. Work on a stream looks up the storage
// behind each address, and dies of one that is the host's, freed, out of bounds
// or on another GPU.
//
// Work runs as soon as it can, on whichever thread calls. That hides no missing
// order: each piece has a vector clock, and two that touch the same bytes, one
// of them writing, must be ordered by a stream, an event or a wait of the host.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_TEST_RUNTIME_CUDA_SHIM_MACHINE_H
#define SERRATE_TEST_RUNTIME_CUDA_SHIM_MACHINE_H

#include "Controls.h"

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace shim {

[[noreturn]] void die(const std::string &why);

/// For each stream, how much of its work is known to be done.
class Clock {
public:
  uint64_t &operator[](size_t stream);
  uint64_t get(size_t stream) const {
    return stream < ticks.size() ? ticks[stream] : 0;
  }
  void merge(const Clock &other);

private:
  std::vector<uint64_t> ticks;
};

struct Use {
  const char *what;
  size_t stream;
  uint64_t tick;
  uint64_t begin, end;
  bool isWrite;
};

struct Allocation {
  uint64_t address;
  uint64_t bytes;
  char *storage;
  int gpu;
  bool ownsStorage;
  Pool *pool = nullptr;
  /// By work that the host has not waited for.
  std::vector<Use> uses;
};

/// A piece of a stream's work, as it runs.
class Work {
public:
  /// The storage of device memory, whose use is recorded.
  char *access(const void *address, uint64_t bytes, bool isWrite);
  /// These two are its halves.
  Allocation &find(uint64_t address, uint64_t bytes) const;
  void record(Allocation &allocation, uint64_t begin, uint64_t end,
              bool isWrite) const;

  const char *what;
  size_t stream;
  /// Whose memory it can reach.
  int gpu;
  Clock clock;
  /// False if it has to be called again later.
  std::function<bool(Work &)> run;
};

/// The part of an allocation that a kernel has touched so far.
struct Footprint {
  void add(uint64_t offset, uint64_t bytes, bool isWrite) {
    begin[isWrite] = std::min(begin[isWrite], offset);
    end[isWrite] = std::max(end[isWrite], offset + bytes);
  }
  void record(const Work &work) const;

  Allocation *allocation;
  uint64_t begin[2] = {UINT64_MAX, UINT64_MAX};
  uint64_t end[2] = {};
};

struct Stream {
  size_t index;
  int gpu;
  bool isDestroyed = false;
  bool crashesInNccl = false;
  /// Of the last work to be enqueued.
  Clock clock;
  uint64_t finishedTick = 0;
  std::deque<Work> queue;
};

struct Pool {
  int gpu;
  /// How many other GPUs may use its memory.
  int peers = 0;
  uint64_t keptBytes = 0;
  uint64_t reservedBytes = 0;
  uint64_t liveBytes = 0;
};

/// Every member is for the holder of a `Call`.
class Machine {
public:
  static Machine &get();
  static constexpr int kMaxGpus = 64;

  Stream &createStream(int gpu);
  /// Null is the current GPU's default stream. Any other must be of that GPU.
  Stream &resolve(cudaStream_t stream);
  void enqueue(Stream &stream, const char *what,
               std::function<bool(Work &)> run);
  /// Runs all the work that can run.
  void advance();
  /// Whether the stream has no work left, which the host then knows.
  bool hasFinished(Stream &stream);

  Allocation &allocate(uint64_t bytes, void *storage = nullptr);
  void free(Allocation &allocation);
  /// The allocation that holds `address`, or ends there.
  Allocation *lookUp(uint64_t address);
  static bool isDeviceAddress(const void *address);

  /// Makes a CUDA context on the current GPU, and binds the thread to it.
  void bindThread();

  int gpuCount;
  bool hasContext[kMaxGpus] = {};
  bool hasCrashed[kMaxGpus] = {};
  std::deque<Stream> streams;
  std::map<uint64_t, Allocation> allocations;
  Clock hostClock;
  std::mutex mutex;

private:
  Machine();
  uint64_t nextAddress;
};

/// As in CUDA's runtime, this is 0 on a thread that is bound to no GPU.
extern thread_local int currentGpu;
extern thread_local bool isThreadBound;

/// A call into the stand-in, of which one runs at a time.
class Call {
public:
  Call() : machine(Machine::get()), lock(machine.mutex) {}

  /// Whether a test has asked for this call to fail.
  static bool isFailing();
  /// That, or the error of a GPU that has crashed.
  cudaError_t getError() const;

  /// Lets others call until `isDone`. It dies rather than wait for ever.
  void waitUntil(const char *what, const std::function<bool()> &isDone);
  cudaError_t synchronize(Stream &stream);

  Machine &machine;

private:
  std::unique_lock<std::mutex> lock;
};

} // namespace shim

#endif // SERRATE_TEST_RUNTIME_CUDA_SHIM_MACHINE_H
