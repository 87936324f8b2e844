//===- CheckOffsets.cpp - Validating offsets on the CPU -------------------===//

#include "Runtime/Cpu/Machine.h"
#include "Runtime/Kernels/Fault.h"
#include "Runtime/Kernels/Targets.h"

namespace serrate::runtime::cpu {

template <typename T>
SERRATE_SHARED static bool decreasesAnywhere(const Indices &offsets) {
  const auto *entries = static_cast<const T *>(offsets.data);
  T decreases = 0;
  for (int64_t i = 1; i < offsets.count; ++i)
    decreases |= entries[i] < entries[i - 1] ? 1 : 0;
  return decreases != 0;
}

SerrateStatus run(SerrateContext &context, const OffsetCheck &check) {
  int64_t count = check.offsets.count;
  if (count == 0)
    return SERRATE_OK;
  bool decreases =
      withIsa(Machine::of(context).isa, [&](auto) SERRATE_ALWAYS_INLINE {
        return check.offsets.isWide ? decreasesAnywhere<int64_t>(check.offsets)
                                    : decreasesAnywhere<int32_t>(check.offsets);
      });
  // Sorted offsets are in range if their ends are.
  if (!decreases && !findFault(check, 0) && !findFault(check, count - 1) &&
      check.maxLength >= check.limit)
    return SERRATE_OK;
  for (int64_t i = 0; i < count; ++i)
    if (Fault fault = findFault(check, i))
      return report(context, fault);
  return SERRATE_OK;
}

} // namespace serrate::runtime::cpu
