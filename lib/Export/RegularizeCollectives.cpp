//===- RegularizeCollectives.cpp - What the shard dialect can say ---------===//
//
// Upstream's collectives take pieces of one size. So 10 entries on 4 devices,
//
//   %whole = serrate.all_gather %x ... : tensor<?xf32> -> tensor<10xf32>
//
// travel as 4 pieces of 3, and are then picked out of the 12:
//
//   %padded = serrate.all_gather %piece ... : tensor<3xf32> -> tensor<12xf32>
//
//===----------------------------------------------------------------------===//

#include "Export/Grid.h"
#include "Export/Reduction.h"
#include "IR/Expander.h"
#include "IR/Stage.h"
#include "Sharding/TargetInfo.h"
#include "Transforms/RewritePass.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_REGULARIZECOLLECTIVESPASS
#include "serrate/Passes.h.inc"

namespace {

class Regularizer : Expander {
public:
  Regularizer(OpBuilder &builder, CollectiveOpInterface op, bool suitsMpi)
      : Expander(builder, op.getLoc()), op(op),
        mesh(Mesh::lookup(op, op.getMeshAttr()).value()), group(op.getGroup()),
        suitsMpi(suitsMpi) {}

  Value rebuild(OpResult result) {
    Value input = op->getOperand(result.getResultNumber());
    if (getGroupSize(group) == 1)
      return cast(input, result.getType());
    return cast(rebuild(input), result.getType());
  }

private:
  Value rebuild(Value input) {
    ArrayAttr axes = mesh.toAttr(group);
    switch (op.getKind()) {
    case CollectiveKind::AllReduce:
      return reduceAsMpiDoes(
          *this, input, llvm::cast<AllReduceOp>(*op).getCombiner(),
          getGroupSize(group), [&](Value terms, Combiner combiner) {
            return suitsMpi ? reduceInOneRun(terms, combiner)
                            : allReduce(terms, group, combiner);
          });
    case CollectiveKind::ReduceScatter: {
      auto scatter = llvm::cast<ReduceScatterOp>(*op);
      return reduceAsMpiDoes(*this, input, scatter.getCombiner(),
                             getGroupSize(group),
                             [&](Value terms, Combiner combiner) {
                               return move<ReduceScatterOp>(
                                   terms, scatter.getDim(), {}, axes,
                                   CombinerAttr::get(op.getContext(), combiner),
                                   scatter.getDimAttr());
                             });
    }
    case CollectiveKind::AllGather: {
      auto gather = llvm::cast<AllGatherOp>(*op);
      return move<AllGatherOp>(input, {}, gather.getDim(), axes,
                               gather.getDimAttr());
    }
    case CollectiveKind::AllToAll: {
      auto swap = llvm::cast<AllToAllOp>(*op);
      return move<AllToAllOp>(input, swap.getSplitDim(), swap.getConcatDim(),
                              axes, swap.getSplitDimAttr(),
                              swap.getConcatDimAttr());
    }
    case CollectiveKind::Permute:
    case CollectiveKind::Exchange:
    case CollectiveKind::Route:
      break;
    }
    llvm_unreachable("legalizing has built these from the others");
  }

  Size divideUp(Size size, int64_t divisor) {
    return getAsOpFoldResult(
        apply<arith::DivUIOp>(add(size, index(divisor - 1)), index(divisor)));
  }

  bool isEven(Size size) {
    return getConstantIntValue(size).value_or(1) % getGroupSize(group) == 0;
  }

  /// The tensor with `size` entries along `dim`: its own, and then zeros.
  Value padTo(Value tensor, unsigned dim, Size size) {
    SmallVector<Size> sizes = sizesOf(tensor);
    SmallVector<Size> origin(sizes.size(), index(0));
    sizes[dim] = size;
    return insertSlice(tensor, fill(sizes, zero(getElementTypeOrSelf(tensor))),
                       origin);
  }

  /// Lays a whole dimension out as its chunks, each padded to `piece`.
  Value spread(Value tensor, unsigned dim, Size piece) {
    SmallVector<Size> sizes = sizesOf(tensor);
    Size size =
        std::exchange(sizes[dim], multiply(piece, index(getGroupSize(group))));
    Value none = zero(getElementTypeOrSelf(tensor));
    Value divisor = apply<arith::MaxSIOp>(piece, index(1));
    return generate(sizes, none.getType(), [&](Values at) {
      Value place = apply<arith::RemUIOp>(at[dim], divisor);
      auto [begin, length] =
          findChunk(size, group, apply<arith::DivUIOp>(at[dim], divisor));
      at[dim] = value(add(begin, place));
      return ifElse(
          less(place, length), [&] { return read(tensor, at); }, none);
    });
  }

  /// The reverse of `spread`, for a dimension of `size` entries.
  Value compact(Value tensor, unsigned dim, Size piece, Size size) {
    SmallVector<Size> sizes = sizesOf(tensor);
    sizes[dim] = size;
    return generate(sizes, getElementTypeOrSelf(tensor), [&](Values at) {
      Size number = index(0), place = at[dim], length = size;
      for (Axis axis : group) {
        Size part =
            apply<arith::MaxSIOp>(divideUp(length, axis.size), index(1));
        Value coordinate = apply<arith::DivUIOp>(place, part);
        Size skipped = multiply(coordinate, part);
        number = add(multiply(number, index(axis.size)), coordinate);
        place = subtract(place, skipped);
        length = lesser(part, subtract(length, skipped));
      }
      at[dim] = value(add(multiply(number, piece), place));
      return read(tensor, at);
    });
  }

  /// The op again, on pieces of one size. It splits one dimension, joins one,
  /// or does both.
  template <typename Op, typename... Attributes>
  Value move(Value tensor, std::optional<unsigned> split,
             std::optional<unsigned> joined, Attributes... attributes) {
    int64_t count = getGroupSize(group);
    SmallVector<Size> wanted = getResultSizes(op), sizes = sizesOf(tensor);
    Size piece;
    if (joined) {
      piece = divideUp(wanted[*joined], count);
      if (!isEven(wanted[*joined]))
        tensor = padTo(tensor, *joined, piece);
      sizes[*joined] = multiply(piece, index(count));
    }
    bool isSplitEven = !split || isEven(sizes[*split]);
    if (split)
      sizes[*split] = divideUp(sizes[*split], count);
    if (!isSplitEven)
      tensor = spread(tensor, *split, sizes[*split]);
    auto [shape, dynamic] = decomposeMixedValues(sizes);
    auto type = llvm::cast<RankedTensorType>(tensor.getType());
    // Upstream wants a static result to follow from a static operand.
    SmallVector<int64_t> given(type.getShape());
    if (joined && ShapedType::isStatic(shape[*joined]))
      given[*joined] = shape[*joined] / count;
    Value moved = create<Op>(type.clone(shape), cast(tensor, type.clone(given)),
                             op.getMeshAttr(), attributes..., dynamic,
                             op.getReasonAttr());
    if (!isSplitEven) {
      sizes[*split] = wanted[*split];
      moved = slice(moved, SmallVector<Size>(sizes.size(), index(0)), sizes);
    }
    if (joined && !isEven(wanted[*joined]))
      moved = compact(moved, *joined, piece, wanted[*joined]);
    return moved;
  }

  Value allReduce(Value terms, ArrayRef<Axis> axes, Combiner combiner) {
    return create<AllReduceOp>(
               terms.getType(), terms, op.getMeshAttr(), mesh.toAttr(axes),
               CombinerAttr::get(op.getContext(), combiner), op.getReasonAttr())
        .getResult(0);
  }

  /// MLIR 22 misreads a dynamic size when it lowers an all-reduce to MPI, so
  /// such a tensor goes in slabs of a static size.
  Value reduceInSlabs(Value terms, ArrayRef<Axis> axes, Combiner combiner) {
    auto type = llvm::cast<RankedTensorType>(terms.getType());
    if (type.hasStaticShape())
      return type.getNumElements() == 0 ? terms
                                        : allReduce(terms, axes, combiner);
    constexpr int64_t slabElements = 1 << 16;
    SmallVector<Size> sizes = sizesOf(terms);
    SmallVector<ReassociationIndices> all{
        llvm::to_vector<2>(llvm::seq(type.getRank()))};
    Value flat = builder.createOrFold<tensor::CollapseShapeOp>(loc, terms, all);
    Size total = sizesOf(flat)[0], slab = index(slabElements);
    auto reduceSlab = [&](Value number, Values sums) -> Values {
      Size begin = lesser(multiply(number, slab), total);
      Size length = lesser(slab, subtract(total, begin));
      Value part = padTo(slice(flat, begin, length), 0, slab);
      part = slice(allReduce(part, axes, combiner), index(0), length);
      return {insertSlice(part, sums[0], begin)};
    };
    // All devices take part in forming each group, so all make as many trips.
    auto everyAxis =
        llvm::map_to_vector(llvm::seq(mesh.getAxisSizes().size()),
                            [&](size_t axis) { return mesh.getAxis(axis); });
    Value most = findLargest(value(total), everyAxis);
    Value sums = loop(index(0), divideUp(most, slabElements),
                      empty(total, type.getElementType()), reduceSlab)[0];
    // Upstream can't lower an `expand_shape` into several dynamic sizes.
    return generate(sizes, type.getElementType(), [&](const Values &at) {
      Size number = index(0);
      for (auto [position, size] : llvm::zip_equal(at, sizes))
        number = add(multiply(number, size), position);
      return read(sums, value(number));
    });
  }

  /// See Grid.h. All but the longest run of other axes join the group, and each
  /// of their coordinates has a place of its own in what is reduced.
  Value reduceInOneRun(Value terms, Combiner combiner) {
    auto runs = llvm::filter_to_vector(
        makeGrid(mesh, group), [](const auto &each) { return !each.member; });
    if (runs.size() <= 1)
      return reduceInSlabs(terms, group, combiner);
    runs.erase(std::ranges::max_element(runs, {}, &GridDimension::size));
    SmallVector<Axis> joining, widened = group;
    for (const GridDimension &run : runs)
      joining.append(run.others);
    widened.append(joining);
    Value own = addUnitDims(terms, 0);
    SmallVector<Size> sizes = sizesOf(own), allSizes = sizes;
    SmallVector<Size> place(sizes.size(), index(0));
    allSizes[0] = index(getGroupSize(joining));
    place[0] = create<CoordinateOp>(builder.getIndexType(), op.getMeshAttr(),
                                    mesh.toAttr(joining))
                   .getResult();
    // The groups that are joined may hold shards of different sizes.
    for (Size &size : llvm::drop_begin(allSizes))
      if (isa<Value>(size))
        size = findLargest(llvm::cast<Value>(size), widened);
    Type element = getElementTypeOrSelf(terms);
    // Adding -0.0 keeps the sign of either zero.
    Value neutral =
        combiner == Combiner::Sum && isa<FloatType>(element)
            ? create<arith::ConstantOp>(builder.getFloatAttr(element, -0.0))
            : identity(combiner, element);
    Value all = reduceInSlabs(insertSlice(own, fill(allSizes, neutral), place),
                              widened, combiner);
    return dropUnitDims(slice(all, place, sizes), 0);
  }

  Value findLargest(Value size, ArrayRef<Axis> axes) {
    Value own = fill({}, convert(size, builder.getI64Type()));
    return readIndex(allReduce(own, axes, Combiner::Max), {});
  }

  CollectiveOpInterface op;
  Mesh mesh;
  SmallVector<Axis> group;
  /// Whether upstream's lowering to MPI would take the module.
  bool suitsMpi;
};

struct RegularizeCollectivesPass
    : impl::RegularizeCollectivesPassBase<RegularizeCollectivesPass> {
  using RegularizeCollectivesPassBase::RegularizeCollectivesPassBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    OpPassManager steps = RewritePass::buildSteps(
        {createLegalizeCollectivesPass, createRemoveLeftoversPass});
    if (failed(requirePartitioned(module)) || failed(restrictTarget(module)) ||
        failed(runPipeline(steps, module)))
      return signalPassFailure();
    SmallVector<CollectiveOpInterface> all;
    module.walk([&](CollectiveOpInterface op) { all.push_back(op); });
    bool suitsMpi =
        llvm::all_of(all, [](Operation *op) { return isa<AllReduceOp>(op); });
    for (CollectiveOpInterface op : all) {
      Type type = op->getOperand(0).getType();
      if (!isa<TensorType>(type) ||
          !getElementTypeOrSelf(type).isSignlessIntOrIndexOrFloat()) {
        emitError(op.getLoc()) << "can't export a collective on " << type
                               << "; it must be a tensor of floats or of "
                                  "signless integers";
        return signalPassFailure();
      }
      IRRewriter rewriter(op);
      Regularizer regularizer(rewriter, op, suitsMpi);
      rewriter.replaceOp(op,
                         llvm::map_to_vector(op->getResults(), [&](OpResult r) {
                           return regularizer.rebuild(r);
                         }));
    }
  }

  /// Leaves the target those of its collectives that upstream has too.
  LogicalResult restrictTarget(ModuleOp module) {
    Builder builder(module);
    NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(targetAttrName));
    SmallVector<StringRef> names{"all_reduce", "reduce_scatter", "all_gather",
                                 "all_to_all"};
    if (!collectives.empty())
      names.assign(collectives.begin(), collectives.end());
    else if (auto listed = getOption<ArrayAttr>(module, "collectives"))
      names = llvm::to_vector(listed.getAsValueRange<StringAttr>());
    // An exchange could have done all that a gather does.
    llvm::replace(names, StringRef("exchange"), StringRef("all_gather"));
    llvm::erase_if(names, [](StringRef name) {
      return name == "permute" || name == "route" || name == "none";
    });
    llvm::sort(names);
    names.erase(llvm::unique(names), names.end());
    fields.set("collectives", builder.getStrArrayAttr(names));
    DictionaryAttr target = fields.getDictionary(&getContext());
    module->setAttr(targetAttrName, target);
    return verifyTarget(module, target, [&] {
      return emitError(module.getLoc()) << "in the target's options: ";
    });
  }
};

} // namespace
} // namespace serrate
