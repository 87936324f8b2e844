//===- BufferPool.cpp - Host memory that is reused between calls ----------===//

#include "Runtime/BufferPool.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <new>
#include <vector>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size)                             \
  ((void)(address), (void)(size))
#endif

using namespace serrate::runtime;

namespace {

constexpr size_t smallestSegment = size_t{256} << 10;
constexpr size_t hugePage = size_t{2} << 20;
constexpr size_t largestRequest = size_t{1} << 56;

/// The header in front of every block.
struct alignas(BufferPool::alignment) Block {
  /// With the header.
  size_t size = 0;
  /// The neighbours in memory, within one segment.
  Block *before = nullptr;
  Block *after = nullptr;
  /// The neighbours in a free list.
  Block *previousFree = nullptr;
  Block *nextFree = nullptr;
  /// Which allocation this is; 0 while the block is free.
  uint64_t serial = 0;
  size_t requestedBytes = 0;

  bool isFree() const { return serial == 0; }
};

struct Segment {
  void *mapping;
  size_t mappedBytes;
  Block *first;
};

size_t roundUp(size_t value, size_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// Four free lists for each power of two.
constexpr size_t binCount = 256;
size_t getBin(size_t size) {
  size_t exponent = std::bit_width(size) - 1;
  return exponent * 4 + ((size >> (exponent - 2)) & 3);
}

} // namespace

class BufferPool::Heap {
public:
  ~Heap() {
    for (const Segment &segment : segments)
      unmap(segment);
  }

  void *allocate(size_t bytes) {
    if (bytes > largestRequest)
      return nullptr;
    size_t size = sizeof(Block) + roundUp(bytes, alignment);
    Block *block = findFree(size);
    if (!block)
      block = grow(size);
    if (!block)
      return nullptr;
    unlink(block);
    split(block, size);
    block->serial = ++lastSerial;
    statistics.liveBytes += block->requestedBytes = bytes;
    if (statistics.liveBytes > bytesAtRestart + statistics.peakGrowth)
      statistics.peakGrowth = statistics.liveBytes - bytesAtRestart;
    ASAN_UNPOISON_MEMORY_REGION(block + 1, bytes);
    return block + 1;
  }

  /// Returns the free block of which `block` has become a part.
  Block *free(Block *block) {
    assert(!block->isFree() && "a block was freed twice");
    statistics.liveBytes -= block->requestedBytes;
    block->serial = 0;
    ASAN_POISON_MEMORY_REGION(block + 1, block->size - sizeof(Block));
    if (block->after && block->after->isFree()) {
      unlink(block->after);
      absorbNext(block);
    }
    if (block->before && block->before->isFree()) {
      block = block->before;
      unlink(block);
      absorbNext(block);
    }
    link(block);
    return block;
  }

  void freeAllSince(uint64_t mark) {
    if (mark == lastSerial)
      return;
    for (const Segment &segment : segments)
      for (Block *block = segment.first; block; block = block->after)
        if (block->serial > mark)
          block = free(block);
  }

  uint64_t lastSerial = 0;
  size_t bytesAtRestart = 0;
  Statistics statistics;

private:
  Block *findFree(size_t size) const {
    // A list is searched only so far, since it may hold many near misses.
    constexpr int searchLimit = 16;
    for (size_t bin = getBin(size); bin < binCount; ++bin) {
      Block *best = nullptr;
      Block *block = bins[bin];
      for (int step = 0; block && step < searchLimit; ++step) {
        if (block->size >= size && (!best || block->size < best->size))
          best = block;
        block = block->nextFree;
      }
      if (best)
        return best;
    }
    return nullptr;
  }

  /// Replaces the unused segments, none of which fits, with one that does. The
  /// pool thus either grows or has fewer segments, and soon stops changing.
  Block *grow(size_t size) {
    size_t reservedBefore = statistics.reservedBytes;
    std::erase_if(segments, [&](const Segment &segment) {
      if (!segment.first->isFree() || segment.first->after)
        return false;
      unlink(segment.first);
      statistics.reservedBytes -= segment.first->size;
      unmap(segment);
      return true;
    });
    size_t released = reservedBefore - statistics.reservedBytes;
    size_t generous = std::max({size, released, reservedBefore / 4});
    Block *block = map(generous);
    return block ? block : map(size);
  }

  Block *map(size_t size) {
    bool isHuge = size >= hugePage;
    size_t unit = isHuge ? hugePage : smallestSegment;
    size = roundUp(size, unit);
    size_t mappedBytes = size + (isHuge ? hugePage : 0);
    void *mapping = mmap(nullptr, mappedBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
      return nullptr;
    void *start = mapping;
    if (isHuge) {
      size_t space = mappedBytes;
      std::align(hugePage, size, start, space);
#ifdef MADV_HUGEPAGE
      // Only advice: small pages work too.
      madvise(start, size, MADV_HUGEPAGE);
#endif
    }
    auto *block = new (start) Block{.size = size};
    ASAN_POISON_MEMORY_REGION(block + 1, size - sizeof(Block));
    segments.push_back({mapping, mappedBytes, block});
    statistics.reservedBytes += size;
    ++statistics.systemAllocations;
    link(block);
    return block;
  }

  static void unmap(const Segment &segment) {
    ASAN_UNPOISON_MEMORY_REGION(segment.mapping, segment.mappedBytes);
    munmap(segment.mapping, segment.mappedBytes);
  }

  void split(Block *block, size_t size) {
    if (block->size == size)
      return;
    void *address = reinterpret_cast<char *>(block) + size;
    ASAN_UNPOISON_MEMORY_REGION(address, sizeof(Block));
    auto *rest = new (address) Block{
        .size = block->size - size, .before = block, .after = block->after};
    if (rest->after)
      rest->after->before = rest;
    block->after = rest;
    block->size = size;
    link(rest);
  }

  static void absorbNext(Block *block) {
    block->size += block->after->size;
    block->after = block->after->after;
    if (block->after)
      block->after->before = block;
  }

  void link(Block *block) {
    Block *&head = bins[getBin(block->size)];
    block->previousFree = nullptr;
    block->nextFree = head;
    if (head)
      head->previousFree = block;
    head = block;
  }

  void unlink(Block *block) {
    (block->previousFree ? block->previousFree->nextFree
                         : bins[getBin(block->size)]) = block->nextFree;
    if (block->nextFree)
      block->nextFree->previousFree = block->previousFree;
  }

  std::array<Block *, binCount> bins{};
  std::vector<Segment> segments;
};

BufferPool::BufferPool() : heap(std::make_unique<Heap>()) {}
BufferPool::BufferPool(BufferPool &&) noexcept = default;
BufferPool &BufferPool::operator=(BufferPool &&) noexcept = default;
BufferPool::~BufferPool() = default;

void *BufferPool::allocate(size_t bytes) { return heap->allocate(bytes); }

void BufferPool::free(void *block) {
  if (block)
    heap->free(static_cast<Block *>(block) - 1);
}

uint64_t BufferPool::mark() const { return heap->lastSerial; }

void BufferPool::freeAllSince(uint64_t mark) { heap->freeAllSince(mark); }

const BufferPool::Statistics &BufferPool::getStatistics() const {
  return heap->statistics;
}

void BufferPool::restartPeak() {
  heap->bytesAtRestart = heap->statistics.liveBytes;
  heap->statistics.peakGrowth = 0;
}
