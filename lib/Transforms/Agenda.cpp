//===- Agenda.cpp - A block's order, and the memory that it leaves --------===//

#include "Transforms/Agenda.h"

#include "Cost/CostModel.h"
#include "Transforms/Hoist.h"

using namespace mlir;

namespace serrate {

Agenda::Agenda(Block &block, SizeAnalysis &sizes,
               function_ref<double(Operation *)> room)
    : block(block), sizes(sizes) {
  for (Operation &op : block) {
    numbers[&op] = ops.size();
    ops.push_back(&op);
    rooms.push_back(room(&op));
  }
}

size_t Agenda::findFirstUse(Operation *op) const {
  size_t first = ops.size() - 1;
  for (Operation *user : op->getUsers())
    if (Operation *outer = block.findAncestorOpInBlock(*user))
      first = std::min(first, numbers.lookup_or(outer, first));
  return first;
}

Agenda::Start Agenda::findStart(Operation *op, size_t floor) const {
  constexpr size_t maxMoved = 16;
  Start start{floor, {}};
  SmallPtrSet<Operation *, maxMoved> seen{op};
  auto visit = [&](auto &visit, Operation *moved) -> void {
    moved->walk([&](Operation *user) {
      for (Value operand : user->getOperands()) {
        Operation *maker = operand.getDefiningOp();
        if (!maker || maker->getBlock() != &block || seen.contains(maker) ||
            numberOf(maker) < floor)
          continue;
        if (seen.size() < maxMoved && movesWithItsUser(maker) &&
            !isa<CollectiveOpInterface>(maker)) {
          seen.insert(maker);
          visit(visit, maker);
        } else {
          start.earliest = std::max(start.earliest, numberOf(maker) + 1);
        }
      }
    });
    start.ops.push_back(moved);
  };
  visit(visit, op);
  return start;
}

void Agenda::moveUp(const Start &start, Operation *before) {
  size_t number = numberOf(before);
  for (Operation *op : start.ops) {
    // One with the same number has been moved there, and so is earlier already.
    if (numberOf(op) <= number && op != before)
      continue;
    if (op == before)
      before = before->getNextNode();
    else
      op->moveBefore(before);
    numbers[op] = number;
  }
}

void Agenda::moveDown(ArrayRef<Operation *> moved, Operation *place) {
  auto ordered = llvm::filter_to_vector(
      moved, [&](Operation *op) { return numberOf(op) < numberOf(place); });
  llvm::sort(ordered, [&](Operation *a, Operation *b) {
    return numberOf(a) == numberOf(b) ? a->isBeforeInBlock(b)
                                      : numberOf(a) < numberOf(b);
  });
  for (Operation *op : ordered) {
    op->moveBefore(place);
    numbers[op] = numberOf(place);
  }
}

double Agenda::bytesOf(ValueRange tensors) const {
  double bytes = 0;
  for (Value tensor : tensors)
    if (isa<RankedTensorType>(tensor.getType()))
      bytes += getShardBytes(sizes.getSizedType(tensor));
  return bytes;
}

bool Agenda::hasRoom(size_t begin, size_t end, double bytes) const {
  return llvm::all_of(ArrayRef(rooms).slice(begin, end - begin),
                      [&](double room) { return room >= bytes; });
}

void Agenda::takeRoom(size_t begin, size_t end, double bytes) {
  for (double &room : MutableArrayRef(rooms).slice(begin, end - begin))
    room -= bytes;
}

} // namespace serrate
