//===- Shards.h - Who holds which part of a tensor --------------*- C++ -*-===//

#ifndef SERRATE_REPORT_SHARDS_H
#define SERRATE_REPORT_SHARDS_H

#include "Layout/Cut.h"

#include "llvm/Support/raw_ostream.h"

#include <string>

namespace serrate::report {

/// A dense tensor on a mesh: what `serrate layout` reports.
struct TensorLayout {
  std::vector<int64_t> shape;
  std::vector<std::string> axisNames;
  std::vector<int64_t> axisSizes;
  /// One for each dimension.
  std::vector<layout::Cut> cuts;
  /// In the notation that the user chose.
  std::string sharding;
};

/// Writes a table of the shards and, for one or two dimensions, a picture.
void writeText(const TensorLayout &tensor, llvm::raw_ostream &os);
void writeJson(const TensorLayout &tensor, llvm::raw_ostream &os);

} // namespace serrate::report

#endif // SERRATE_REPORT_SHARDS_H
