//===- BufferPool.h - Host memory that is reused between calls --*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_BUFFERPOOL_H
#define SERRATE_LIB_RUNTIME_BUFFERPOOL_H

#include "serrate/Runtime/Runtime.h"

#include <cstddef>
#include <cstdint>
#include <memory>

namespace serrate::runtime {

/// A best-fit allocator that splits and merges blocks within large segments. It
/// keeps the segments, so a repeated call neither allocates from the system nor
/// faults pages in, and memory freed at one size serves any other.
class SERRATE_EXPORT BufferPool {
public:
  static constexpr size_t alignment = 64;

  BufferPool();
  BufferPool(BufferPool &&) noexcept;
  BufferPool &operator=(BufferPool &&) noexcept;
  ~BufferPool();

  /// Null if the system has no more memory.
  void *allocate(size_t bytes);
  void free(void *block);

  /// Names the present moment, for `freeAllSince`.
  uint64_t mark() const;
  /// Frees the blocks that were allocated after `mark` and are still live.
  void freeAllSince(uint64_t mark);

  struct Statistics {
    /// These two are what was asked for, without headers and alignment.
    size_t liveBytes = 0;
    /// The most by which `liveBytes` has grown since `restartPeak`.
    size_t peakGrowth = 0;
    size_t reservedBytes = 0;
    size_t systemAllocations = 0;
  };
  const Statistics &getStatistics() const;
  void restartPeak();

private:
  class Heap;
  std::unique_ptr<Heap> heap;
};

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_BUFFERPOOL_H
