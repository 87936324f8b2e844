//===- Machine.cpp - Pretend GPUs: their memory and streams ---------------===//

#include "Machine.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <thread>
#include <utility>

namespace shim {

Counts counts;
bool hasNccl = !std::getenv("SERRATE_SHIM_NO_NCCL");
bool hasBlas = true;
bool hasOldDriver = std::getenv("SERRATE_SHIM_OLD_DRIVER") != nullptr;
thread_local int currentGpu = 0;
thread_local bool isThreadBound = false;

static constexpr uint64_t kFirstAddress = 0xffffd00000000000;
static constexpr uint64_t kAddressCount = uint64_t{1} << 44;
static thread_local int callsUntilFailure = 0;
static struct sigaction earlierHandler;

void die(const std::string &why) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", why.c_str());
  std::abort();
}

static void explainCrash(int signal, siginfo_t *info, void *) {
  constexpr char kMessage[] = "CUDA stand-in: the host touched device memory\n";
  if (Machine::isDeviceAddress(info->si_addr))
    std::ignore = write(STDERR_FILENO, kMessage, sizeof kMessage - 1);
  // The access is tried again, and now meets that handler.
  sigaction(signal, &earlierHandler, nullptr);
}

static void printCounts() {
  std::fprintf(
      stderr,
      "CUDA stand-in: %d launches, %d uploads, %d downloads, %d cuBLAS "
      "calls, %d NCCL collectives, %d NCCL sends, %zu GPUs in use\n",
      counts.launches, counts.uploads, counts.downloads, counts.blasCalls,
      counts.ncclCollectives, counts.ncclSends, listGpusInUse().size());
}

uint64_t &Clock::operator[](size_t stream) {
  ticks.resize(std::max(ticks.size(), stream + 1));
  return ticks[stream];
}

void Clock::merge(const Clock &other) {
  ticks.resize(std::max(ticks.size(), other.ticks.size()));
  for (size_t stream = 0; stream < other.ticks.size(); ++stream)
    ticks[stream] = std::max(ticks[stream], other.ticks[stream]);
}

Allocation &Work::find(uint64_t address, uint64_t bytes) const {
  auto refuse = [&](const std::string &problem) {
    die(std::string(what) + " touched " + problem);
  };
  if (!Machine::isDeviceAddress(std::bit_cast<void *>(address)))
    refuse(address < 4096 ? "a null pointer" : "host memory");
  Allocation *allocation = Machine::get().lookUp(address);
  if (!allocation)
    refuse("device memory that is freed, or out of bounds");
  uint64_t offset = address - allocation->address;
  if (bytes > allocation->bytes - offset)
    refuse(std::to_string(bytes) + " bytes at " + std::to_string(offset) +
           ", out of bounds of a block of " +
           std::to_string(allocation->bytes));
  if (allocation->gpu != gpu)
    refuse("the memory of another GPU");
  return *allocation;
}

void Work::record(Allocation &allocation, uint64_t begin, uint64_t end,
                  bool isWrite) const {
  const Clock &known = Machine::get().hostClock;
  std::erase_if(allocation.uses, [&](const Use &use) {
    bool isEarlier = use.tick <= clock.get(use.stream);
    if (!isEarlier && (isWrite || use.isWrite) && begin < use.end &&
        use.begin < end)
      die(std::string("nothing orders ") + what + " after " + use.what +
          " on another stream, though they share memory");
    bool isSuperseded = isEarlier && (isWrite || !use.isWrite) &&
                        begin <= use.begin && use.end <= end;
    return isSuperseded || (isEarlier && use.tick <= known.get(use.stream));
  });
  allocation.uses.push_back(
      {what, stream, clock.get(stream), begin, end, isWrite});
}

char *Work::access(const void *address, uint64_t bytes, bool isWrite) {
  auto number = std::bit_cast<uint64_t>(address);
  Allocation &allocation = find(number, bytes);
  uint64_t offset = number - allocation.address;
  record(allocation, offset, offset + bytes, isWrite);
  return allocation.storage + offset;
}

void Footprint::record(const Work &work) const {
  for (bool isWrite : {false, true})
    if (begin[isWrite] < end[isWrite])
      work.record(*allocation, begin[isWrite], end[isWrite], isWrite);
}

Machine::Machine() : nextAddress(kFirstAddress) {
  const char *gpus = std::getenv("SERRATE_SHIM_GPUS");
  gpuCount = std::clamp(gpus ? std::atoi(gpus) : 1, 0, kMaxGpus);
  for (int gpu = 0; gpu < kMaxGpus; ++gpu)
    createStream(gpu);
  struct sigaction handler = {};
  handler.sa_sigaction = explainCrash;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &earlierHandler);
  if (std::getenv("SERRATE_SHIM_STATS"))
    std::atexit(printCounts);
}

Machine &Machine::get() {
  // Contexts may be destroyed as the process exits.
  static Machine *const machine = new Machine();
  return *machine;
}

void Machine::bindThread() { hasContext[currentGpu] = isThreadBound = true; }

Stream &Machine::createStream(int gpu) {
  // Using a slot again keeps clocks short.
  for (Stream &stream : streams) {
    if (stream.isDestroyed && stream.queue.empty() &&
        hostClock.get(stream.index) == stream.clock.get(stream.index)) {
      stream.isDestroyed = stream.crashesInNccl = false;
      stream.gpu = gpu;
      return stream;
    }
  }
  return streams.emplace_back(Stream{streams.size(), gpu});
}

Stream &Machine::resolve(cudaStream_t stream) {
  bindThread();
  if (!stream)
    return streams[currentGpu];
  if (stream->isDestroyed)
    die("a stream is used after it was destroyed");
  if (stream->gpu != currentGpu)
    die("a stream is used while another GPU is current");
  return *stream;
}

void Machine::enqueue(Stream &stream, const char *what,
                      std::function<bool(Work &)> run) {
  stream.clock.merge(hostClock);
  ++stream.clock[stream.index];
  stream.queue.push_back(
      {what, stream.index, stream.gpu, stream.clock, std::move(run)});
  advance();
}

void Machine::advance() {
  for (bool hasAdvanced = true; std::exchange(hasAdvanced, false);) {
    for (Stream &stream : streams) {
      while (!stream.queue.empty() &&
             (hasCrashed[stream.gpu] ||
              stream.queue.front().run(stream.queue.front()))) {
        stream.finishedTick = stream.queue.front().clock.get(stream.index);
        stream.queue.pop_front();
        hasAdvanced = true;
      }
    }
  }
}

bool Machine::hasFinished(Stream &stream) {
  if (!stream.queue.empty())
    advance();
  if (stream.queue.empty())
    hostClock.merge(stream.clock);
  return stream.queue.empty();
}

Allocation &Machine::allocate(uint64_t bytes, void *storage) {
  bindThread();
  bool ownsStorage = !storage;
  if (ownsStorage) {
    // Exactly `bytes`, so that ASan sees any overrun, and full of NaNs.
    if (posix_memalign(&storage, 256, bytes) != 0)
      die("the host is out of memory");
    std::memset(storage, 0xff, bytes);
  }
  // No address is used twice, and blocks are far apart.
  constexpr uint64_t kGap = 1 << 20;
  uint64_t address = nextAddress + kGap;
  nextAddress = (address + bytes) / kGap * kGap + kGap;
  return allocations[address] = {address, bytes, static_cast<char *>(storage),
                                 currentGpu, ownsStorage};
}

void Machine::free(Allocation &allocation) {
  if (allocation.ownsStorage)
    std::free(allocation.storage);
  allocations.erase(uint64_t{allocation.address});
}

Allocation *Machine::lookUp(uint64_t address) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return nullptr;
  Allocation &allocation = std::prev(after)->second;
  return address - allocation.address <= allocation.bytes ? &allocation
                                                          : nullptr;
}

bool Machine::isDeviceAddress(const void *address) {
  return std::bit_cast<uint64_t>(address) - kFirstAddress < kAddressCount;
}

bool Call::isFailing() {
  return callsUntilFailure > 0 && --callsUntilFailure == 0;
}

cudaError_t Call::getError() const {
  if (isFailing())
    return cudaErrorUnknown;
  return machine.hasCrashed[currentGpu] ? cudaErrorIllegalAddress : cudaSuccess;
}

void Call::waitUntil(const char *what, const std::function<bool()> &isDone) {
  using std::chrono::steady_clock;
  auto deadline = steady_clock::now() + std::chrono::minutes(5);
  while (!isDone()) {
    if (steady_clock::now() > deadline)
      die(std::string("deadlock: waiting for ") + what);
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    lock.lock();
  }
}

cudaError_t Call::synchronize(Stream &stream) {
  ++counts.synchronizations;
  waitUntil("a stream", [&] { return machine.hasFinished(stream); });
  return machine.hasCrashed[stream.gpu] ? cudaErrorIllegalAddress : cudaSuccess;
}

int64_t getLiveBytes() {
  Call call;
  uint64_t bytes = 0;
  for (const auto &[address, allocation] : call.machine.allocations)
    bytes += allocation.bytes;
  return static_cast<int64_t>(bytes);
}

void setGpuCount(int count) {
  Call call;
  call.machine.gpuCount = count;
  std::ranges::fill(call.machine.hasCrashed, false);
  std::ranges::fill(call.machine.hasContext, false);
}

std::vector<int> listGpusInUse() {
  Call call;
  std::vector<int> gpus;
  for (int gpu = 0; gpu < Machine::kMaxGpus; ++gpu)
    if (call.machine.hasContext[gpu])
      gpus.push_back(gpu);
  return gpus;
}

int failCall(int number) { return std::exchange(callsUntilFailure, number); }

void crashInNccl(cudaStream_t stream) {
  Call call;
  call.machine.resolve(stream).crashesInNccl = true;
}

void holdStream(cudaStream_t stream, std::function<bool()> isReleased) {
  Call call;
  call.machine.enqueue(
      call.machine.resolve(stream), "a hold",
      [isReleased = std::move(isReleased)](Work &) { return isReleased(); });
}

void *mapToDevice(void *storage, size_t bytes) {
  Call call;
  return std::bit_cast<void *>(call.machine.allocate(bytes, storage).address);
}

} // namespace shim
