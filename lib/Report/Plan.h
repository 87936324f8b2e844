//===- Plan.h - What a partitioned program will cost ------------*- C++ -*-===//

#ifndef SERRATE_REPORT_PLAN_H
#define SERRATE_REPORT_PLAN_H

#include "Cost/ProgramCost.h"
#include "Report/Details.h"
#include "serrate/IR/Notation.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace serrate::report {

struct Provenance;

using Shape = std::vector<std::optional<int64_t>>;

/// An argument or a result. A scalar has no dimensions.
struct PlannedValue {
  std::string elementType;
  Shape shape;
  /// The largest size of each dimension on any device.
  Shape localShape;
  /// Whether `localShape` takes jagged shards to be evenly filled.
  bool isEstimate = false;
  std::string sharding;
  /// Empty if it has none.
  std::string name;
};

struct PlannedCollective {
  std::string kind;
  std::vector<std::string> axes;
  int64_t groupSize = 1;
  /// The local type of each result.
  std::vector<std::string> types;
  std::optional<int64_t> count = 0;
  /// Over all `count` times, from the plan's busiest device.
  Communication communication;
  std::string location;
  std::string reason;
  /// Empty outside any.
  std::string module;
  Phase phase = Phase::None;
};

struct Remark {
  std::string location;
  std::string message;
};

/// Holds no IR, so it outlives the program. Figures are for one execution, each
/// on the device where it is largest.
struct Plan {
  std::vector<std::string> axisNames;
  std::vector<int64_t> axisSizes;
  std::vector<PlannedValue> arguments;
  std::vector<PlannedValue> results;
  /// In the order of first execution.
  std::vector<PlannedCollective> collectives;
  /// What the passes said; left to the caller, who ran them.
  std::vector<Remark> remarks;
  Communication communication;
  Figure contractionFlops;
  /// The same with all padding computed; left to the caller too.
  Figure paddedFlops;
  Figure peakBytes, expectedPeakBytes;
  /// Estimates for `hardware`: of all the time, of the computing, and of the
  /// communication that runs beside that.
  Figure seconds, computeSeconds, hiddenSeconds;
  Hardware hardware;
  /// Whether dynamic sizes were taken from `serrate.example_shape`.
  bool isAtExampleShapes = false;
  /// Whether the target asks for a search.
  bool isSearched = false;
  Details details;
};

/// Describes a partitioned function that has a body, with the costs that
/// `model` gives. With its provenance, the plan has phases and can have
/// details.
Plan makePlan(mlir::FunctionOpInterface function, const CostModel &model,
              Notation notation, const Provenance *provenance = nullptr,
              bool isDetailed = false);

/// `file:line:column`, or else the location's name, or else `unknown`.
std::string describeLocation(mlir::Location location);

void writeText(const Plan &plan, llvm::raw_ostream &os);
void writeJson(const Plan &plan, llvm::raw_ostream &os);

} // namespace serrate::report

#endif // SERRATE_REPORT_PLAN_H
