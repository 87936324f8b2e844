//===- IdlePools.h - Memory that sessions share between calls ---*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_IDLEPOOLS_H
#define SERRATE_LIB_EXECUTION_IDLEPOOLS_H

#include "Execution/Cluster.h"
#include "Runtime/Context.h"

#include <mutex>

namespace serrate {

/// Between calls a pool holds nothing, so the next call of any session can take
/// it. Two programs of one model then need no more memory than the larger.
class IdlePools {
public:
  static IdlePools &get();
  /// A session that ends may have been the one that needed so much.
  static std::shared_ptr<IdlePools> getForSession();

  void clear();
  void lend(const Contexts &contexts);
  void takeBack(const Contexts &contexts);

private:
  std::mutex mutex;
  llvm::SmallVector<runtime::BufferPool, 0> pools;
};

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_IDLEPOOLS_H
