//===- Join.h - Putting a result together from its shards -------*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_JOIN_H
#define SERRATE_LIB_EXECUTION_JOIN_H

#include "Arrays/Array.h"
#include "Runtime/Signature.h"

#include <map>

namespace serrate {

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
