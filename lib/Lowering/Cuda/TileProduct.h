//===- TileProduct.h - A block's share of a matrix product ------*- C++ -*-===//
//
// For products whose sizes only the GPU knows, which cuBLAS can't be given. A
// block keeps one tile of the result in registers, a patch in each thread, and
// passes the factors through shared memory a few terms at a time.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_CUDA_TILEPRODUCT_H
#define SERRATE_LIB_LOWERING_CUDA_TILEPRODUCT_H

#include "Lowering/Core/Tensor.h"

namespace serrate::lowering {

/// Every thread of the block must make the same calls.
class TileProduct {
public:
  static constexpr int64_t tileRows = 96, tileColumns = 64;
  /// The elements of one access, which are also the columns of a patch.
  static constexpr int64_t vectorLanes = 4, patchRows = 12;
  static constexpr int64_t blockThreads =
      tileRows / patchRows * tileColumns / vectorLanes;

  struct TileFactor {
    /// A row for each of the tile's rows, or for each of its columns, and a
    /// column for each term. Rows outside [begin, end) are taken as zeros.
    Tensor matrix;
    Index begin, end;
  };

  TileProduct(Emitter &emitter, mlir::Type element, const Index &thread);

  /// A thread's patch of a tile of zeros.
  Values zeros();
  /// Adds left times the transpose of right, over `depth` terms.
  Values add(mlir::ValueRange patch, const TileFactor &left,
             const TileFactor &right, const Index &depth);
  /// `inside` in the rows that the factor has, and `outside` in the others.
  Values selectRows(const TileFactor &left, mlir::ValueRange inside,
                    mlir::ValueRange outside);
  /// Stores the tile's first rows and columns. The rows of `memory` must be
  /// aligned and contiguous, and have room for whole vectors.
  void store(mlir::ValueRange patch, const Tensor &memory, const Index &rows,
             const Index &columns);

private:
  struct Staging;
  Staging stage(const TileFactor &factor, int64_t lines, int64_t start);
  void fetch(const Staging &staging, const Index &first, const Index &depth,
             Values &fetched);
  Values loadVector(const Index &slot);
  Values addTerm(Values patch, const Index &term);

  Emitter &emitter;
  mlir::Type element;
  mlir::VectorType vector;
  Index thread;
  /// Where the thread's patch starts.
  Index firstRow, firstColumn;
  mlir::Value shared;
};

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CUDA_TILEPRODUCT_H
