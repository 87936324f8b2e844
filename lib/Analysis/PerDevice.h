//===- PerDevice.h - Integers that differ between devices -------*- C++ -*-===//

#ifndef SERRATE_REPORT_PERDEVICE_H
#define SERRATE_REPORT_PERDEVICE_H

#include "Layout/Mesh.h"

#include "llvm/ADT/ArrayRef.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <functional>
#include <map>
#include <optional>
#include <set>

namespace serrate {

/// One integer for each device, stored only along the mesh axes on which it
/// varies: on a 2x3 mesh, the first coordinate is `{stride = 3, {0, 1}}`.
struct DeviceTable {
  int64_t stride = 1;
  std::vector<int64_t> values;
  /// Whether it assumes that jagged shards are evenly filled.
  bool isEstimate = false;
  int64_t largest = 0;

  int64_t on(int64_t device) const {
    return values[device / stride % values.size()];
  }
  auto operator<=>(const DeviceTable &) const = default;
};

/// Equal tables have one address. Null is a value that no plan can know.
using PerDevice = const DeviceTable *;

/// The value, if it is certain and the same on every device.
std::optional<int64_t> uniformValue(PerDevice value);

/// Owns the tables, and computes each once however many ops ask for it, so that
/// the time to plan is the program's size plus the mesh's, not their product.
class PerDeviceArena {
public:
  /// Computes one device's result from that device's operands.
  using Function = llvm::function_ref<std::optional<int64_t>(
      int64_t device, llvm::ArrayRef<int64_t> operands)>;

  PerDevice constant(int64_t value);
  PerDevice asEstimate(PerDevice value);
  PerDevice product(llvm::ArrayRef<PerDevice> factors);

  /// Applies `function` on every device. `identity` must determine it, and it
  /// may read the device's coordinates only on `axes`. The result is unknown if
  /// an operand is, or if `function` fails anywhere.
  PerDevice map(llvm::ArrayRef<const void *> identity,
                llvm::ArrayRef<PerDevice> operands, layout::AxesRef axes,
                Function function);

  bool hasEstimates() const {
    return llvm::any_of(tables, std::mem_fn(&DeviceTable::isEstimate));
  }

  /// How many entries have been computed so far.
  int64_t work() const { return entries; }
  void addWork(int64_t amount) { entries += amount; }

private:
  PerDevice intern(DeviceTable table);
  PerDevice tabulate(llvm::ArrayRef<PerDevice> operands, layout::AxesRef axes,
                     Function function);

  std::set<DeviceTable> tables;
  std::map<std::vector<const void *>, PerDevice> results;
  int64_t entries = 0;
};

} // namespace serrate

#endif // SERRATE_REPORT_PERDEVICE_H
