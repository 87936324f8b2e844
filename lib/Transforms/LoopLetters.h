//===- LoopLetters.h - A letter for each loop and dimension -----*- C++ -*-===//

#ifndef SERRATE_LIB_TRANSFORMS_LOOPLETTERS_H
#define SERRATE_LIB_TRANSFORMS_LOOPLETTERS_H

#include "IR/Attention.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace serrate {

/// A loop that has no letter yet.
inline constexpr char unnamed = '?';

/// As `asPlainLoops`, and with a body of scalar arithmetic.
mlir::linalg::LinalgOp asScalarLoops(mlir::Operation *op);

mlir::OpOperand &getOutput(mlir::linalg::LinalgOp op);

/// The letters of an operand's dimensions, given those of the loops.
Lettered spell(mlir::linalg::LinalgOp op, mlir::OpOperand &operand,
               llvm::StringRef loops);

Lettered spellResult(mlir::linalg::LinalgOp op, llvm::StringRef loops);

/// The letters of the loops, as far as an operand's give them. Empty if a loop
/// of size 1 has a dynamic size elsewhere.
std::string nameLoopsBy(mlir::linalg::LinalgOp op, mlir::OpOperand *known,
                        llvm::StringRef letters);

/// The letters of the loops that the output lacks.
std::string findSummed(mlir::linalg::LinalgOp op, llvm::StringRef loops);

/// For a cast, or a reshape that only adds or drops dimensions of size 1, the
/// letters of one side, given those of the other.
std::optional<std::string>
reshapeLetters(mlir::Operation *op, mlir::Value other, llvm::StringRef letters);

/// Whether the op sums over no loop that is longer than 1.
bool isElementwise(mlir::Operation *op);

bool onlyMoves(mlir::linalg::LinalgOp op);

/// A product takes any strides, so it reads through transposes.
Lettered skipMoves(Lettered operand);

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_LOOPLETTERS_H
