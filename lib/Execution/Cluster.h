//===- Cluster.h - The devices of a run, and their processes ----*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_CLUSTER_H
#define SERRATE_LIB_EXECUTION_CLUSTER_H

#include "Arrays/Array.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace serrate {

struct ContextDeleter {
  void operator()(SerrateContext *context) const {
    serrate_destroy_context(context);
  }
};
using Contexts = std::vector<std::unique_ptr<SerrateContext, ContextDeleter>>;

/// Every process makes the same calls in the same order.
class Cluster {
public:
  virtual ~Cluster();

  /// Whether this is the one process that gets results, and reports.
  virtual bool isRoot() const = 0;

  /// The contexts of this process's devices, in order.
  virtual llvm::Expected<Contexts> createContexts(int64_t deviceCount,
                                                  int64_t threadsPerDevice) = 0;

  /// Gives every process the error of the first that has one.
  virtual llvm::Error agree(llvm::Error own) = 0;

  /// Takes one array for each of this process's devices, and shows the root all
  /// of them in the devices' order, up to the first error. Only the root fails.
  using Collector = llvm::function_ref<llvm::Error(int64_t device, Array)>;
  virtual llvm::Error collect(llvm::ArrayRef<Array> own,
                              Collector collector) = 0;
};

/// Every device is a thread of this process.
std::unique_ptr<Cluster> createThreadCluster();

/// Every MPI rank is a device. MPI is initialised for as long as this lives,
/// which a process can do only once.
llvm::Expected<std::unique_ptr<Cluster>> createMpiCluster();

/// Calls `body` with each of `count` numbers, on a thread for each. If the
/// system can't start that many, it is not called at all.
llvm::Error runOnThreads(size_t count, llvm::function_ref<void(size_t)> body);

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_CLUSTER_H
