//===- Buckets.cpp - Several small gathers or scatters as one -------------===//

#include "Transforms/Buckets.h"

#include "Cost/CostModel.h"
#include "IR/Builders.h"
#include "Transforms/Combined.h"
#include "Transforms/Hoist.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace serrate {

/// To pack and unpack fewer would take about as long as it saves.
static constexpr size_t minBucketMembers = 4;
/// Above this size, latency no longer matters but memory does.
static constexpr double maxMemberBytes = 1 << 20;

static RankedTensorType getWholeType(Operation *op) {
  return cast<RankedTensorType>(
      (isa<AllGatherOp>(op) ? op->getResult(0) : op->getOperand(0)).getType());
}

static RankedTensorType getPieceType(Operation *op) {
  return cast<RankedTensorType>(
      (isa<AllGatherOp>(op) ? op->getOperand(0) : op->getResult(0)).getType());
}

static double getWholeBytes(Operation *op) {
  return getShardBytes(getWholeType(op));
}

static bool fitsBucket(Operation *op) {
  if (!isa<AllGatherOp, ReduceScatterOp>(op) || op->use_empty())
    return false;
  RankedTensorType whole = getWholeType(op), piece = getPieceType(op);
  int64_t members = getGroupSize(cast<CollectiveOpInterface>(op).getGroup());
  return whole.hasStaticShape() && piece.hasStaticShape() && members > 1 &&
         getWholeBytes(op) <= maxMemberBytes && piece.getNumElements() > 0 &&
         piece.getNumElements() * members == whole.getNumElements();
}

bool mayFillBuckets(Block &block) {
  return llvm::hasNItemsOrMore(block.begin(), block.end(), minBucketMembers,
                               [](Operation &op) { return fitsBucket(&op); });
}

namespace {

/// Builds one bucket before an op.
class BucketPacker {
public:
  BucketPacker(ArrayRef<Operation *> members, Operation *before)
      : members(members), builder(before), emit(builder, members[0]->getLoc()),
        rows(getGroupSize(cast<CollectiveOpInterface>(members[0]).getGroup())) {
  }

  void run() {
    bool gathers = isa<AllGatherOp>(members[0]);
    SmallVector<Value> parts = llvm::map_to_vector(members, [&](Operation *op) {
      Value input = op->getOperand(0);
      return gathers ? reshape(input, {1, getWidth(op)}) : toRows(op, input);
    });
    Value packed = emit.create<tensor::ConcatOp>(1, parts);
    Operation *bucket = builder.clone(*members[0]);
    bucket->setOperand(0, packed);
    bucket->setAttr("dim", builder.getI64IntegerAttr(0));
    bucket->setAttr("reason", joinReasons());
    int64_t height = gathers ? rows : 1, begin = 0;
    bucket->getResult(0).setType(cast<RankedTensorType>(packed.getType())
                                     .clone({height, shapeOf(packed)[1]}));
    for (Operation *op : members) {
      Value own =
          emit.slice(bucket->getResult(0), {emit.index(0), emit.index(begin)},
                     {emit.index(height), emit.index(getWidth(op))});
      begin += getWidth(op);
      op->getResult(0).replaceAllUsesWith(
          gathers ? fromRows(op, own)
                  : reshape(own, getPieceType(op).getShape()));
    }
  }

private:
  static int64_t getWidth(Operation *op) {
    return getPieceType(op).getNumElements();
  }

  /// The entries of a piece before the split dimension, and from it on.
  static std::pair<int64_t, int64_t> splitWidth(Operation *op) {
    int64_t outer = llvm::product_of(getPieceType(op).getShape().take_front(
        op->getAttrOfType<IntegerAttr>("dim").getInt()));
    return {outer, getWidth(op) / outer};
  }

  Value reshape(Value tensor, ArrayRef<int64_t> shape) {
    if (shapeOf(tensor) == shape)
      return tensor;
    auto join = [](size_t rank) {
      return SmallVector<ReassociationIndices>{
          llvm::to_vector<2>(llvm::seq(static_cast<int64_t>(rank)))};
    };
    if (shapeOf(tensor).size() > 1)
      tensor = emit.create<tensor::CollapseShapeOp>(
          tensor, join(shapeOf(tensor).size()));
    if (shape.size() > 1)
      tensor = emit.create<tensor::ExpandShapeOp>(
          cast<RankedTensorType>(tensor.getType()).clone(shape), tensor,
          join(shape.size()));
    return tensor;
  }

  Value swapMajorDims(Value tensor, int64_t first, int64_t second,
                      int64_t inner) {
    if (first == 1 || second == 1)
      return tensor;
    return emit.create<TransposeOp>(
        cast<RankedTensorType>(tensor.getType()).clone({second, first, inner}),
        reshape(tensor, {first, second, inner}), ArrayRef<int64_t>{1, 0, 2});
  }

  Value toRows(Operation *op, Value whole) {
    auto [outer, inner] = splitWidth(op);
    return reshape(swapMajorDims(whole, outer, rows, inner),
                   {rows, getWidth(op)});
  }

  Value fromRows(Operation *op, Value matrix) {
    auto [outer, inner] = splitWidth(op);
    return reshape(swapMajorDims(matrix, rows, outer, inner),
                   getWholeType(op).getShape());
  }

  StringAttr joinReasons() {
    return builder.getStringAttr(describeCombined(
        members, isa<AllGatherOp>(members[0]) ? "gathers" : "reduce-scatters"));
  }

  ArrayRef<Operation *> members;
  OpBuilder builder;
  OpEmitter emit;
  int64_t rows;
};

struct Bucket {
  SmallVector<Operation *> members;
  /// What must move up for each gather.
  SmallVector<Agenda::Start> starts;
  /// What may wait with the reduce-scatters, and the first op that may not.
  SetVector<Operation *> followers;
  double bytes = 0;
  size_t firstUse = SIZE_MAX;
};

} // namespace

/// A conversion that follows a reduce-scatter at once must not end its bucket.
static void addFollowers(Bucket &bucket, Operation *scatter,
                         const Agenda &agenda) {
  constexpr size_t maxFollowers = 8;
  SmallVector<Operation *> reached{scatter};
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *inner : reached[next]->getUsers()) {
      Operation *user = agenda.block.findAncestorOpInBlock(*inner);
      if (reached.size() > maxFollowers || !user->getNextNode() ||
          !movesWithItsUser(user) ||
          agenda.bytesOf(user->getOperands()) > getWholeBytes(scatter) * 2)
        bucket.firstUse = std::min(bucket.firstUse, agenda.numberOf(user));
      else if (bucket.followers.insert(user))
        reached.push_back(user);
    }
}

/// Whether the collective can join, which it then has.
static bool join(Bucket &bucket, Operation *op, Agenda &agenda,
                 double maxBytes) {
  size_t at = agenda.numberOf(op);
  size_t first =
      bucket.members.empty() ? at : agenda.numberOf(bucket.members[0]);
  if (bucket.bytes + getWholeBytes(op) > maxBytes)
    return false;
  if (isa<AllGatherOp>(op) && !bucket.members.empty()) {
    Agenda::Start start = agenda.findStart(op, first);
    if (start.earliest > first)
      return false;
    bucket.starts.push_back(std::move(start));
  } else if (isa<ReduceScatterOp>(op)) {
    if (bucket.firstUse <= at)
      return false;
    addFollowers(bucket, op, agenda);
  }
  bucket.members.push_back(op);
  bucket.bytes += getWholeBytes(op);
  return true;
}

size_t fillBuckets(Agenda &agenda, double maxBucketBytes) {
  SmallVector<Operation *> replaced;
  size_t built = 0;
  auto close = [&](Bucket bucket) {
    if (bucket.members.size() < minBucketMembers)
      return;
    // Its parts may be copies, and a view of one keeps all of it alive.
    constexpr double copies = 4;
    size_t first = agenda.numberOf(bucket.members[0]);
    if (!agenda.hasRoom(first, agenda.size(), copies * bucket.bytes))
      return;
    agenda.takeRoom(first, agenda.size(), copies * bucket.bytes);
    bool gathers = isa<AllGatherOp>(bucket.members[0]);
    Operation *place = gathers ? bucket.members[0] : bucket.members.back();
    for (Agenda::Start &start : bucket.starts) {
      start.ops.pop_back();
      agenda.moveUp(start, place);
    }
    Operation *last = place->getPrevNode();
    BucketPacker(bucket.members, place).run();
    for (Operation *op = place->getPrevNode(); op != last;
         op = op->getPrevNode())
      agenda.setNumber(op, agenda.numberOf(place));
    agenda.moveDown(bucket.followers.getArrayRef(), place);
    replaced.append(bucket.members);
    ++built;
  };
  // One kind at a time, since a bucket moves the ops that the next looks at.
  llvm::MapVector<std::tuple<OperationName, Attribute, Attribute, Type>,
                  SmallVector<Operation *>>
      kinds;
  for (Operation &op : agenda.block)
    if (fitsBucket(&op) &&
        getWholeBytes(&op) * minBucketMembers <= maxBucketBytes)
      kinds[{op.getName(), op.getAttr("axes"), op.getAttr("combiner"),
             getWholeType(&op).getElementType()}]
          .push_back(&op);
  for (const auto &[kind, ops] : kinds) {
    // A gather of an activation must not end the bucket of the weights.
    std::array<Bucket, 2> open;
    for (Operation *op : ops) {
      bool isEarly =
          isa<AllGatherOp>(op) && agenda.findStart(op, 0).earliest == 0;
      Bucket &bucket = open[isEarly ? 0 : 1];
      if (join(bucket, op, agenda, maxBucketBytes))
        continue;
      close(std::exchange(bucket, {}));
      join(bucket, op, agenda, maxBucketBytes);
    }
    for (Bucket &bucket : open)
      close(std::move(bucket));
  }
  for (Operation *op : replaced)
    op->erase();
  return replaced.size() - built;
}

} // namespace serrate
