//===- SizeAnalysis.h - How large each tensor is ----------------*- C++ -*-===//
//
// Shape inference, propagation, the cost model and seeded inputs all ask here,
// and no tensor's contents are ever read. Take
//
//   func.func @f(%n: tensor<?xi32> {serrate.example_shape = array<i64: 9>}) {
//     %offsets = serrate.cumsum complete %n : tensor<?xi32> -> tensor<?xi32>
//
// The size of %offsets can be asked for in three ways:
//
//   As a symbol, which holds for all inputs    getSize          that of %n + 1
//   At the example shapes                      getExampleType   tensor<10xi32>
//   On each of 2 devices, once partitioned     get              6 and 5
//
// Nothing is worked out before it is asked for, and the IR is never changed.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ANALYSIS_SIZEANALYSIS_H
#define SERRATE_LIB_ANALYSIS_SIZEANALYSIS_H

#include "Analysis/SizeRelations.h"
#include "Analysis/Tally.h"
#include "Analysis/Volume.h"
#include "IR/LayoutBridge.h"
#include "serrate/IR/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace serrate {

/// A tensor's type, with the sizes at which its costs are weighed.
struct SizedType {
  /// For a type that no example says more about.
  SizedType(mlir::RankedTensorType type);
  SizedType(mlir::RankedTensorType type, mlir::RankedTensorType planned)
      : type(type), planned(planned) {}

  SizedType withElement(mlir::Type element) const {
    return {type.clone(type.getShape(), element),
            planned.clone(planned.getShape(), element)};
  }
  bool operator==(const SizedType &) const = default;

  /// As it is declared. This decides which splits are even.
  mlir::RankedTensorType type;
  /// Fully static. A size that no example gives is taken to be large.
  mlir::RankedTensorType planned;
};

/// What is known of a value: an integer's one number, or a tensor's shape.
using Fact = llvm::SmallVector<PerDevice, 4>;

class SizeAnalysis {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SizeAnalysis)

  explicit SizeAnalysis(mlir::Operation *function)
      : function(llvm::cast<mlir::FunctionOpInterface>(function)) {}

  mlir::FunctionOpInterface getFunction() const { return function; }

  /// Relates the sizes anew, and reports those that can't agree.
  mlir::LogicalResult verify();
  SymbolicSize getSize(mlir::Value tensor, unsigned dim) {
    return getRelations(function).getSize(tensor, dim);
  }
  SymbolicSize getIndex(mlir::Value index) {
    return getRelations(function).getIndex(index);
  }

  /// A ranked tensor's type, with the sizes that follow from the examples. In a
  /// partitioned function they are the largest on any device.
  mlir::RankedTensorType getExampleType(mlir::Value tensor);
  SizedType getSizedType(mlir::Value tensor);
  /// As in a `SizedType`; 1 for an index that is not known.
  double getPlannedSize(Extent extent);

  /// Goes through one execution on all devices at once, following control flow
  /// as far as sizes decide it. The queries below then hold for the op that
  /// `meter` is shown, and afterwards for the last time that each op ran.
  Tally follow(Meter meter = nullptr);

  /// Any one device may hold all the entries of a jagged dimension. This
  /// follows an execution in which each does, and leaves the queries as they
  /// are.
  Tally followFullestShards() const;

  /// Jagged shards are estimated as if they were evenly filled.
  Fact get(mlir::Value value);
  PerDevice number(mlir::OpFoldResult value);
  PerDevice bytes(mlir::Value tensor);

  /// Appends the five numbers of the cut's window, if it has one.
  void appendWindow(const DimCut &cut,
                    llvm::SmallVectorImpl<PerDevice> &numbers);

  /// The shards of a tensor with these `serrate.global_type` and
  /// `serrate.sharding` attributes; empty if either is missing. An example
  /// gives the sizes that are dynamic.
  Fact shardShape(mlir::Attribute globalType, mlir::Attribute sharding,
                  mlir::DenseI64ArrayAttr example = {});

  /// How many rows the jagged cut of this name deals out, if an argument of a
  /// partitioned function shows it.
  Count countRows(mlir::StringAttr cut);

  const Mesh &getMesh();
  PerDeviceArena &getArena() { return arena; }

private:
  friend class ControlFlowWalker;

  /// For each symbol, a size that is known, and by how much it is the larger.
  using SymbolValues = llvm::DenseMap<int, std::pair<PerDevice, int64_t>>;

  SizeRelations &getRelations(mlir::Operation *owner);

  /// Learns the shapes of the arguments from their shardings and examples.
  void enter();
  /// Learns the results of an op that is not control flow.
  void evaluate(mlir::Operation *op);
  void set(mlir::Value value, const Fact &fact) { facts[value] = fact; }
  void forget(mlir::Value value) { facts.erase(value); }

  PerDevice integerResult(mlir::Operation *op);
  PerDevice rangeOf(const DimCut &cut, PerDevice size, bool wantsLength);
  void evaluateShapes(mlir::Operation *op);
  void reifyShapes(mlir::Operation *op);
  void refine(mlir::Value tensor, llvm::ArrayRef<PerDevice> shape);
  void refineByRelations(mlir::Value tensor, mlir::ValueRange neighbours);

  mlir::FunctionOpInterface function;
  std::optional<Mesh> mesh;
  /// For the function, and for those that it calls.
  std::map<mlir::Operation *, SizeRelations> relations;
  std::optional<SymbolValues> argumentSymbols;
  PerDeviceArena arena;
  llvm::DenseMap<mlir::Value, Fact> facts;
  bool isFollowed = false;
  bool fillsJaggedShards = false;
};

/// Takes the window's numbers, if any, off the front of `numbers`. A jagged cut
/// becomes an even one.
layout::Cut toLayoutCut(const DimCut &cut, llvm::ArrayRef<int64_t> &numbers);

} // namespace serrate

template <>
struct llvm::DenseMapInfo<serrate::SizedType> {
  using Pair = std::pair<mlir::RankedTensorType, mlir::RankedTensorType>;
  static serrate::SizedType getEmptyKey() {
    return std::make_from_tuple<serrate::SizedType>(
        DenseMapInfo<Pair>::getEmptyKey());
  }
  static serrate::SizedType getTombstoneKey() {
    return std::make_from_tuple<serrate::SizedType>(
        DenseMapInfo<Pair>::getTombstoneKey());
  }
  static unsigned getHashValue(serrate::SizedType sized) {
    return DenseMapInfo<Pair>::getHashValue({sized.type, sized.planned});
  }
  static bool isEqual(serrate::SizedType a, serrate::SizedType b) {
    return a == b;
  }
};

#endif // SERRATE_LIB_ANALYSIS_SIZEANALYSIS_H
