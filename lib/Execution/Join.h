//===- Join.h - Putting a result together from its shards -------*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_JOIN_H
#define SERRATE_LIB_EXECUTION_JOIN_H

#include "Arrays/Array.h"
#include "Runtime/Signature.h"

#include <map>

namespace serrate {

/// An uninitialised array, for a caller to keep.
llvm::Expected<Array> allocateResult(const ArrayType &type);

/// The shape of a result, and each device's box of it, if its shards have these
/// shapes.
struct ResultBoxes {
  std::vector<int64_t> shape;
  std::vector<layout::Box> boxes;
};
llvm::Expected<ResultBoxes>
placeShards(const runtime::Port &port, int64_t deviceCount,
            llvm::function_ref<llvm::ArrayRef<int64_t>(int64_t)> shapeOn);

/// Errors read as the rest of a sentence that begins with the result's name.
class Joiner {
public:
  explicit Joiner(const runtime::Port &port) : port(port) {}

  /// Takes every device's shard, in order. A replica is checked, and not kept.
  llvm::Error add(int64_t device, Array shard);

  /// The result shares no memory with the shards.
  llvm::Expected<Array> join() const;

private:
  /// The combination of the terms that `device` and its group hold.
  llvm::Expected<Array> resolvePartial(int64_t device) const;

  const runtime::Port &port;
  std::map<int64_t, Array> shards;
};

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_JOIN_H
