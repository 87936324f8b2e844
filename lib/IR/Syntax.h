//===- Syntax.h - Syntax that attributes and ops share ----------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_SYNTAX_H
#define SERRATE_LIB_IR_SYNTAX_H

#include "serrate/IR/Notation.h"

namespace serrate {

/// `{data, model:(1)2}`
mlir::ParseResult parseAxisList(mlir::AsmParser &parser,
                                llvm::SmallVectorImpl<AxisAttr> &axes);
void printAxisList(llvm::raw_ostream &os, llvm::ArrayRef<AxisAttr> axes);

/// `{data} by j0 fenceposts`, or `?`
mlir::ParseResult parseSplit(mlir::AsmParser &parser, SplitAttr &split);
void printSplit(llvm::raw_ostream &os, SplitAttr split);

/// What follows the mesh's name in a sharding.
void printShardingBody(llvm::raw_ostream &os, ShardingAttr sharding);

/// `Shard(dim=0)`
void printPlacement(llvm::raw_ostream &os, PlacementAttr placement);

/// `<@mesh, ...>` in any notation, within an op's own syntax.
mlir::Attribute parseShardingOrPlacements(mlir::AsmParser &parser);

/// What follows the mesh's name, in any notation. The mesh is called `@mesh`.
mlir::Attribute parseShardingText(llvm::StringRef text,
                                  mlir::MLIRContext *context,
                                  ErrorEmitter emitError);

/// A reason, with the shardings that it quotes in Serrate's notation in
/// another.
std::string translateShardings(llvm::StringRef reason, const Mesh &mesh,
                               Notation notation);

/// For an `ErrorEmitter` whose caller only wants to know if it fails.
inline mlir::InFlightDiagnostic ignoreError(mlir::MLIRContext *context) {
  auto error = mlir::emitError(mlir::UnknownLoc::get(context));
  error.abandon();
  return error;
}

/// Placements, a PartitionSpec or a dims_mapping, and the `>` after them.
/// `isInList` says that the caller has read an opening `[`.
mlir::Attribute parsePythonNotation(mlir::AsmParser &parser,
                                    mlir::FlatSymbolRefAttr mesh,
                                    bool isInList);
mlir::ParseResult parsePlacement(mlir::AsmParser &parser,
                                 PlacementAttr &placement);

/// `PartitionSpec("data", None)` or `dims_mapping=[0, -1]`
void printSpec(llvm::raw_ostream &os, SpecAttr spec);

/// Checks that `name`, read at `loc`, is that of a reduction.
mlir::ParseResult toCombiner(mlir::AsmParser &parser, llvm::SMLoc loc,
                             llvm::StringRef name, Combiner &combiner);

/// The mesh that a sharding in any notation names; null for other attributes.
mlir::FlatSymbolRefAttr getMeshName(mlir::Attribute attr);

/// An identifier where the name is one, or else a string.
void printName(llvm::raw_ostream &os, llvm::StringRef name);

} // namespace serrate

#endif // SERRATE_LIB_IR_SYNTAX_H
