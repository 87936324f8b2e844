//===- HostCalls.cpp - Opaque ops, as functions of arrays -----------------===//

#include "Execution/HostCalls.h"

#include "Execution/Session.h"
#include "Runtime/Context.h"
#include "Runtime/StridedCopy.h"

using namespace llvm;
using namespace serrate;
using runtime::HostTensor;

/// Copies a result into the device's own memory.
static Error takeResult(SerrateContext &context, const StridedArray &given,
                        HostTensor &result) {
  const ArrayType &type = given.type;
  std::optional<int64_t> bytes = type.getBytes();
  if (type.element != result.element || std::ssize(type.shape) != result.rank ||
      !bytes)
    return makeError("an opaque op gave {0}, but its type says {1} of rank {2}",
                     type.toString(),
                     getDtypeName(static_cast<int32_t>(result.element)),
                     result.rank);
  result.data = serrate_allocate(&context, *bytes);
  if (!result.data)
    return createStringError(context.message);
  copy(type.shape, result.shape);
  std::vector<runtime::CopyDimension> loops(result.rank);
  int64_t stride = 1;
  for (size_t dim = loops.size(); dim-- > 0; stride *= type.shape[dim])
    loops[dim] = {type.shape[dim], stride, given.strides[dim]};
  if (*bytes > 0)
    runtime::copyStrided(result.data, given.data.get(), type.getElementBytes(),
                         loops);
  return Error::success();
}

static Error callHost(SerrateContext &context, const HostOps &ops,
                      int64_t number, std::span<const HostTensor> operands,
                      std::span<HostTensor> results) {
  std::vector<Array> copies;
  for (const HostTensor &operand : operands) {
    ArrayType type{static_cast<SerrateElementType>(operand.element),
                   {operand.shape, operand.shape + operand.rank}};
    if (Error error =
            Array::copyOf(type, operand.data).moveInto(copies.emplace_back()))
      return error;
  }
  Expected<std::vector<StridedArray>> given =
      ops(context.deviceIndex, context.deviceCount, number, std::move(copies));
  if (!given)
    return given.takeError();
  if (given->size() != results.size())
    return makeError("an opaque op gave {0} results, but its type says {1}",
                     given->size(), results.size());
  for (auto [array, result] : zip_equal(*given, results))
    if (Error error = takeResult(context, array, result))
      return error;
  return Error::success();
}

void serrate::setHostOps(SerrateContext &context, HostOps ops) {
  context.hostFunction = nullptr;
  if (ops)
    context.hostFunction =
        [&context, ops = std::move(ops)](int64_t number, auto operands,
                                         auto results) -> SerrateStatus {
      if (Error error = callHost(context, ops, number, operands, results))
        return context.fail(SERRATE_INVALID_ARGUMENT,
                            toString(std::move(error)));
      return SERRATE_OK;
    };
}
