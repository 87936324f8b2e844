//===- HostCall.cpp - Ops that the caller of a program computes -----------===//

#include "Runtime/HostCall.h"

#include "Runtime/Context.h"

SerrateStatus serrate_call_host(SerrateContext *context, int64_t number,
                                const char *name, int64_t operandCount,
                                int64_t resultCount,
                                serrate::runtime::HostTensor *tensors) {
  if (!context->hostFunction)
    return context->fail(SERRATE_UNSUPPORTED,
                         std::string(name) +
                             " is an opaque op, which only the Python program "
                             "that imported it can run");
  std::span all(tensors, operandCount + resultCount);
  return context->hostFunction(number, all.first(operandCount),
                               all.last(resultCount));
}
