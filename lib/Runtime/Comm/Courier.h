//===- Courier.h - Collectives that run beside the computing ----*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_COMM_COURIER_H
#define SERRATE_LIB_RUNTIME_COMM_COURIER_H

#include "serrate/Runtime/Runtime.h"

#include <functional>
#include <memory>

namespace serrate::runtime {

/// Runs collectives in the order of their starts, while its caller goes on.
class SERRATE_EXPORT Courier {
public:
  using Job = std::function<SerrateStatus(SerrateContext &)>;

  virtual ~Courier();

  /// Tickets increase. The job's buffers must stay until it has been awaited.
  virtual SerrateStatus start(SerrateContext &context, int64_t ticket,
                              Job job) = 0;
  /// What the caller does next comes after all jobs up to this ticket. If one
  /// of them has failed, so has `context` now.
  virtual SerrateStatus await(SerrateContext &context,
                              int64_t ticket = INT64_MAX) = 0;
};

/// For host memory. Its thread starts with the first job.
SERRATE_EXPORT std::unique_ptr<Courier> createThreadCourier();

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_COMM_COURIER_H
