//===- LoopLetters.cpp - A letter for each loop and dimension -------------===//

#include "Transforms/LoopLetters.h"

#include "Analysis/PaddedDims.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

static bool isPlainTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding();
}

LinalgOp asScalarLoops(Operation *op) {
  LinalgOp loops = asPlainLoops(op);
  if (!loops)
    return {};
  for (Operation &step : loops.getBlock()->without_terminator())
    if ((!isa<linalg::IndexOp>(step) &&
         !isa_and_present<arith::ArithDialect, math::MathDialect>(
             step.getDialect())) ||
        llvm::any_of(step.getResultTypes(), llvm::IsaPred<ShapedType>))
      return {};
  return loops;
}

OpOperand &getOutput(LinalgOp op) { return *op.getDpsInitOperand(0); }

Lettered spell(LinalgOp op, OpOperand &operand, StringRef loops) {
  Lettered spelled{operand.get(), ""};
  for (AffineExpr index : op.getMatchingIndexingMap(&operand).getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    spelled.letters += loop ? loops[loop.getPosition()] : '_';
  }
  return spelled;
}

Lettered spellResult(LinalgOp op, StringRef loops) {
  return {op->getResult(0), spell(op, getOutput(op), loops).letters};
}

std::string nameLoopsBy(LinalgOp op, OpOperand *known, StringRef letters) {
  std::string loops(op.getNumLoops(), '_');
  auto forEachDim = [&](OpOperand &operand, auto visit) {
    for (auto [dim, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        visit(dim, loops[loop.getPosition()]);
  };
  for (OpOperand &operand : op->getOpOperands())
    forEachDim(operand, [&](size_t dim, char &letter) {
      if (getRankedShape(operand.get())[dim] != 1)
        letter = unnamed;
    });
  bool fits = true;
  if (known)
    forEachDim(*known, [&](size_t dim, char &letter) {
      fits &= letters[dim] != '_' || letter == '_';
      letter = letters[dim];
    });
  return fits ? loops : "";
}

std::string findSummed(LinalgOp op, StringRef loops) {
  std::string summed = loops.str(), kept = spellResult(op, loops).letters;
  std::erase_if(summed, [&](char letter) {
    return letter == '_' || llvm::is_contained(kept, letter);
  });
  return summed;
}

std::optional<std::string> reshapeLetters(Operation *op, Value other,
                                          StringRef letters) {
  if (!isa_and_present<tensor::CastOp, tensor::ExpandShapeOp,
                       tensor::CollapseShapeOp>(op) ||
      !isPlainTensor(other.getType()))
    return std::nullopt;
  std::string reshaped(getRankedShape(other).size(), '_');
  SmallVector<ReassociationIndices> groups;
  bool isOtherLarger = other == op->getOperand(0);
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    groups = collapse.getReassociationIndices();
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    groups = expand.getReassociationIndices();
    isOtherLarger = !isOtherLarger;
  } else {
    reshaped = letters;
  }
  for (auto [dim, group] : llvm::enumerate(groups)) {
    auto large = llvm::filter_to_vector(group, [&](int64_t part) {
      return isOtherLarger ? getRankedShape(other)[part] != 1
                           : letters[part] != '_';
    });
    if (large.size() > 1)
      return std::nullopt;
    int64_t part = large.empty() ? group[0] : large[0];
    if (isOtherLarger)
      reshaped[part] = letters[dim];
    else
      reshaped[dim] = letters[part];
  }
  for (auto [letter, size] : llvm::zip_equal(reshaped, getRankedShape(other)))
    if (letter == '_' && size != 1)
      return std::nullopt;
  return reshaped;
}

bool isElementwise(Operation *op) {
  LinalgOp loops = asScalarLoops(op);
  if (!loops)
    return isa<tensor::CastOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
        op);
  std::string letters = nameLoopsBy(loops, nullptr, "");
  return llvm::count(letters, unnamed) ==
         llvm::count(spellResult(loops, letters).letters, unnamed);
}

bool onlyMoves(LinalgOp op) {
  return op.getNumDpsInputs() == 1 && llvm::hasSingleElement(*op.getBlock()) &&
         op.getBlock()->back().getOperand(0) == op.getBlock()->getArgument(0);
}

Lettered skipMoves(Lettered operand) {
  while (Operation *op = operand.tensor.getDefiningOp()) {
    if (op->getNumOperands() == 0 || !isPlainTensor(op->getOperandTypes()[0]))
      break;
    if (auto letters = reshapeLetters(op, op->getOperand(0), operand.letters)) {
      operand = {op->getOperand(0), *letters};
      continue;
    }
    LinalgOp move = asScalarLoops(op);
    if (!move || !onlyMoves(move))
      break;
    std::string loops = nameLoopsBy(move, &getOutput(move), operand.letters);
    if (loops.empty() || !findSummed(move, loops).empty())
      break;
    Lettered source = spell(move, op->getOpOperand(0), loops);
    if (!llvm::all_of(operand.letters, [&](char each) {
          return each == '_' || source.has(each);
        }))
      break;
    operand = source;
  }
  return operand;
}

} // namespace serrate
