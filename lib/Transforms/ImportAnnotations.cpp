//===- ImportAnnotations.cpp - Other systems' shardings as Serrate's ------===//
//
// Shardy's ops are known only by their names, so nothing has verified them.
// This pass checks what it needs to build Serrate's, and then verifies those.
//
//===----------------------------------------------------------------------===//

#include "IR/ForeignAnnotations.h"
#include "IR/Stage.h"
#include "Transforms/RewritePass.h"
#include "Transforms/ShardySyntax.h"

#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_IMPORTANNOTATIONSPASS
#include "serrate/Passes.h.inc"

constexpr llvm::StringLiteral shardyAttrName = "sdy.sharding";

static bool isNamed(Operation *op, StringRef name) {
  return op->getName().getStringRef() == name;
}

/// An unregistered op may have it as a property or as a plain attribute.
template <typename Attr = Attribute>
static Attr getField(Operation *op, StringRef name) {
  auto fields =
      dyn_cast_or_null<DictionaryAttr>(op->getPropertiesAsAttribute());
  Attribute field = fields ? fields.get(name) : nullptr;
  return dyn_cast_or_null<Attr>(field ? field : op->getDiscardableAttr(name));
}

static InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc()) << "'" << op->getName() << "' ";
}

/// Shardy also gives tokens and scalars a sharding, which says nothing.
static bool isVacuous(ShardingAttr sharding, Type type) {
  return !isa<TensorType>(type) && sharding.getDims().empty() &&
         sharding.getPartial().empty();
}

/// Constrains a value where it is defined, and so for all of its uses.
static void constrainValue(Value value, ShardingAttr sharding, Location loc) {
  if (isVacuous(sharding, value.getType()))
    return;
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  auto constraint = ConstrainOp::create(builder, loc, value, sharding);
  value.replaceAllUsesExcept(constraint, constraint);
}

static void replaceOp(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

static std::string nameGridAxis(size_t number) {
  return "axis" + std::to_string(number);
}

namespace {

class AnnotationImporter {
public:
  explicit AnnotationImporter(ModuleOp module)
      : module(module), builder(module) {}

  /// `ops` are in program order.
  LogicalResult run(ArrayRef<Operation *> ops) {
    SmallVector<Operation *> others;
    for (Operation *op : ops) {
      if (!isNamed(op, "sdy.mesh") && !isa<shard::GridOp>(op))
        others.push_back(op);
      else if (failed(importMesh(op)))
        return failure();
    }
    for (Operation *op : others)
      if (failed(importAttributes(op)))
        return failure();
    // A region's ops come before the op that holds it, and uses before what
    // they use. So each `sdy.return` is passed before it is erased.
    for (Operation *op : llvm::reverse(others))
      if (failed(importOp(op)))
        return failure();
    return success();
  }

  size_t changes = 0;

private:
  using Shardings = SmallVector<ShardingAttr>;

  /// Meshes with the same axes become one, since a function has only one.
  FlatSymbolRefAttr declare(const shardy::MeshAxes &axes, StringAttr name,
                            Location loc) {
    for (const auto &[known, symbol] : meshes)
      if (known == axes)
        return symbol;
    while (module.lookupSymbol(name))
      name = builder.getStringAttr(name.getValue() + "_");
    builder.setInsertionPointToStart(module.getBody());
    auto mesh = MeshOp::create(builder, loc, name,
                               builder.getArrayAttr(axes.names), axes.sizes);
    return meshes.emplace_back(axes, FlatSymbolRefAttr::get(mesh)).second;
  }

  FlatSymbolRefAttr nameMesh(StringAttr name, const shardy::MeshAxes &spelled,
                             Location loc) {
    auto declared = axesOf.find(name);
    if (name && declared == axesOf.end())
      return FlatSymbolRefAttr::get(name);
    const shardy::MeshAxes &axes = name ? declared->second : spelled;
    // Shardy's mesh without axes stands for whichever is in use.
    if (axes.names.empty() && !meshes.empty())
      return meshes.front().second;
    return declare(axes, name ? name : builder.getStringAttr("mesh"), loc);
  }

  LogicalResult importMesh(Operation *op) {
    auto name = getField<StringAttr>(op, SymbolTable::getSymbolAttrName());
    if (!name || op->getParentOp() != module || op->getNumResults() != 0 ||
        op->getNumRegions() != 0 || axesOf.contains(name))
      return refuse(op) << "must be in the outermost module, with a name of "
                           "its own and no results or regions";
    FailureOr<shardy::MeshAxes> axes = shardy::MeshAxes();
    if (auto grid = dyn_cast<shard::GridOp>(op)) {
      if (ShapedType::isDynamicShape(grid.getShape()))
        return refuse(op) << "must have static sizes";
      llvm::append_range(axes->sizes, grid.getShape());
      for (size_t axis : llvm::seq(axes->sizes.size()))
        axes->names.push_back(builder.getStringAttr(nameGridAxis(axis)));
    } else if (axes = shardy::readMesh(getField(op, "mesh"), op->getLoc());
               failed(axes)) {
      return failure();
    }
    axesOf[name] = *axes;
    Location loc = op->getLoc();
    op->erase();
    if (!axes->names.empty())
      declare(*axes, name, loc);
    ++changes;
    return success();
  }

  FailureOr<Shardings> read(Attribute attr, size_t count, Location loc) {
    auto [entry, isNew] = parsed.try_emplace(attr);
    if (isNew) {
      FailureOr<Shardings> shardings = shardy::readShardings(
          attr, loc, [&](StringAttr name, const shardy::MeshAxes &axes) {
            return nameMesh(name, axes, loc);
          });
      if (failed(shardings))
        return failure();
      entry->second = *shardings;
    }
    ++changes;
    if (entry->second.size() != count)
      return emitError(loc)
             << "expected as many shardings as values, " << count << ", but "
             << attr << " has " << entry->second.size();
    return entry->second;
  }

  /// `attrs` are those of each argument, or of each result.
  FailureOr<ArrayAttr> importPorts(ArrayAttr attrs, TypeRange types,
                                   function_ref<Location(size_t)> locate) {
    SmallVector<Attribute> all(attrs.getValue());
    for (auto [index, port] : llvm::enumerate(all)) {
      Attribute written = cast<DictionaryAttr>(port).get(shardyAttrName);
      if (!written)
        continue;
      FailureOr<Shardings> shardings = read(written, 1, locate(index));
      if (failed(shardings))
        return failure();
      NamedAttrList list(cast<DictionaryAttr>(port));
      list.erase(shardyAttrName);
      if (!isVacuous(shardings->front(), types[index]) &&
          list.set(shardingAttrName, shardings->front()))
        return emitError(locate(index))
               << "a value can't have both " << shardyAttrName << " and "
               << shardingAttrName;
      port = list.getDictionary(builder.getContext());
    }
    return builder.getArrayAttr(all);
  }

  LogicalResult importSignature(FunctionOpInterface function) {
    if (ArrayAttr attrs = function.getAllArgAttrs()) {
      FailureOr<ArrayAttr> imported =
          importPorts(attrs, function.getArgumentTypes(), [&](size_t index) {
            return function.isExternal() ? function.getLoc()
                                         : function.getArgument(index).getLoc();
          });
      if (failed(imported))
        return failure();
      function.setArgAttrsAttr(*imported);
    }
    if (ArrayAttr attrs = function.getAllResultAttrs()) {
      FailureOr<ArrayAttr> imported =
          importPorts(attrs, function.getResultTypes(),
                      [&](size_t) { return function.getLoc(); });
      if (failed(imported))
        return failure();
      function.setResAttrsAttr(*imported);
    }
    return success();
  }

  LogicalResult constrainAll(ValueRange values, Attribute attr, Location loc) {
    if (!attr)
      return success();
    FailureOr<Shardings> shardings = read(attr, values.size(), loc);
    if (failed(shardings))
      return failure();
    for (auto [value, sharding] : llvm::zip_equal(values, *shardings))
      constrainValue(value, sharding, loc);
    return success();
  }

  LogicalResult importAttributes(Operation *op) {
    if (auto function = dyn_cast<FunctionOpInterface>(op))
      return importSignature(function);
    if (op->getNumResults() == 0)
      return success();
    return constrainAll(op->getResults(),
                        op->removeDiscardableAttr(shardyAttrName),
                        op->getLoc());
  }

  /// What is not known here stays, and is reported afterwards.
  LogicalResult importOp(Operation *op) {
    builder.setInsertionPoint(op);
    if (auto annotation = dyn_cast<shard::ShardOp>(op))
      return importShard(annotation);
    if (isa<shard::ShardingOp>(op) && op->use_empty()) {
      op->erase();
      ++changes;
      return success();
    }
    using Import = LogicalResult (AnnotationImporter::*)(Operation *);
    Import import =
        StringSwitch<Import>(op->getName().getStringRef())
            .Cases({"sdy.sharding_constraint", "sdy.reshard"},
                   &AnnotationImporter::importConstraint)
            .Case("sdy.sharding_group", &AnnotationImporter::importGroup)
            .Case("sdy.propagation_barrier", &AnnotationImporter::importBarrier)
            .Case("sdy.manual_computation", &AnnotationImporter::importManual)
            .Case("sdy.named_computation", &AnnotationImporter::importNamed)
            .Default(nullptr);
    changes += import ? 1 : 0;
    return import ? (this->*import)(op) : success();
  }

  LogicalResult importShard(shard::ShardOp op) {
    auto written = op.getSharding().getDefiningOp<shard::ShardingOp>();
    if (!written || !written.getStaticHaloSizes().empty() ||
        !written.getStaticShardedDimsOffsets().empty())
      return refuse(op) << "needs a 'shard.sharding' without halo_sizes or "
                           "sharded_dims_offsets";
    MLIRContext *context = builder.getContext();
    SmallVector<SplitAttr> dims;
    for (shard::GridAxesAttr numbers : written.getSplitAxes().getAxes()) {
      SmallVector<AxisAttr> axes;
      for (int16_t number : numbers.asArrayRef())
        axes.push_back(AxisAttr::get(
            context, builder.getStringAttr(nameGridAxis(number)), 1, 0));
      dims.push_back(SplitAttr::get(context, axes, {}, false, false));
    }
    // The list may end early, and has an entry even for a tensor of rank 0.
    SplitAttr whole = SplitAttr::get(context, {}, {}, false, false);
    while (!dims.empty() && dims.back() == whole)
      dims.pop_back();
    dims.resize(std::max<size_t>(dims.size(), op.getType().getRank()), whole);
    auto sharding = ShardingAttr::get(
        context, nameMesh(written.getGridAttr().getAttr(), {}, op.getLoc()),
        dims, Combiner::Sum, {}, {});
    ++changes;
    builder.setInsertionPoint(op);
    if (op.getAnnotateForUsers()) {
      replaceOp(op, {ConstrainOp::create(builder, op.getLoc(), op.getSrc(),
                                         sharding)});
      return success();
    }
    constrainValue(op.getSrc(), sharding, op.getLoc());
    replaceOp(op, op.getSrc());
    return success();
  }

  static LogicalResult requireIdentity(Operation *op, size_t resultCount) {
    if (op->getNumOperands() == 1 && op->getNumResults() == resultCount &&
        op->getNumRegions() == 0 &&
        isa<TensorType>(op->getOperand(0).getType()) &&
        (resultCount == 0 || op->getOperandTypes() == op->getResultTypes()))
      return success();
    return refuse(op) << "takes one tensor, and gives "
                      << (resultCount ? "one of the same type" : "nothing");
  }

  LogicalResult importConstraint(Operation *op) {
    if (failed(requireIdentity(op, 1)))
      return failure();
    FailureOr<Shardings> shardings =
        read(getField(op, "sharding"), 1, op->getLoc());
    if (failed(shardings))
      return failure();
    Value input = op->getOperand(0);
    builder.setInsertionPoint(op);
    // In Shardy, a constraint that nothing uses speaks of its operand.
    if (op->use_empty() && !isNamed(op, "sdy.reshard"))
      constrainValue(input, shardings->front(), op->getLoc());
    else
      input =
          ConstrainOp::create(builder, op->getLoc(), input, shardings->front());
    replaceOp(op, input);
    return success();
  }

  LogicalResult importGroup(Operation *op) {
    auto id = getField<IntegerAttr>(op, "group_id");
    if (!id || id.getValue().getBitWidth() > 64)
      return refuse(op) << "needs an integer group_id";
    if (failed(requireIdentity(op, 0)))
      return failure();
    ShardingGroupOp::create(builder, op->getLoc(), op->getOperand(0),
                            id.getValue().getZExtValue());
    op->erase();
    return success();
  }

  LogicalResult importBarrier(Operation *op) {
    auto number = getField<IntegerAttr>(op, "allowed_direction");
    std::optional<Direction> allowed =
        symbolizeDirection(number ? number.getValue().getLimitedValue(3) : 3);
    if (!allowed)
      return refuse(op) << "needs an allowed_direction of 0 (none), 1 "
                           "(forward) or 2 (backward)";
    if (failed(requireIdentity(op, 1)))
      return failure();
    replaceOp(op, {PropagationBarrierOp::create(builder, op->getLoc(),
                                                op->getOperand(0), *allowed)});
    return success();
  }

  /// The `sdy.return` of the op's one block; null after an error.
  static Operation *findReturn(Operation *op) {
    if (op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock())
      if (Block &body = op->getRegion(0).front();
          !body.empty() && isNamed(&body.back(), "sdy.return") &&
          body.back().getNumResults() == 0)
        return &body.back();
    refuse(op) << "needs one block, which ends in 'sdy.return'";
    return nullptr;
  }

  LogicalResult importNamed(Operation *op) {
    Operation *exit = findReturn(op);
    if (!exit)
      return failure();
    Block &body = *exit->getBlock();
    if (body.getArgumentTypes() != op->getOperandTypes() ||
        exit->getOperandTypes() != op->getResultTypes())
      return refuse(op) << "must have the types of its body";
    if (failed(constrainAll(body.getArguments(), getField(op, "in_shardings"),
                            op->getLoc())) ||
        failed(constrainAll(op->getResults(), getField(op, "out_shardings"),
                            op->getLoc())))
      return failure();
    IRRewriter(op).inlineBlockBefore(&body, op, op->getOperands());
    replaceOp(op, exit->getOperands());
    exit->erase();
    return success();
  }

  LogicalResult importManual(Operation *op) {
    Operation *exit = findReturn(op);
    if (!exit)
      return failure();
    // Taken for an op without a rule, it would silently send nothing.
    auto refuseCollective = [](Operation *inner) -> WalkResult {
      if (inner->isRegistered() || (!getField(inner, "replica_groups") &&
                                    !getField(inner, "source_target_pairs")))
        return success();
      return refuse(inner) << "is read only by serrate.from_stablehlo; here, "
                              "write one of Serrate's collectives";
    };
    if (op->walk(refuseCollective).wasInterrupted())
      return failure();
    Location loc = op->getLoc();
    auto axes = shardy::readManualAxes(getField(op, "manual_axes"), loc);
    if (failed(axes))
      return failure();
    FlatSymbolRefAttr mesh;
    auto readAll = [&](StringRef field, TypeRange types) -> ArrayAttr {
      auto shardings = read(getField(op, field), types.size(), loc);
      if (failed(shardings))
        return {};
      SmallVector<Attribute> all;
      for (auto [sharding, type] : llvm::zip_equal(*shardings, types)) {
        mesh = sharding.getMesh();
        all.push_back(isVacuous(sharding, type)
                          ? Attribute(builder.getUnitAttr())
                          : sharding);
      }
      return builder.getArrayAttr(all);
    };
    ArrayAttr in = readAll("in_shardings", op->getOperandTypes());
    ArrayAttr out = in ? readAll("out_shardings", op->getResultTypes()) : in;
    if (!out)
      return failure();
    if (!mesh)
      mesh = nameMesh({}, {}, loc);
    builder.setInsertionPoint(op);
    auto manual = ManualOp::create(
        builder, loc, op->getResultTypes(), op->getOperands(), mesh,
        builder.getArrayAttr(llvm::to_vector_of<Attribute>(*axes)), in, out);
    manual.getBody().takeBody(op->getRegion(0));
    builder.setInsertionPoint(exit);
    YieldOp::create(builder, exit->getLoc(), exit->getOperands());
    exit->erase();
    replaceOp(op, manual.getResults());
    return success();
  }

  ModuleOp module;
  OpBuilder builder;
  DenseMap<StringAttr, shardy::MeshAxes> axesOf;
  SmallVector<std::pair<shardy::MeshAxes, FlatSymbolRefAttr>> meshes;
  DenseMap<Attribute, Shardings> parsed;
};

struct ImportAnnotationsPass
    : impl::ImportAnnotationsPassBase<ImportAnnotationsPass> {
  LogicalResult rewrite() override {
    ModuleOp module = getOperation();
    AnnotationImporter importer(module);
    bool isOnOps = getAnalysis<OpList>().mayHaveAttribute(shardyAttrName);
    auto mayBeAnnotated = [&](OperationName name) {
      return isOnOps || isForeignAnnotation(name.getStringRef()) ||
             name.hasInterface<FunctionOpInterface>();
    };
    // After propagation it is too late to follow an annotation.
    if (!llvm::is_contained({"propagated", "partitioned"}, getStage(module)) &&
        failed(importer.run(findAll(mayBeAnnotated))))
      return failure();
    noteChanges(importer.changes);
    if (failed(refuseForeignAnnotations(getAnalysis<OpList>())))
      return failure();
    return importer.changes == 0 ? success() : verify(module);
  }
};

} // namespace
} // namespace serrate
