//===- Routes.h - Entries whose destination is data -------------*- C++ -*-===//
//
// A device sorts its keys, which groups them by owner and brings repeats
// together; see IR/KeyRuns.h.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RULES_ROUTES_H
#define SERRATE_LIB_RULES_ROUTES_H

#include "IR/KeyRuns.h"
#include "Sharding/DeviceBuilder.h"

namespace serrate {

inline constexpr llvm::StringLiteral routeStrategy = "route";

/// The strategy of a lookup whose ids lie along the axes of its table's factor.
inline Strategy offerRoute(unsigned factor) {
  return {routeStrategy,         {factor},
          /*sharesAxes=*/true,   /*needsSharedAxes=*/true,
          /*savesMemory=*/false, /*followsData=*/true};
}

/// Adds the counts and then one route for each of `bytes`, which is all that a
/// device routes. What goes to itself is not sent.
void addRouteCosts(StrategyCosts &costs, llvm::ArrayRef<Axis> axes,
                   llvm::ArrayRef<double> bytes);

/// What a count that comes from the data can't exceed. A plan expects the
/// bound divided by `shares`.
struct CountBound {
  mlir::OpFoldResult most;
  int64_t shares = 1;
};

/// The entries of some dimensions of a tensor, on all devices together.
CountBound countEntries(DeviceForm &form, mlir::Value original,
                        llvm::ArrayRef<int64_t> dims);

/// How many rows a device sends to each of a group, and gets from each.
struct Route {
  /// Each of `posts` says where the rows for each device begin, and ends in
  /// their number. The counts of all travel together.
  static llvm::SmallVector<Route, 2>
  open(DeviceBuilder &emit, llvm::ArrayRef<Axis> axes, mlir::ValueRange posts,
       llvm::ArrayRef<std::pair<CountBound, CountBound>> sentAndReceived);

  mlir::Value forth(DeviceBuilder &emit, llvm::ArrayRef<Axis> axes,
                    mlir::Value rows) const {
    return emit.route(rows, axes, sent, received, receivedTotal);
  }
  /// For one answer to each row that has arrived.
  mlir::Value back(DeviceBuilder &emit, llvm::ArrayRef<Axis> axes,
                   mlir::Value rows) const {
    return emit.route(rows, axes, received, sent, sentTotal);
  }

  /// These two let `DeviceBuilder::once` keep it.
  void appendTo(Expander::Values &values) const {
    values.append({sent, received, sentTotal, receivedTotal});
  }
  static Route takeFrom(Expander::Values &values) {
    Route route;
    for (mlir::Value *each :
         {&route.receivedTotal, &route.sentTotal, &route.received, &route.sent})
      *each = values.pop_back_val();
    return route;
  }

  mlir::Value sent, received, sentTotal, receivedTotal;
};

/// Where each piece of a cut begins, and then `size`; all times `scale`.
mlir::Value listPieceBounds(DeviceBuilder &emit, const DimCut &cut,
                            mlir::OpFoldResult size, mlir::OpFoldResult scale);

/// The local forms of `serrate.gather` and `serrate.scatter` that route along
/// the first dimension that is indexed. `indices` are local along the others.
mlir::Value routeGather(GatherOp op, DeviceForm &form,
                        mlir::ValueRange indices);
mlir::Value routeScatter(ScatterOp op, DeviceForm &form,
                         mlir::ValueRange indices);

} // namespace serrate

#endif // SERRATE_LIB_RULES_ROUTES_H
