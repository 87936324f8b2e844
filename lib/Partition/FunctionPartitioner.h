//===- FunctionPartitioner.h - One function's local body --------*- C++ -*-===//
//
// On a mesh with x = 4:
//
//   before                                     after
//   func.func @f(%a: tensor<64xf32> {[{x}]})   func.func @f(%a: tensor<16xf32>)
//     %b = serrate.reshard %a [{}]               %b = serrate.all_gather %a
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_PARTITION_FUNCTIONPARTITIONER_H
#define SERRATE_LIB_PARTITION_FUNCTIONPARTITIONER_H

#include "IR/OpList.h"
#include "Partition/ShardMap.h"

namespace serrate {

/// Builds the local body beside the original, which rules go on reading.
class FunctionPartitioner {
public:
  FunctionPartitioner(mlir::func::FuncOp function, const Mesh &mesh,
                      bool isCalled, StaleShardings &stale);
  ~FunctionPartitioner();

  /// Leaves the function as it is, until `commit`.
  mlir::LogicalResult run(const OpList &ops);
  void commit();

private:
  mlir::FailureOr<const Sharding *> readSignature(mlir::NamedAttrList &attrs,
                                                  mlir::Value value,
                                                  mlir::Operation *at);
  mlir::LogicalResult addArguments(mlir::Block &original, mlir::Block &local);
  void addSizeArguments(mlir::BlockArgument argument, mlir::Block &local);
  mlir::LogicalResult checkResults(mlir::Block &original);

  mlir::LogicalResult partitionBlock(mlir::Block &block);
  mlir::LogicalResult partitionOp(mlir::Operation *op);
  void partitionAnnotation(mlir::Operation *op);
  mlir::LogicalResult partitionControlFlow(mlir::Operation *op,
                                           const Rule &rule);
  mlir::LogicalResult checkAttributes(mlir::Operation *op, Rule rule,
                                      mlir::Operation *local);
  mlir::LogicalResult readResults(mlir::Operation *op);
  mlir::StringAttr describeUnknownNeed(mlir::OperationName name);

  mlir::LogicalResult requireSharding(mlir::Operation *user,
                                      const llvm::Twine &what,
                                      mlir::Value value,
                                      const Sharding &needed);
  mlir::LogicalResult requireWhole(mlir::Operation *op, mlir::Value value,
                                   const llvm::Twine &what);
  mlir::LogicalResult requireWholeCaptures(mlir::Operation *op);
  mlir::LogicalResult requireWholeConditions(mlir::Operation *op,
                                             const Rule &rule);

  mlir::func::FuncOp function;
  mlir::Block *built = nullptr;
  mlir::OpBuilder builder;
  JaggedCuts cuts;
  DeviceBuilder emit;
  ShardMap placement;
  bool isCalled, isPropagated;
  llvm::DenseMap<mlir::OperationName, mlir::StringAttr> unknownNeeds;
  llvm::SmallVector<mlir::DictionaryAttr> argumentAttrs, resultAttrs;
};

} // namespace serrate

#endif // SERRATE_LIB_PARTITION_FUNCTIONPARTITIONER_H
