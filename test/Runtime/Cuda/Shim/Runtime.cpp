//===- Runtime.cpp - The functions of CUDA's runtime ----------------------===//

#include "Machine.h"
#include "Runtime/Cuda/Device.h"

#include <algorithm>

using namespace shim;

struct shim::Event {
  bool isDone() const {
    return !stream || stream->finishedTick >= clock.get(stream->index);
  }

  int gpu;
  Stream *stream = nullptr;
  Clock clock;
};

/// The most that one allocation may take.
static constexpr size_t kMaxBytes = size_t{1} << 30;

/// Runs `body` as a call, unless that fails. It may return an error.
template <typename Body>
static cudaError_t handle(Body body) {
  Call call;
  if (cudaError_t error = call.getError())
    return error;
  if constexpr (std::is_void_v<decltype(body(call))>) {
    body(call);
    return cudaSuccess;
  } else {
    return body(call);
  }
}

/// Releasing succeeds even on a GPU that has crashed, so that tests don't leak.
template <typename Body>
static cudaError_t release(Body body) {
  Call call;
  body(call);
  return call.getError();
}

const char *cudaGetErrorString(cudaError_t error) {
  switch (error) {
  case cudaErrorMemoryAllocation:
    return "out of memory";
  case cudaErrorNoDevice:
    return "no CUDA-capable device is detected";
  case cudaErrorIllegalAddress:
    return "an illegal memory access was encountered";
  case cudaErrorUnknown:
    return "unknown error";
  default:
    return "invalid argument";
  }
}

cudaError_t cudaGetDeviceCount(int *count) {
  return handle([&](Call &call) {
    *count = call.machine.gpuCount;
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
  });
}

cudaError_t cudaGetDevice(int *gpu) {
  *gpu = currentGpu;
  return Call::isFailing() ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  Call call;
  if (Call::isFailing())
    return cudaErrorUnknown;
  if (gpu < 0 || gpu >= call.machine.gpuCount)
    return cudaErrorInvalidValue;
  currentGpu = gpu;
  call.machine.bindThread();
  return cudaSuccess;
}

/// One multiprocessor, and pools.
cudaError_t cudaDeviceGetAttribute(int *value, int, int) {
  return handle([&](Call &) { *value = 1; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int gpu) {
  return handle([&](Call &) { *properties = {{'G', static_cast<char>(gpu)}}; });
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int gpu, int peer) {
  return handle([&](Call &) { *can = gpu != peer; });
}

static void synchronizeGpu(Call &call) {
  call.machine.bindThread();
  for (size_t index = 0; index < call.machine.streams.size(); ++index)
    if (Stream &stream = call.machine.streams[index]; stream.gpu == currentGpu)
      call.synchronize(stream);
}

cudaError_t cudaDeviceSynchronize() { return release(synchronizeGpu); }

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
  return handle(
      [&](Call &call) { *stream = &call.machine.createStream(currentGpu); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return release(
      [&](Call &call) { call.machine.resolve(stream).isDestroyed = true; });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return handle([&](Call &call) {
    if (!call.machine.hasFinished(call.machine.resolve(stream)))
      return cudaErrorNotReady;
    return call.machine.hasCrashed[currentGpu] ? cudaErrorIllegalAddress
                                               : cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return handle([&](Call &call) {
    return call.synchronize(call.machine.resolve(stream));
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
  return handle([&](Call &) { *event = new Event{currentGpu}; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return release([&](Call &) { delete event; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return handle([&](Call &call) {
    event->stream = &call.machine.resolve(stream);
    event->clock = event->stream->clock;
    return event->gpu == currentGpu ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return handle([&](Call &call) {
    Event awaited = *event;
    call.waitUntil("an event", [&] {
      call.machine.advance();
      return awaited.isDone();
    });
    call.machine.hostClock.merge(awaited.clock);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned) {
  return handle([&](Call &call) {
    Stream &waiting = call.machine.resolve(stream);

    waiting.clock.merge(event->clock);
    call.machine.enqueue(waiting, "a wait", [awaited = *event](Work &) {
      return awaited.isDone();
    });
  });
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  return handle([&](Call &call) {
    if (bytes > kMaxBytes)
      return cudaErrorMemoryAllocation;
    ++counts.allocations;
    *memory = std::bit_cast<void *>(call.machine.allocate(bytes).address);
    return cudaSuccess;
  });
}

static Allocation &findBlock(Machine &machine, void *memory) {
  auto found = machine.allocations.find(std::bit_cast<uint64_t>(memory));
  if (found == machine.allocations.end())
    die("memory is freed twice, or was never allocated");
  return found->second;
}

cudaError_t cudaFree(void *memory) {
  return release([&](Call &call) {
    synchronizeGpu(call);
    if (memory)
      call.machine.free(findBlock(call.machine, memory));
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool,
                              const cudaMemPoolProps *properties) {
  return handle([&](Call &) { *pool = new Pool{properties->location.id}; });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int, void *value) {
  return handle(
      [&](Call &) { pool->keptBytes = *static_cast<uint64_t *>(value); });
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc *,
                                 size_t count) {
  return handle([&](Call &) { pool->peers += static_cast<int>(count); });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return release([&](Call &) { delete pool; });
}

cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes,
                                    cudaMemPool_t pool, cudaStream_t stream) {
  return handle([&](Call &call) {
    if (bytes > kMaxBytes)
      return cudaErrorMemoryAllocation;
    Allocation &block = call.machine.allocate(bytes);
    block.gpu = pool->gpu;
    block.pool = pool;
    pool->liveBytes += bytes;
    counts.allocations += pool->liveBytes > pool->reservedBytes;
    pool->reservedBytes = std::max(pool->reservedBytes, pool->liveBytes);
    *memory = std::bit_cast<void *>(block.address);
    call.machine.enqueue(call.machine.resolve(stream), "an allocation",
                         [&block](Work &work) {
                           work.record(block, 0, block.bytes, true);
                           return true;
                         });
    return cudaSuccess;
  });
}

cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream) {
  return handle([&](Call &call) {
    Allocation &block = findBlock(call.machine, memory);
    Pool &pool = *block.pool;
    pool.liveBytes -= block.bytes;
    pool.reservedBytes =
        std::min(pool.reservedBytes, std::max(pool.keptBytes, pool.liveBytes));
    call.machine.enqueue(call.machine.resolve(stream), "a free",
                         [&block](Work &work) {
                           work.record(block, 0, block.bytes, true);
                           Machine::get().free(block);
                           return true;
                         });
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes,
                                     const void *pointer) {
  return handle([&](Call &call) {
    Allocation *block = call.machine.lookUp(std::bit_cast<uint64_t>(pointer));
    *attributes = {block ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered,
                   block ? block->gpu : -1};
  });
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes,
                            cudaStream_t stream) {
  return handle([&](Call &call) {
    call.machine.enqueue(
        call.machine.resolve(stream), "a memset", [=](Work &work) {
          std::memset(work.access(to, bytes, true), byte, bytes);
          return true;
        });
  });
}

cudaError_t cudaMemcpyPeerAsync(void *to, int toGpu, const void *from,
                                int fromGpu, size_t bytes,
                                cudaStream_t stream) {
  return handle([&](Call &call) {
    call.machine.enqueue(
        call.machine.resolve(stream), "a copy", [=](Work &work) {
          work.gpu = fromGpu;
          const char *source = work.access(from, bytes, false);
          work.gpu = toGpu;
          char *target = work.access(to, bytes, true);
          if (source < target + bytes && target < source + bytes)
            die("a copy's two sides overlap");
          std::memcpy(target, source, bytes);
          return true;
        });
  });
}

/// Whether `address` is a context's fault record, at the start of the one kind
/// of block that comes from no pool.
static bool isFaultRecord(Machine &machine, const void *address) {
  Allocation *block = machine.lookUp(std::bit_cast<uint64_t>(address));
  return block && !block->pool &&
         block->bytes == sizeof(serrate::runtime::cuda::Workspace);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  if (kind == cudaMemcpyDeviceToDevice)
    return cudaMemcpyPeerAsync(to, currentGpu, from, currentGpu, bytes, stream);
  bool isUpload = kind == cudaMemcpyHostToDevice;
  if (Machine::isDeviceAddress(isUpload ? from : to))
    die("a copy has device memory on the host's side");
  // Host memory is pageable, so the copy may wait for the stream. It does here,
  // but the host can rely on that only for a download.
  return handle([&](Call &call) {
    counts.uploads += isUpload;
    counts.downloads += !isUpload && !isFaultRecord(call.machine, from);
    Stream &own = call.machine.resolve(stream);
    call.machine.enqueue(own, "a copy", [=](Work &work) {
      if (isUpload)
        std::memcpy(work.access(to, bytes, true), from, bytes);
      else
        std::memcpy(to, work.access(from, bytes, false), bytes);
      return true;
    });
    if (!isUpload)
      return call.synchronize(own);
    call.waitUntil("a stream", [&] {
      call.machine.advance();
      return own.queue.empty();
    });
    return cudaSuccess;
  });
}
