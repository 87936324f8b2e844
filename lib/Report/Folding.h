//===- Folding.h - One row for the layers of a model ------------*- C++ -*-===//

#ifndef SERRATE_REPORT_FOLDING_H
#define SERRATE_REPORT_FOLDING_H

#include "Report/Plan.h"

namespace serrate::report {

/// A table with no more rows than this is not folded.
inline constexpr size_t maxUnfoldedRows = 16;

/// Whether any argument has a name, or any collective a module.
bool hasNames(const Plan &plan);

/// Texts that differ only in their numbers have the same mask.
std::string maskNumbers(llvm::StringRef text);

/// One text for several with the same mask, as in `layers.{0..79}.weight`.
std::string foldNumbers(llvm::ArrayRef<llvm::StringRef> texts);

/// The rows with each key, in the order of first appearance. Unless `folds`, or
/// if there are few rows, each is alone.
std::vector<std::vector<size_t>>
groupRows(size_t count, bool folds,
          llvm::function_ref<std::string(size_t)> getKey);

/// Keys that `from_torch` takes, each with a sharding, for all arguments that
/// have dimensions. Layers that lie alike share a key, as in `layers.*.weight`.
std::vector<std::pair<std::string, std::string>>
listPlacements(const Plan &plan);

struct CollectiveGroup {
  /// Their counts and bytes added up, and their modules and reasons folded.
  PlannedCollective total;
  std::vector<size_t> members;
};

/// Groups the collectives that are alike but for the numbers in their modules
/// and reasons. In a plan without names, their locations may differ too, and
/// so may their phases unless `keepsPhases`.
std::vector<CollectiveGroup> groupCollectives(const Plan &plan, bool folds,
                                              bool keepsPhases = false);

} // namespace serrate::report

#endif // SERRATE_REPORT_FOLDING_H
