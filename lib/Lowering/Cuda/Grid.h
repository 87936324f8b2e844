//===- Grid.h - The threads of a GPU kernel ---------------------*- C++ -*-===//

#ifndef SERRATE_LIB_LOWERING_CUDA_GRID_H
#define SERRATE_LIB_LOWERING_CUDA_GRID_H

#include "Lowering/Core/Emitter.h"

namespace serrate::lowering {

inline constexpr int64_t warpThreads = 32;
inline constexpr int64_t maxBlockThreads = 256;
/// About as many as the largest cards run at once.
inline constexpr int64_t busyBlocks = 1024;

/// The position of element `number` of a row-major tensor.
Indices delinearize(Emitter &emitter, const Index &number,
                    llvm::ArrayRef<Index> sizes);

/// Launches a kernel that runs `body` in each thread of `count` blocks, be they
/// more than a grid holds.
using BlockBody =
    llvm::function_ref<void(const Index &block, const Index &thread)>;
void forEachBlock(Emitter &emitter, const Index &count, int64_t blockThreads,
                  BlockBody body);
/// The same for `count` threads. Neighbours in a warp get neighbouring numbers.
void forEachThread(Emitter &emitter, const Index &count,
                   llvm::function_ref<void(const Index &)> body);

/// The place of this thread in its warp.
Index getLane(Emitter &emitter);

/// Waits for the threads of the block, and for their writes.
void barrier(Emitter &emitter);

enum class Lane : std::uint8_t { Xor, Below, At };
/// The `value` of the lane that `which` and `number` name. The whole warp must
/// come here together.
mlir::Value shuffle(Emitter &emitter, mlir::Value value, Lane which,
                    int64_t number);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CUDA_GRID_H
