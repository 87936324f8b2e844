//===- Padding.h - Which positions an op need not visit ---------*- C++ -*-===//
//
// Two sweeps over a function's body decide that, for one set of row lengths.
//
//   %p = serrate.jagged_to_padded %values, %offsets ...    0 past the length
//   %h = linalg.generic ... ins(%p, %weight)               0 there too
//   %g = linalg.generic ... ins(%h, %bias)                 unknown, but unread
//   %r = serrate.padded_to_jagged %g, %offsets ...         reads none of it
//
// Forward: which constant lies in a tensor's padding. Backward: whose padding
// nothing reads. An op can be *cut* to the true lengths if its result's padding
// is one or the other, or if it only adds nothing to a reduction there.
//
// A mask like -1e9 makes padding *low*. A softmax may then skip it, provided
// that its peak turns out not to be low too; see `Peak`.
//
// A causal mask hides padded keys only from the queries within the row. The
// analysis can *assume* that no other query counts, and check that at the end.
//
// Each statement is about two named dimensions of one tensor, and follows from
// the ops' maps. Sizes that happen to be equal mean nothing.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_PADDING_H
#define SERRATE_LIB_ANALYSIS_PADDING_H

#include "Analysis/JaggedCuts.h"
#include "Analysis/PaddedDims.h"
#include "Analysis/SizeAnalysis.h"
#include "serrate/IR/Ops.h"

#include <set>

namespace serrate {

/// What says where each row ends.
struct RowEnds {
  /// All that a function has: offsets, lengths, and arguments that may be
  /// masks.
  static std::vector<RowEnds> findAll(mlir::func::FuncOp function);

  bool operator==(const RowEnds &) const = default;

  RowSource source;
  /// If set, the root is a matrix, and a row ends after its last other entry.
  mlir::Attribute masked;
};

class PaddingAnalysis {
public:
  using DimsList = llvm::SmallVector<PaddedDims, 2>;

  /// A maximum that skips low padding. Whoever relies on the analysis must
  /// check, in each row that has padding, that it is above `least`.
  struct Peak {
    mlir::linalg::LinalgOp op;
    PaddedDims loops;
    double least;
  };

  /// With all that turns out to hold of low and of causal masks.
  static std::unique_ptr<PaddingAnalysis> run(SizeAnalysis &sizes,
                                              RowEnds ends);

  /// For a linalg op, the loops that may stop at the true lengths. All have the
  /// same `row`.
  DimsList getCuts(mlir::Operation *op) const { return cuts.lookup(op); }
  /// Whether a product of matrices is cut. Any other op takes no longer than a
  /// copy of its operands. With `isHidden`, only one whose padding is unread
  /// counts.
  bool cutsAProduct(bool isHidden) const;

  /// Null if it is not known.
  mlir::Attribute getConstant(mlir::Value tensor, PaddedDims dims) const;
  bool isUnread(mlir::Value tensor, PaddedDims dims) const {
    return llvm::is_contained(unread.lookup(tensor), dims);
  }

  DimsList getUnread(mlir::Value tensor) const { return unread.lookup(tensor); }
  /// What is known of `old` holds for the tensor that takes its place.
  void carryOver(mlir::Value old, mlir::Value fresh);

  /// The peak's other loops that a mask makes low, as it may the queries.
  DimsList getLowQueries(const Peak &peak) const;

  /// Empty unless the op only moves the operand's elements.
  DimTargets followDims(mlir::OpOperand &operand);

  /// Whether a dimension is as large as the padded ones.
  bool hasPaddedWidth(mlir::Value tensor, unsigned dim);

  /// A dimension that has the padded width, if there are cuts.
  std::pair<mlir::Value, unsigned> width;
  /// An empty row must then be computed in full, as if it had no padding.
  bool needsAnEntry = false;
  /// The ops that read some padding which all other ops leave alone.
  llvm::SetVector<mlir::Operation *> readers;
  llvm::SmallVector<Peak, 0> peaks;
  /// The first op that pads these rows, if any does.
  JaggedToPaddedOp firstPadding;
  /// That of the program's own offsets, if it has any.
  mlir::Type offsetType;

private:
  struct Options {
    bool followsLow = true, assumes = false;
  };

  PaddingAnalysis(SizeAnalysis &sizes, RowEnds ends, Options options);
  bool readsLowQueries() const;
  bool doAssumptionsHold() const;

  struct IsEarlier {
    bool operator()(mlir::Operation *a, mlir::Operation *b) const {
      return a->isBeforeInBlock(b);
    }
  };

  void visitForward(mlir::Operation *op);
  void findConstants(mlir::linalg::LinalgOp op);
  bool findPadding(mlir::linalg::LinalgOp op,
                   llvm::ArrayRef<PaddedElement> meanings, PaddedDims loops,
                   std::optional<unsigned> query);
  static bool worksOnProducts(mlir::Operation *op, unsigned depth = 0);
  void assumeCausalMask(mlir::linalg::LinalgOp op,
                        llvm::ArrayRef<PaddedElement> meanings);
  /// The entries whose position along `later` is greater than along `earlier`.
  PaddedElement findBeyond(mlir::Value tensor, const DimTargets &targets,
                           unsigned later, unsigned earlier,
                           unsigned depth = 0);
  void moveConstants(mlir::Operation *op);
  void visitBackward(mlir::Operation *op);
  void visitUsers(mlir::Value value);
  void visitSources(mlir::Operation *op);
  void followHuge(mlir::Operation *op);
  bool mayBeHuge(mlir::linalg::LinalgOp op, mlir::OpOperand &operand,
                 PaddedDims loops) const;
  std::pair<PaddedDims, PaddedElement> getPadding(mlir::Value tensor,
                                                  PaddedDims dims) const;
  void addPadding(mlir::Value tensor, PaddedDims dims, PaddedElement element);
  void addCut(mlir::linalg::LinalgOp op, PaddedDims loops);

  /// What every entry is, such as its own position. `dim` is the tensor's.
  PaddedElement findMeaning(mlir::Value tensor, unsigned depth = 0);
  PaddedElement findMeaning(mlir::linalg::LinalgOp op, mlir::OpOperand &operand,
                            unsigned depth);
  /// If the use takes or replaces only each row's first or last entry, the
  /// tensor's rows and width.
  std::optional<PaddedDims> findSingleEntry(mlir::OpOperand &use);
  DimsList findSkipped(mlir::OpOperand &use);
  bool hasTheseRows(mlir::ValueRange offsets) const;
  bool isSameSize(mlir::OpFoldResult size, mlir::Value tensor, unsigned dim);

  mlir::Block &body;
  RowEnds ends;
  Options options;
  SizeAnalysis &sizes;
  std::set<mlir::Operation *, IsEarlier> forward, backward;
  llvm::DenseMap<mlir::Value,
                 llvm::SmallVector<std::pair<PaddedDims, PaddedElement>, 1>>
      paddings;
  /// The tensors that come from low ones, and so might cancel them. One that
  /// has a dimension here is a peak, with its rows along that.
  llvm::DenseMap<mlir::Value, std::optional<unsigned>> huge;
  /// For each assumption, the scores whose padded queries must stay unread.
  llvm::SmallVector<std::pair<mlir::Value, PaddedDims>, 0> assumptions;
  llvm::DenseMap<mlir::Value, DimsList> unread;
  llvm::DenseMap<mlir::Operation *, DimsList> cuts;
};

} // namespace serrate

#endif // SERRATE_LIB_ANALYSIS_PADDING_H
