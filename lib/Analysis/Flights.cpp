//===- Flights.cpp - Collectives that go on beside later ops --------------===//

#include "Analysis/Flights.h"

#include "Analysis/Contraction.h"
#include "serrate/IR/Ops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace serrate {

bool groundsFlights(Operation *op) {
  bool hasOwnBlocks = op->getNumRegions() > 0 &&
                      !isa<linalg::LinalgOp, AttentionOp, tensor::PadOp>(op);
  return hasOwnBlocks || !op->getNextNode() || isa<CallOpInterface>(op);
}

bool Flights::takesOff(Operation *op) {
  return isa<CollectiveOpInterface>(op) && op->hasAttr(inFlightAttrName);
}

size_t Flights::landBefore(Operation *op) {
  bool starts = takesOff(op);
  size_t landed = 0;
  if (!flights.empty()) {
    bool grounds =
        groundsFlights(op) || (!starts && isa<CollectiveOpInterface>(op));
    bool contracts = !grounds && isContraction(op);
    for (auto [at, flight] : llvm::enumerate(flights)) {
      auto isUser = [&](Operation *user) { return op->isAncestor(user); };
      if (grounds || flight.second == 0 ||
          llvm::any_of(flight.first->getUsers(), isUser))
        landed = at + 1;
      flight.second -= contracts ? 1 : 0;
    }
    flights.erase(flights.begin(),
                  flights.begin() + static_cast<ptrdiff_t>(landed));
  }
  if (starts)
    flights.emplace_back(
        op, op->getAttrOfType<IntegerAttr>(inFlightAttrName).getInt());
  return landed;
}

} // namespace serrate
