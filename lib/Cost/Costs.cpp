//===- Costs.cpp - What one op sends and computes -------------------------===//

#include "Cost/Costs.h"

#include "Layout/Exchange.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace serrate::report {

/// An exchange is costed pair by pair; past this many, that would take minutes.
static constexpr int64_t maxExchangePairs = int64_t{1} << 30;

static PerDevice operandBytes(AllReduceOp op, Sizes &sizes) {
  static const char identity = 0;
  auto parts = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return sizes.bytes(input); });
  return sizes.getArena().map(
      {&identity}, parts, {}, [](int64_t, ArrayRef<int64_t> numbers) {
        std::optional<int64_t> sum = 0;
        for (int64_t number : numbers)
          sum = sum ? llvm::checkedAdd(*sum, number) : std::nullopt;
        return sum;
      });
}

static PerDevice leavingBytes(PermuteOp op, Sizes &sizes) {
  layout::Axes from = toLayout(sizes.getMesh().get(op.getFrom()));
  layout::Axes to = toLayout(sizes.getMesh().get(op.getTo()));
  return sizes.getArena().map(
      {op.getFrom().getAsOpaquePointer(), op.getTo().getAsOpaquePointer()},
      {sizes.bytes(op.getInput())}, from,
      [&](int64_t device, ArrayRef<int64_t> bytes) {
        bool stays = layout::indexInGroup(from, device) ==
                     layout::indexInGroup(to, device);
        return stays ? 0 : bytes.front();
      });
}

static PerDevice leavingBytes(ExchangeOp op, Sizes &sizes) {
  const Mesh &mesh = sizes.getMesh();
  PerDeviceArena &arena = sizes.getArena();
  SmallVector<DimCut> from = op.getFrom(), to = op.getTo();
  SmallVector<OpFoldResult> shape = op.getMixedShape();

  auto operands = llvm::map_to_vector(
      shape, [&](OpFoldResult size) { return sizes.number(size); });
  if (!arena.product(operands))
    return nullptr;
  SmallVector<const void *> identity = {
      op.getSpreadAttr().getAsOpaquePointer()};
  int64_t pieces = 1;
  for (const DimCut &cut : from)
    pieces *= getGroupSize(cut.split.axes);
  for (const DimCut &cut : llvm::concat<DimCut>(from, to)) {
    if (cut.split.rows && getGroupSize(cut.split.axes) > 1)
      return nullptr;
    identity.push_back(mesh.toAttr(cut.split).getAsOpaquePointer());
    identity.push_back(cut.window ? &mesh : nullptr);
    sizes.appendWindow(cut, operands);
  }
  if (!llvm::all_of(operands, uniformValue) ||
      pieces * mesh.getDeviceCount() > maxExchangePairs)
    return nullptr;

  std::vector<int64_t> sent;
  auto countAll = [&](ArrayRef<int64_t> numbers) {
    layout::Exchange exchange;
    exchange.shape = numbers.take_front(shape.size());
    numbers = numbers.drop_front(shape.size());
    for (const DimCut &cut : from)
      exchange.from.push_back(toLayoutCut(cut, numbers));
    for (const DimCut &cut : to)
      exchange.to.push_back(toLayoutCut(cut, numbers));
    if (op.getSpreadAttr())
      exchange.spread = toLayout(mesh.get(op.getSpreadAttr()));
    sent = exchange.elementsSent(mesh.getDeviceCount());
    arena.addWork(pieces * mesh.getDeviceCount() / 16);
  };
  layout::Axes everyDevice = {{1, mesh.getDeviceCount()}};
  PerDevice elements = arena.map(identity, operands, everyDevice,
                                 [&](int64_t device, ArrayRef<int64_t> all) {
                                   if (sent.empty())
                                     countAll(all);
                                   return sent[device];
                                 });
  return arena.product({elements, arena.constant(elementBytes(op.getType()))});
}

PerDevice payloadBytes(CollectiveOpInterface op, Sizes &sizes) {
  if (getGroupSize(op.getGroup()) == 1)
    return sizes.getArena().constant(0);
  PerDevice bytes =
      llvm::TypeSwitch<Operation *, PerDevice>(op)
          .Case([&](AllReduceOp all) { return operandBytes(all, sizes); })
          .Case([&](AllGatherOp all) { return sizes.bytes(all.getResult()); })
          .Case<ReduceScatterOp, AllToAllOp>(
              [&](auto split) { return sizes.bytes(split.getInput()); })
          .Case<PermuteOp, ExchangeOp>(
              [&](auto direct) { return leavingBytes(direct, sizes); })
          .Default([](Operation *) { return nullptr; });
  return bytes && !bytes->isEstimate ? bytes : nullptr;
}

layout::Traffic trafficPerByte(CollectiveOpInterface op) {
  using layout::Traffic;
  int64_t group = getGroupSize(op.getGroup());
  return llvm::TypeSwitch<Operation *, Traffic>(op)
      .Case([&](AllReduceOp) { return Traffic::allReduce(1, group); })
      .Case([&](AllGatherOp) { return Traffic::allGather(1, group); })
      .Case([&](ReduceScatterOp) { return Traffic::reduceScatter(1, group); })
      .Case([&](AllToAllOp) { return Traffic::allToAll(1, group); })
      .Default([](Operation *) { return Traffic::pointToPoint(1); });
}

static Value skipCasts(Value value) {
  while (isa_and_present<CastOpInterface>(value.getDefiningOp()) &&
         value.getDefiningOp()->getNumOperands() == 1)
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether the body's result `index` is its accumulator plus a product of two
/// values that both vary.
static bool accumulatesProduct(linalg::LinalgOp op, unsigned index) {
  Block *body = op.getBlock();
  Operation *sum =
      skipCasts(body->getTerminator()->getOperand(index)).getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp, arith::OrIOp,
                       complex::AddOp>(sum))
    return false;

  Value accumulator = op.getRegionOutputArgs()[index];
  Value first = skipCasts(sum->getOperand(0));
  Value second = skipCasts(sum->getOperand(1));
  if (first != accumulator && second != accumulator)
    return false;
  Operation *product = (first == accumulator ? second : first).getDefiningOp();
  bool isProduct =
      isa<arith::OrIOp>(sum)
          ? isa_and_present<arith::AndIOp>(product)
          : isa_and_present<arith::MulFOp, arith::MulIOp, complex::MulOp>(
                product);
  return isProduct && llvm::all_of(product->getOperands(), [&](Value factor) {
           return factor.getParentBlock() == body &&
                  !matchPattern(factor, m_Constant());
         });
}

bool isContraction(linalg::LinalgOp op) {
  return op.getNumDpsInits() == 1 && op.getNumReductionLoops() > 0 &&
         accumulatesProduct(op, 0);
}

PerDevice iterationCount(linalg::LinalgOp op, Sizes &sizes) {
  Fact loops(op.getNumLoops(), nullptr);
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray()))
    for (auto [size, index] : llvm::zip(sizes.get(operand), map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index); loop && size)
        loops[loop.getPosition()] = size;
  return sizes.getArena().product(loops);
}

} // namespace serrate::report
