//===- NormalizePass.cpp - From what front ends emit to what rules read ---===//
//
// One walk in program order, not a rewrite driver: most ops need nothing, and
// a model has hundreds of thousands.
//
//===----------------------------------------------------------------------===//

#include "IR/DeclaredRule.h"
#include "IR/ForeignAnnotations.h"
#include "IR/Stage.h"
#include "IR/Symbols.h"
#include "IR/Syntax.h"
#include "Sharding/Halves.h"
#include "Transforms/Rewrites.h"
#include "serrate/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using linalg::LinalgOp;

namespace serrate {

#define GEN_PASS_DEF_NORMALIZEPASS
#include "serrate/Passes.h.inc"

linalg::GenericOp cloneAsGeneric(LinalgOp op, ValueRange inputs,
                                 ValueRange inits, ArrayRef<AffineMap> maps,
                                 ArrayRef<utils::IteratorType> iterators) {
  OpBuilder builder(op);
  auto generic = linalg::GenericOp::create(
      builder, op.getLoc(), inits.getTypes(), inputs, inits, maps, iterators);
  IRMapping mapping;
  op->getRegion(0).cloneInto(&generic.getRegion(), mapping);
  for (NamedAttribute attr : op->getDiscardableAttrs())
    if (!attr.getName().strref().starts_with("linalg."))
      generic->setDiscardableAttr(attr.getName(), attr.getValue());
  return generic;
}

/// Placements or a spec as a sharding, once the rank is known.
static Attribute toSharding(Attribute attr, Type type, Operation *user) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!isa_and_nonnull<PlacementsAttr, SpecAttr>(attr) || !tensor)
    return attr;
  Mesh mesh = Mesh::lookup(user, getMeshName(attr)).value();
  return mesh.toAttr(mesh.get(attr, tensor.getRank()));
}

static void normalizeSignature(func::FuncOp function) {
  auto normalize = [&](ArrayAttr all, TypeRange types) {
    SmallVector<Attribute> dictionaries;
    for (auto [attr, type] :
         llvm::zip(all.getAsRange<DictionaryAttr>(), types)) {
      NamedAttrList list(attr);
      if (Attribute written = list.get(shardingAttrName))
        list.set(shardingAttrName, toSharding(written, type, function));
      dictionaries.push_back(list.getDictionary(function.getContext()));
    }
    return ArrayAttr::get(function.getContext(), dictionaries);
  };
  if (ArrayAttr all = function.getArgAttrsAttr())
    function.setArgAttrsAttr(normalize(all, function.getArgumentTypes()));
  if (ArrayAttr all = function.getResAttrsAttr())
    function.setResAttrsAttr(normalize(all, function.getResultTypes()));
}

/// Propagation never looks inside an op that it does not know.
static LogicalResult refuseHiddenConstraints(ModuleOp module) {
  LogicalResult outcome = success();
  walkOutsideBodies<ConstrainOp>(module, [&](ConstrainOp constraint) {
    Operation *parent = constraint->getParentOp();
    while (parent && parent->isRegistered())
      parent = parent->getParentOp();
    if (parent)
      outcome =
          constraint.emitError()
          << "an annotation can't be followed inside the unregistered op '"
          << parent->getName() << "'; annotate its operands or results";
  });
  return outcome;
}

/// torch-mlir declares a seed that most models never read, and that a back end
/// may be unable to lower.
static void eraseUnusedGlobals(ModuleOp module) {
  DenseMap<StringAttr, Operation *> unused;
  for (auto symbol : module.getOps<SymbolOpInterface>())
    if (symbol.isPrivate() && symbol->getNumRegions() == 0 &&
        !isa<MeshOp>(*symbol))
      unused[symbol.getNameAttr()] = symbol;
  if (unused.empty())
    return;
  forEachSymbolUse(module,
                   [&](Operation *, StringAttr name) { unused.erase(name); });
  for (Operation *global : llvm::make_second_range(unused))
    global->erase();
}

/// An elementwise op on tensors, or a `tensor.generate`, as a `linalg.generic`.
static Value toGeneric(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type)
    return {};
  OpBuilder builder(op);
  OpEmitter emit(builder, op->getLoc());
  Value result;
  if (auto generate = dyn_cast<tensor::GenerateOp>(op)) {
    auto sizes =
        getMixedValues(type.getShape(), generate.getDynamicExtents(), builder);
    result = emit.map(
        sizes, type.getElementType(), {}, {},
        [&](OpEmitter &inner, ValueRange) {
          Block &body = generate.getBody().front();
          IRMapping mapping;
          for (BlockArgument index : body.getArguments())
            mapping.map(index,
                        inner.create<linalg::IndexOp>(index.getArgNumber()));
          for (Operation &scalarOp : body.without_terminator())
            inner.builder.clone(scalarOp, mapping);
          return mapping.lookupOrDefault(body.back().getOperand(0));
        });
  } else {
    auto tensors = llvm::filter_to_vector(op->getOperands(), [](Value operand) {
      return isa<RankedTensorType>(operand.getType());
    });
    if (tensors.empty())
      return {};
    result = emit.map(emit.sizesOf(tensors[0]), type.getElementType(), tensors,
                      {}, [&](OpEmitter &inner, ValueRange elements) {
                        IRMapping mapping;
                        mapping.map(tensors, elements);
                        Value scalar =
                            inner.builder.clone(*op, mapping)->getResult(0);
                        scalar.setType(type.getElementType());
                        return scalar;
                      });
  }
  if (Attribute encoding = type.getEncoding()) {
    result.setType(
        cast<RankedTensorType>(result.getType()).cloneWithEncoding(encoding));
    result.getDefiningOp()->getOperands().back().setType(result.getType());
  }
  return emit.cast(result, type);
}

static Value decompose(linalg::AggregatedOpInterface op) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(*op))
    return decomposeSoftmax(softmax);
  if (op->getNumResults() != 1)
    return {};
  OpBuilder builder(op);
  OpEmitter emit(builder, op.getLoc());
  FailureOr<SmallVector<Value>> parts = op.decomposeOperation(builder);
  return failed(parts) ? Value()
                       : emit.cast(parts->front(), op->getResult(0).getType());
}

/// Front ends take one key's offsets or lengths by a slice and then a reshape.
static Value joinKeySlice(Operation *op) {
  auto slice = op->getOperand(0).getDefiningOp<tensor::ExtractSliceOp>();
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!slice || !isa<tensor::CollapseShapeOp>(op) || type.getRank() != 1 ||
      !type.getElementType().isInteger() ||
      slice.getSourceType().getRank() != 2 || slice.getType().getRank() != 2 ||
      slice.getStaticSizes()[0] != 1)
    return {};
  OpBuilder builder(op);
  return tensor::ExtractSliceOp::create(
      builder, slice.getLoc(), type, slice.getSource(), slice.getMixedOffsets(),
      slice.getMixedSizes(), slice.getMixedStrides());
}

/// An output that is only overwritten would tie its old value's sharding to the
/// result's.
static void detachOverwrittenInits(LinalgOp op) {
  for (OpOperand &init : op.getDpsInitsMutable()) {
    auto type = dyn_cast<RankedTensorType>(init.get().getType());
    if (!type || init.get().getDefiningOp<tensor::EmptyOp>() ||
        op.payloadUsesValueFromOperand(&init) ||
        !op.getMatchingIndexingMap(&init).isPermutation())
      continue;
    OpBuilder builder(op);
    init.set(tensor::EmptyOp::create(
        builder, op.getLoc(),
        tensor::getMixedSizes(builder, op.getLoc(), init.get()),
        type.getElementType(), type.getEncoding()));
  }
}

namespace {

class Normalizer {
public:
  void run(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block))
      visit(&op);
  }

  bool hasPadding = false;

private:
  /// Also erases what only the op used, which is all before it.
  void replace(Operation *op, ValueRange values) {
    inheritAttributes(op, values.front());
    op->replaceAllUsesWith(values);
    llvm::SetVector<Operation *> dead;
    dead.insert(op);
    while (!dead.empty()) {
      Operation *next = dead.pop_back_val();
      if (next != op && !isOpTriviallyDead(next))
        continue;
      for (Value operand : next->getOperands())
        if (Operation *source = operand.getDefiningOp())
          dead.insert(source);
      reflattened.erase(next);
      next->erase();
      op = nullptr;
    }
  }

  void visit(Operation *op) {
    if (getDeclaredRule(op))
      return;
    if (auto structured = dyn_cast<LinalgOp>(op))
      return visitStructured(structured);
    Value replacement;
    if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
            op)) {
      replacement = joinKeySlice(op);
      if (!replacement)
        replacement = joinReshapes(op);
    } else if (isa<ConstrainOp, ReshardOp>(op)) {
      op->setAttr("sharding", toSharding(op->getAttr("sharding"),
                                         op->getResult(0).getType(), op));
    } else if (isa<JaggedToPaddedOp>(op)) {
      hasPadding = true;
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      replacement = raiseScatter(loop);
    } else if (auto aggregate = dyn_cast<linalg::AggregatedOpInterface>(op)) {
      replacement = decompose(aggregate);
    } else if (op->getNumResults() == 1 &&
               (isa<tensor::GenerateOp>(op) ||
                (op->getNumRegions() == 0 &&
                 OpTrait::hasElementwiseMappableTraits(op)))) {
      replacement = toGeneric(op);
      if (replacement) {
        auto generic = skipCast(replacement).getDefiningOp<LinalgOp>();
        replace(op, replacement);
        return visitStructured(generic);
      }
    }
    if (replacement)
      return replace(op, replacement);
    if (op->getNumRegions() != 0 && isa<RegionBranchOpInterface>(op))
      for (Region &region : op->getRegions())
        for (Block &block : region)
          run(block);
  }

  static Value skipCast(Value value) {
    auto cast = value.getDefiningOp<tensor::CastOp>();
    return cast ? cast.getSource() : value;
  }

  void visitStructured(LinalgOp op) {
    if (op->getNumResults() == 0)
      return;
    // A size asked for in the body would keep the tensor whole.
    for (auto size :
         llvm::make_early_inc_range(op.getBlock()->getOps<tensor::DimOp>()))
      if (llvm::none_of(size->getOperands(), [&](Value operand) {
            return operand.getParentBlock() == op.getBlock();
          }))
        size->moveBefore(op);
    if (auto raised = dyn_cast_or_null<LinalgOp>(raiseExtracts(op))) {
      replace(op, raised->getResults());
      op = raised;
    }
    detachOverwrittenInits(op);

    bool readsFlattened = false, readsReflattened = false;
    for (Value operand : op->getOperands()) {
      auto collapse =
          skipCast(operand).getDefiningOp<tensor::CollapseShapeOp>();
      readsFlattened |= collapse != nullptr;
      readsReflattened |= collapse && reflattened.contains(collapse);
    }
    bool contracts = readsFlattened && op.getNumDpsInputs() > 1 &&
                     op.getNumReductionLoops() > 0;
    if (Value flat = contracts || readsReflattened ? unflatten(op) : Value()) {
      replace(op, flat);
      reflattened.insert(skipCast(flat).getDefiningOp());
    } else if (Value scan = raiseScan(op)) {
      replace(op, scan);
    }
  }

  /// The collapses that `unflatten` left, which move on past elementwise ops.
  DenseSet<Operation *> reflattened;
};

struct NormalizePass : impl::NormalizePassBase<NormalizePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(refusePartitioned(module)) ||
        failed(refuseForeignAnnotations(module)) ||
        failed(inlineCalls(module)) || failed(refuseHiddenConstraints(module)))
      return signalPassFailure();
    eraseUnusedGlobals(module);
    for (auto function : module.getOps<func::FuncOp>()) {
      normalizeSignature(function);
      Normalizer normalizer;
      for (Block &block : function.getBody())
        normalizer.run(block);
      if (normalizer.hasPadding)
        fusePadding(function);
    }
    setStage(module, "normalized");
  }
};

} // namespace
} // namespace serrate
