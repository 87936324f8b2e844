//===- ExportPass.cpp - A module of upstream's dialects alone -------------===//
//
// Once the collectives are regular and the other ops expanded, what is left of
// Serrate's has a counterpart:
//
//   serrate.mesh @mesh <data = 2, model = 2>     shard.grid @mesh(shape = 2x2)
//   serrate.all_reduce sum %x on @mesh {model}   shard.all_reduce %x on @mesh
//                                                    grid_axes = [1]
//
//===----------------------------------------------------------------------===//

#include "Export/Grid.h"
#include "IR/Expander.h"
#include "IR/Stage.h"
#include "IR/Syntax.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/DLTI/DLTI.h"
#include "mlir/Dialect/Shard/IR/ShardDialect.h"
#include "mlir/Dialect/Shard/IR/ShardOps.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_EXPORTPASS
#include "serrate/Passes.h.inc"

static constexpr StringLiteral ownPrefix = "serrate.", plainPrefix = "spmd.";

static shard::ReductionKind getReductionKind(Combiner combiner) {
  using enum shard::ReductionKind;
  switch (combiner) {
  case Combiner::Sum:
    return Sum;
  case Combiner::Product:
    return Product;
  case Combiner::Max:
    return Max;
  case Combiner::Min:
    return Min;
  case Combiner::And:
    return BitwiseAnd;
  case Combiner::Or:
    return BitwiseOr;
  case Combiner::Xor:
    return BitwiseXor;
  case Combiner::Avg:
  case Combiner::MaxNum:
  case Combiner::MinNum:
  case Combiner::UMax:
  case Combiner::UMin:
    break;
  }
  llvm_unreachable("regularizing has built these from the others");
}

/// It is private, so that `--symbol-dce` drops it once its ops are lowered.
static shard::GridOp createGrid(OpBuilder &builder, Location location,
                                StringRef name, ArrayRef<int64_t> shape) {
  auto grid = shard::GridOp::create(builder, location, name, shape);
  grid.setPrivate();
  return grid;
}

namespace {

class ShardConverter {
public:
  explicit ShardConverter(ModuleOp module)
      : module(module), symbols(module), rewriter(module.getContext()) {}

  LogicalResult run() {
    WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
      convertAttributes(op);
      if (!isa_and_present<SerrateDialect>(op->getDialect()) || isa<MeshOp>(op))
        return success();
      rewriter.setInsertionPoint(op);
      if (auto coordinate = dyn_cast<CoordinateOp>(op))
        rewriter.replaceOp(op, convert(coordinate));
      else if (auto collective = dyn_cast<CollectiveOpInterface>(op))
        rewriter.replaceOp(op, convert(collective));
      else
        return emitError(op->getLoc())
               << "can't export '" << op->getName()
               << "': its tensors must have a known rank, and hold floats or "
                  "signless integers";
      return success();
    });
    if (walk.wasInterrupted())
      return failure();
    module.walk([&](MeshOp mesh) { convert(mesh); });
    return success();
  }

private:
  void convert(MeshOp mesh) {
    rewriter.setInsertionPoint(mesh);
    SmallVector<int64_t> shape(mesh.getAxisSizes());
    if (shape.empty())
      shape.push_back(1);
    createGrid(rewriter, mesh.getLoc(), mesh.getSymName(), shape)
        ->setDiscardableAttr((plainPrefix + "axis_names").str(),
                             mesh.getAxisNames());
    mesh.erase();
  }

  Value convert(CoordinateOp op) {
    Expander emit(rewriter, op.getLoc());
    Value device = emit.create<shard::ProcessLinearIndexOp>(
        rewriter.getIndexType(), op.getMeshAttr());
    OpFoldResult number = emit.index(0);
    for (Axis axis : Mesh::lookup(op, op.getMeshAttr())->get(op.getAxes())) {
      Value digit = emit.apply<arith::RemUIOp>(
          emit.apply<arith::DivUIOp>(device, emit.index(axis.stride)),
          emit.index(axis.size));
      number = emit.add(emit.multiply(number, emit.index(axis.size)), digit);
    }
    return emit.value(number);
  }

  /// The mesh's own grid if that will do; see Grid.h.
  std::pair<StringRef, SmallVector<shard::GridAxis>>
  findGroup(CollectiveOpInterface op) {
    Mesh mesh = Mesh::lookup(op, op.getMeshAttr()).value();
    SmallVector<Axis> group = op.getGroup();
    auto axes = llvm::map_to_vector(group, [](Axis axis) {
      return static_cast<shard::GridAxis>(axis.meshAxis);
    });
    auto isWhole = [&](Axis axis) {
      return axis == mesh.getAxis(axis.meshAxis);
    };
    if (llvm::all_of(group, isWhole) &&
        (!isa<AllReduceOp>(op) ||
         mesh.getAxisSizes().size() <= axes.size() + 1))
      return {op.getMeshAttr().getValue(), axes};

    SmallVector<int64_t> shape;
    std::string name = op.getMeshAttr().getValue().str();
    for (const GridDimension &dimension : makeGrid(mesh, group)) {
      if (dimension.member)
        axes[*dimension.member] = static_cast<shard::GridAxis>(shape.size());
      name += (shape.empty() ? "_" : "x") + std::to_string(dimension.size);
      shape.push_back(dimension.size);
    }
    shard::GridOp &grid = grids[name];
    if (!grid) {
      OpBuilder detached(op.getContext());
      grid = createGrid(detached, op.getLoc(), name, shape);
      symbols.insert(grid, module.getBody()->begin());
    }
    return {grid.getSymName(), axes};
  }

  Operation *convert(CollectiveOpInterface op) {
    auto [grid, axes] = findGroup(op);
    OpEmitter emit(rewriter, op.getLoc());
    Type type = op->getResultTypes()[0];
    Value input = op->getOperand(0);
    auto toIndex = [](uint64_t dim) { return APInt(64, dim); };
    Operation *converted =
        TypeSwitch<Operation *, Operation *>(op)
            .Case([&](AllReduceOp reduce) {
              return emit.create<shard::AllReduceOp>(
                  type, grid, axes, input,
                  getReductionKind(reduce.getCombiner()));
            })
            .Case([&](ReduceScatterOp scatter) {
              return emit.create<shard::ReduceScatterOp>(
                  type, grid, axes, input,
                  getReductionKind(scatter.getCombiner()),
                  toIndex(scatter.getDim()));
            })
            .Case([&](AllGatherOp gather) {
              return emit.create<shard::AllGatherOp>(type, grid, axes, input,
                                                     toIndex(gather.getDim()));
            })
            .Case([&](AllToAllOp swap) {
              return emit.create<shard::AllToAllOp>(
                  type, grid, axes, input, toIndex(swap.getSplitDim()),
                  toIndex(swap.getConcatDim()));
            })
            .DefaultUnreachable("regularizing has built it from the others");
    if (StringAttr reason = op.getReasonAttr())
      converted->setDiscardableAttr((plainPrefix + "reason").str(), reason);
    return converted;
  }

  ArrayAttr nameAxes(ArrayRef<AxisAttr> axes) {
    return rewriter.getArrayAttr(
        llvm::map_to_vector(axes, [&](AxisAttr axis) -> Attribute {
          std::string name = axis.getName().str();
          if (axis.getSize() != 0)
            name +=
                llvm::formatv(":({0}){1}", axis.getPreSize(), axis.getSize());
          return rewriter.getStringAttr(name);
        }));
  }

  /// Gives an argument's or a result's attributes builtin values.
  DictionaryAttr convertSignature(DictionaryAttr attrs) {
    NamedAttrList plain;
    auto set = [&](const Twine &name, Attribute value) {
      plain.set((plainPrefix + name).str(), value);
    };
    for (NamedAttribute attr : attrs) {
      StringRef name = attr.getName();
      auto sharding = dyn_cast<ShardingAttr>(attr.getValue());
      if (!name.consume_front(ownPrefix)) {
        plain.push_back(attr);
      } else if (!sharding) {
        set(name, attr.getValue());
      } else {
        std::string text;
        llvm::raw_string_ostream os(text);
        printShardingBody(os, sharding);
        set(name, rewriter.getStringAttr(text));
        set("split_axes",
            rewriter.getArrayAttr(llvm::map_to_vector(
                sharding.getDims(), [&](SplitAttr split) -> Attribute {
                  return nameAxes(split.getAxes());
                })));
      }
    }
    return plain.getDictionary(rewriter.getContext());
  }

  void convertAttributes(Operation *op) {
    for (NamedAttribute attr : llvm::to_vector(op->getDiscardableAttrs()))
      if (attr.getName().strref().starts_with(ownPrefix))
        op->removeDiscardableAttr(attr.getName());
    auto function = dyn_cast<FunctionOpInterface>(op);
    if (!function)
      return;
    SmallVector<DictionaryAttr> arguments, results;
    function.getAllArgAttrs(arguments);
    function.getAllResultAttrs(results);
    for (DictionaryAttr &attrs :
         llvm::concat<DictionaryAttr>(arguments, results))
      attrs = attrs ? convertSignature(attrs) : attrs;
    function.setAllArgAttrs(arguments);
    function.setAllResultAttrs(results);
  }

  ModuleOp module;
  SymbolTable symbols;
  IRRewriter rewriter;
  llvm::StringMap<shard::GridOp> grids;
};

struct ExportPass : impl::ExportPassBase<ExportPass> {
  using ExportPassBase::ExportPassBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!llvm::is_contained<StringRef>({"", "OpenMPI", "MPICH"}, mpi)) {
      emitError(module.getLoc()) << "unknown MPI '" << mpi.getValue()
                                 << "'; expected OpenMPI or MPICH";
      return signalPassFailure();
    }
    OpPassManager steps(ModuleOp::getOperationName());
    steps.addPass(
        createRegularizeCollectivesPass({llvm::to_vector(collectives)}));
    steps.addPass(createExpandOpsPass());
    steps.addPass(createRemoveLeftoversPass());
    if (failed(runPipeline(steps, module)) ||
        failed(ShardConverter(module).run()))
      return signalPassFailure();
    if (mpi.empty())
      return;
    Builder builder(module);
    DataLayoutEntryInterface entry =
        DataLayoutEntryAttr::get(builder.getStringAttr("MPI:Implementation"),
                                 builder.getStringAttr(mpi));
    module->setAttr("mpi.dlti", MapAttr::get(&getContext(), entry));
  }
};

} // namespace
} // namespace serrate
