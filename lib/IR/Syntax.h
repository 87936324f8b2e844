//===- Syntax.h - Syntax that attributes and ops share ----------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_SYNTAX_H
#define SERRATE_LIB_IR_SYNTAX_H

#include "serrate/IR/Attributes.h"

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

/// `<@mesh, [...]>` with either splits or placements.
mlir::Attribute parseShardingOrPlacements(mlir::AsmParser &parser);

/// An identifier where the name is one, or else a string.
void printName(llvm::raw_ostream &os, llvm::StringRef name);

} // namespace serrate

#endif // SERRATE_LIB_IR_SYNTAX_H
