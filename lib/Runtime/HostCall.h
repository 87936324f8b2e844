//===- HostCall.h - Ops that the caller of a program computes ---*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_HOSTCALL_H
#define SERRATE_LIB_RUNTIME_HOSTCALL_H

#include "serrate/Runtime/Runtime.h"

#include <functional>
#include <span>

namespace serrate::runtime {

/// A contiguous tensor. Generated code writes these as eight-byte fields.
struct HostTensor {
  /// A SerrateElementType.
  int64_t element;
  int64_t rank;
  int64_t *shape;
  void *data;
};

/// Fills in the shape of each result, and its data from serrate_allocate.
using HostFunction = std::function<SerrateStatus(
    int64_t number, std::span<const HostTensor> operands,
    std::span<HostTensor> results)>;

} // namespace serrate::runtime

/// Runs the context's host function. `tensors` are the operands, and then the
/// results. No compiled library calls this, so it is not part of the ABI.
extern "C" SERRATE_EXPORT SerrateStatus serrate_call_host( // NOLINT(*-naming)
    SerrateContext *context, int64_t number, const char *name,
    int64_t operandCount, int64_t resultCount,
    serrate::runtime::HostTensor *tensors);

#endif // SERRATE_LIB_RUNTIME_HOSTCALL_H
