//===- UndoLog.h - What a device has overwritten so far ---------*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_UNDOLOG_H
#define SERRATE_LIB_EXECUTION_UNDOLOG_H

#include "Runtime/StridedCopy.h"

#include <cstddef>
#include <memory>
#include <vector>

namespace serrate {

class UndoLog {
public:
  /// Copies a box, as `serrate_keep_old_entries` describes it. False if there
  /// is no memory for that.
  bool keep(void *first, const int64_t *box);
  /// Puts all back, the latest first.
  void undo() const;

private:
  struct KeptBox {
    void *place;
    std::unique_ptr<std::byte[]> entries;
    int64_t elementBytes;
    /// From `entries` to `place`.
    std::vector<runtime::CopyDimension> loops;
  };
  std::vector<KeptBox> boxes;
};

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_UNDOLOG_H
