//===- Formula.h - A tensor that may be in no buffer of its own -*- C++ -*-===//
//
// A tensor is held as a formula over leaves, and a leaf is a strided view of a
// buffer. With %x of 3x4 and %m of 4:
//
//   %t = transpose %x           leaves x[i + 4j]
//   %b = broadcast %m           leaves m[i]
//   %d = sub %t, %b             leaves x[i + 4j], m[i]    1 instruction
//   %y = exp %d                 leaves x[i + 4j], m[i]    17 instructions
//
// None of these takes memory, but %y keeps the buffers of %x and %m alive. This
// outline has what decides about memory: the buffers, how their dimensions lie,
// and what an element costs. The lowering's `Tensor` adds the code.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_FORMULA_H
#define SERRATE_LIB_ANALYSIS_FORMULA_H

#include "mlir/IR/AffineMap.h"
#include "llvm/ADT/SmallVector.h"

#include <memory>

namespace serrate {

/// Of an element that is read at a computed position.
inline constexpr unsigned lookupInstructions = 16;

/// Roughly the instructions that a scalar op, or an op's body, stands for.
unsigned estimateInstructions(mlir::Operation *op);

/// The coefficient of each of `rank` loops in `expression`, and then its
/// constant. Nothing if it is not linear.
std::optional<llvm::SmallVector<int64_t>> linearize(mlir::AffineExpr expression,
                                                    size_t rank);

/// A distance in a buffer: a number of elements, times an unknown if `symbol`
/// is not 0. Two distances that are equal here are equal in every run.
struct Distance {
  int64_t factor = 0;
  uint64_t symbol = 0;

  /// One that equals no other.
  static Distance unknown();
  /// `count` may be dynamic.
  Distance times(int64_t count) const;
  bool operator==(const Distance &) const = default;
};

/// A buffer is freed when the last reference to it goes.
struct BufferHandle {
  unsigned number;
  /// An argument or a constant is not owned, and is never overwritten.
  bool isOwned;
};
using BufferRef = std::shared_ptr<const BufferHandle>;

struct LeafOutline {
  /// `span` is the stride times the size. Where that is the stride of another
  /// dimension, the two can be walked as one.
  struct Steps {
    Distance stride, span;
    bool operator==(const Steps &) const = default;
  };

  /// Without one, the leaf's value is its position.
  BufferRef buffer;
  int64_t elementBytes = 0;
  llvm::SmallVector<Steps, 4> dims = {};
  /// Not 0 if the leaf is a slice or a window, and different for each one.
  uint64_t part = 0;
  /// Whether its dimensions may overlap or run backwards.
  bool isIrregular = false;

  bool operator==(const LeafOutline &) const = default;
};

struct FormulaOutline {
  /// In memory, the tensor is its one leaf. A splat has one value everywhere.
  enum class Kind : uint8_t { Memory, Splat, Computed };
  using Shape = llvm::SmallVector<int64_t, 4>;

  static FormulaOutline splat(llvm::ArrayRef<int64_t> sizes);
  static FormulaOutline rowMajor(llvm::ArrayRef<int64_t> sizes,
                                 BufferRef buffer, int64_t elementBytes);
  /// Each element is its own coordinate along `dim`.
  static FormulaOutline iota(llvm::ArrayRef<int64_t> sizes, size_t dim);
  /// `operands` all have `sizes`.
  static FormulaOutline map(llvm::ArrayRef<int64_t> sizes,
                            llvm::ArrayRef<FormulaOutline> operands,
                            unsigned instructions);
  /// Makes `table` something that each element looks into.
  void capture(const FormulaOutline &table);

  bool isContiguous() const;
  /// Whether the leaf alone refers to its buffer, and reads all of it in order.
  bool canOverwrite(const LeafOutline &leaf) const;
  bool isExclusive() const;
  /// Whether computing an element again costs no more than loading it.
  bool isCheap() const;
  /// Whether `outer` and then `inner` can be walked as one dimension.
  bool canMerge(size_t outer, size_t inner) const;
  bool sharesBufferWith(const FormulaOutline &other) const;

  /// Views. Each gives up this outline for the new one.
  FormulaOutline pick(llvm::ArrayRef<size_t> dims) &&;
  /// The element at p is this one's at `map`(p), which must be linear.
  FormulaOutline view(llvm::ArrayRef<int64_t> newSizes, mlir::AffineMap map) &&;
  FormulaOutline slice(llvm::ArrayRef<int64_t> newSizes,
                       llvm::ArrayRef<int64_t> steps,
                       llvm::ArrayRef<bool> isWhole) &&;
  using Groups = llvm::ArrayRef<llvm::SmallVector<int64_t, 2>>;
  FormulaOutline expand(llvm::ArrayRef<int64_t> newSizes, Groups groups) &&;
  bool canCollapse(Groups groups) const;
  FormulaOutline collapse(Groups groups) &&;

  Kind kind = Kind::Splat;
  Shape sizes = {};
  llvm::SmallVector<LeafOutline, 1> leaves = {};
  /// The buffers that it reads at computed positions, as a gather does.
  llvm::SmallVector<std::pair<BufferRef, int64_t>, 0> tables = {};
  /// For one element, with the parts that are shared counted again and once.
  unsigned instructions = 0;
  float distinctInstructions = 0;
  unsigned depth = 0;
};

/// The product, or dynamic if it is unknown or too large.
int64_t multiplySizes(llvm::ArrayRef<int64_t> sizes);

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_FORMULA_H
