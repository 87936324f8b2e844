//===- SizeRelations.cpp - Sizes as expressions over symbols --------------===//

#include "Analysis/SizeRelations.h"

#include "IR/Builders.h"
#include "IR/ControlFlow.h"
#include "IR/DeviceForm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/ShapedOpInterfaces.h"

using namespace mlir;

namespace serrate {

/// Indices wrap, and so may the sizes of programs that can never run.
static SymbolicSize plus(SymbolicSize size, int64_t offset) {
  llvm::AddOverflow(size.offset, offset, size.offset);
  return size;
}

static int64_t negated(int64_t value) {
  llvm::SubOverflow(int64_t{0}, value, value);
  return value;
}

SymbolicSize SizeRelations::newSymbol() {
  SymbolicSize size{static_cast<int>(symbols.size()), 0};
  symbols.push_back({size, depth});
  return size;
}

SymbolicSize SizeRelations::find(SymbolicSize size) {
  while (symbols[size.symbol].equals.symbol != size.symbol) {
    SymbolicSize &parent = symbols[size.symbol].equals;
    parent = plus(symbols[parent.symbol].equals, parent.offset);
    size = plus(parent, size.offset);
  }
  return size;
}

SymbolicSize SizeRelations::lookup(Value value, int dim) {
  auto [entry, isNew] = sizes.try_emplace({value, dim});
  if (isNew) {
    entry->second = newSymbol();
    int &level = symbols.back().depth = 0;
    for (Operation *op = value.getParentRegion()->getParentOp();
         !isa<FunctionOpInterface>(op); op = op->getParentOp())
      ++level;
  }
  return find(entry->second);
}

SymbolicSize SizeRelations::getSize(Value tensor, unsigned dim) {
  int64_t declared = cast<ShapedType>(tensor.getType()).getDimSize(dim);
  if (ShapedType::isStatic(declared))
    return {0, declared};
  return lookup(tensor, static_cast<int>(dim));
}

SymbolicSize SizeRelations::getIndex(Value index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return {0, *constant};
  return lookup(index, -1);
}

bool SizeRelations::unify(SymbolicSize a, SymbolicSize b) {
  a = find(a);
  b = find(b);
  if (a.symbol == b.symbol)
    return a.offset == b.offset;
  if (std::pair(symbols[a.symbol].depth, a.symbol) >
      std::pair(symbols[b.symbol].depth, b.symbol))
    std::swap(a, b);
  // What holds in a branch or a loop says nothing about sizes outside it.
  if (symbols[b.symbol].depth >= depth)
    symbols[b.symbol].equals = plus(a, negated(b.offset));
  return true;
}

SymbolicSize SizeRelations::name(bool isProduct, Sizes parts) {
  llvm::sort(parts);
  auto [entry, isNew] = composites.try_emplace({isProduct, parts});
  if (isNew) {
    entry->second = newSymbol();
    symbols.back().depth = 0;
  }
  return find(entry->second);
}

SymbolicSize SizeRelations::sum(Sizes terms) {
  SymbolicSize constant;
  for (SymbolicSize &term : terms)
    constant = plus(constant, std::exchange(term.offset, 0));
  llvm::erase(terms, SymbolicSize{});
  if (terms.empty())
    return constant;
  return plus(terms.size() == 1 ? terms[0] : name(false, terms),
              constant.offset);
}

SymbolicSize SizeRelations::product(Sizes factors) {
  int64_t constant = 1;
  for (SymbolicSize factor : factors)
    if (factor.isConstant())
      llvm::MulOverflow(constant, factor.offset, constant);
  llvm::erase_if(factors, [](SymbolicSize size) { return size.isConstant(); });
  if (factors.empty() || constant == 0)
    return {0, constant};
  if (factors.size() == 1 && constant == 1)
    return factors[0];
  factors.push_back({0, constant});
  return name(true, factors);
}

void SizeRelations::visitIndex(Operation *op) {
  std::optional<SymbolicSize> size;
  if (auto dim = dyn_cast<ShapedDimOpInterface>(op)) {
    std::optional<int64_t> which = getConstantIntValue(dim.getDimension());
    auto type = dyn_cast<RankedTensorType>(dim.getShapedValue().getType());
    if (type && which && *which >= 0 && *which < type.getRank())
      size = getSize(dim.getShapedValue(), *which);
  } else if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op)) {
    SymbolicSize a = getIndex(op->getOperand(0));
    SymbolicSize b = getIndex(op->getOperand(1));
    if (isa<arith::AddIOp>(op))
      size = sum({a, b});
    else if (isa<arith::MulIOp>(op))
      size = product({a, b});
    else if (b.isConstant() || a.symbol == b.symbol)
      size = plus({b.isConstant() ? a.symbol : 0, a.offset}, negated(b.offset));
  } else if (isa<arith::SelectOp, arith::MaxSIOp, arith::MaxUIOp>(op)) {
    // A broadcast chooses between two sizes, which may be the same.
    OperandRange choices = op->getOperands().take_back(2);
    if (getIndex(choices[0]) == getIndex(choices[1]))
      size = getIndex(choices[0]);
  } else if (auto back = dyn_cast<arith::IndexCastOp>(op)) {
    // PyTorch's sizes travel as i64.
    auto there = back.getIn().getDefiningOp<arith::IndexCastOp>();
    if (there && there.getType().isInteger(64))
      size = getIndex(there.getIn());
  }
  if (size)
    unify(getIndex(op->getResult(0)), *size);
}

namespace {
/// A dimension of an operand or result, for messages.
struct DimOfValue {
  Value value;
  unsigned dim = 0;
};
} // namespace

static LogicalResult reportConflict(Operation *op, DimOfValue place,
                                    SymbolicSize found, SymbolicSize expected) {
  InFlightDiagnostic error = op->emitOpError();
  error << "has sizes that can't agree: dimension " << place.dim << " of ";
  if (place.value.getDefiningOp() == op)
    error << "its result";
  else
    error << "operand "
          << llvm::find(op->getOperands(), place.value) - op->operand_begin();
  if (found.isConstant() && expected.isConstant())
    return error << " is " << found.offset << ", but must be "
                 << expected.offset;
  int64_t excess = found.offset - expected.offset;
  return error << " is always " << std::abs(excess)
               << (excess > 0 ? " more" : " less") << " than it must be";
}

LogicalResult SizeRelations::visitFactors(Operation *op, const Rule &rule) {
  SmallVector<std::pair<DimOfValue, const DimRule *>> dims;
  auto collect = [&](ValueRange values, ArrayRef<TensorRule> tensors) {
    for (auto [value, tensor] : llvm::zip(values, tensors))
      for (auto [index, dim] : llvm::enumerate(tensor.dims))
        if (!dim.factors.empty() && !dim.resized && dim.rowsOf < 0)
          dims.push_back({{value, static_cast<unsigned>(index)}, &dim});
  };
  collect(op->getOperands(), rule.operands);
  collect(op->getResults(), rule.results);
  auto require = [&](DimOfValue place, SymbolicSize expected) {
    SymbolicSize found = getSize(place.value, place.dim);
    if (unify(found, expected))
      return success();
    return reports ? reportConflict(op, place, found, find(expected))
                   : failure();
  };

  for (const SizeSum &size : rule.sizes) {
    Sizes terms{{0, size.constant}};
    for (SizeSum::Term term : size.terms) {
      Value operand = op->getOperand(term.operand);
      terms.push_back(term.dim ? getSize(operand, *term.dim)
                               : getIndex(operand));
    }
    if (failed(require({op->getResult(size.result), size.dim}, sum(terms))))
      return failure();
  }
  SmallVector<std::optional<SymbolicSize>> factors(rule.factors.size());
  for (auto [place, dim] : dims) {
    if (dim->factors.size() != 1)
      continue;
    int64_t extra = dim->fenceposts ? 1 : 0;
    std::optional<SymbolicSize> &factor = factors[dim->factors[0]];
    if (!factor)
      factor = plus(getSize(place.value, place.dim), -extra);
    else if (failed(require(place, plus(*factor, extra))))
      return failure();
  }
  for (auto [place, dim] : dims) {
    if (dim->factors.size() == 1)
      continue;
    Sizes parts, known;
    for (unsigned factor : dim->factors)
      parts.push_back(factors[factor] ? find(*factors[factor]) : newSymbol());
    llvm::copy_if(parts, std::back_inserter(known),
                  [](SymbolicSize size) { return size.isConstant(); });
    SymbolicSize whole = getSize(place.value, place.dim);
    int64_t divisor = product(known).offset;
    if (whole.isConstant() && known.size() + 1 == parts.size() && divisor > 0) {
      if (whole.offset % divisor != 0 && !reports)
        return failure();
      if (whole.offset % divisor != 0)
        return op->emitOpError()
               << "has sizes that can't agree: " << whole.offset
               << " is not a multiple of " << divisor;
      for (SymbolicSize part : parts)
        if (!part.isConstant())
          unify(part, {0, whole.offset / divisor});
    } else if (failed(require(place, product(parts)))) {
      return failure();
    }
  }
  return success();
}

LogicalResult SizeRelations::visitControlFlow(Operation *op, const Rule &rule) {
  ++depth;
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (failed(visit(block)))
        return failure();
  --depth;
  // A size is known if all sources agree, but for those that only pass it round
  // a loop. That one branch gives the result's size says nothing of the others.
  for (const Flow &flow : rule.flows) {
    auto type = dyn_cast<RankedTensorType>(flow.targets[0].getType());
    for (unsigned dim = 0; type && dim < type.getRank(); ++dim) {
      Sizes offered;
      for (OpOperand *source : flow.sources) {
        SymbolicSize size = getSize(source->get(), dim);
        auto isPassedOn = [&](Value target) {
          return isa<BlockArgument>(target) && getSize(target, dim) == size;
        };
        if (source->getOwner() == op || llvm::none_of(flow.targets, isPassedOn))
          offered.push_back(size);
      }
      if (!offered.empty() && llvm::all_equal(offered))
        for (Value target : flow.targets)
          unify(getSize(target, dim), offered[0]);
    }
  }
  return success();
}

LogicalResult SizeRelations::visit(Block &block) {
  for (Operation &op : block) {
    if (op.getNumResults() == 1 && op.getResult(0).getType().isIndex())
      visitIndex(&op);
    if (auto manual = dyn_cast<ManualOp>(op)) {
      // A dimension that is dynamic has no manual axis, and so keeps its size.
      auto tie = [&](ValueRange outside, ValueRange inside) {
        for (auto [whole, shard] : llvm::zip_equal(outside, inside))
          if (auto type = dyn_cast<RankedTensorType>(whole.getType()))
            for (unsigned dim = 0; dim < type.getRank(); ++dim)
              if (type.isDynamicDim(dim))
                unify(getSize(whole, dim), getSize(shard, dim));
      };
      Block &body = manual.getBody().front();
      tie(manual.getInputs(), body.getArguments());
      if (failed(visit(body)))
        return failure();
      tie(manual.getResults(), body.back().getOperands());
      continue;
    }
    // The verifiers have checked ops whose sizes are all static.
    bool isDynamic = llvm::any_of(op.getOperandTypes(), isDynamicTensor) ||
                     llvm::any_of(op.getResultTypes(), isDynamicTensor);
    Rule rule;
    if (!(isDynamic || isControlFlow(&op)) || failed(findRule(&op, rule)))
      continue;
    if (failed(rule.isControlFlow ? visitControlFlow(&op, rule)
                                  : visitFactors(&op, rule)))
      return failure();
  }
  return success();
}

LogicalResult SizeRelations::run(Block &body, bool isQuiet) {
  reports = !isQuiet;
  // The second pass redoes sums and products with what later ops have shown.
  if (failed(visit(body)))
    return failure();
  return symbols.size() > 1 ? visit(body) : success();
}

} // namespace serrate
