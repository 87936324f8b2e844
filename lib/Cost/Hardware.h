//===- Hardware.h - How fast the devices and their network are --*- C++ -*-===//
//
// A hardware file holds what one device sustains, in flops, bytes and seconds:
//
//   {"flops": {"f32": 4e13, "bf16": 6e14},
//    "memory": {"size": 8e10, "bandwidth": 2e12},
//    "launch_overhead": 7e-6,
//    "network": [{"size": 8, "bandwidth": 3e11, "latency": 3e-5},
//                {"bandwidth": 5e10, "latency": 1e-4}]}
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_COST_HARDWARE_H
#define SERRATE_LIB_COST_HARDWARE_H

#include "mlir/IR/Types.h"
#include "llvm/Support/JSON.h"

#include <map>

namespace serrate {

/// The links within each block of `size` consecutive devices.
struct NetworkLevel {
  /// The last level joins all devices, whatever its size.
  std::optional<int64_t> size;
  double bandwidth = 0;
  double latency = 0;
};

inline constexpr llvm::StringLiteral defaultHardwareName = "h100";

/// Its figures are fixed like the others', so that no choice depends on the
/// machine. A plan's time is then estimated with those that were measured.
inline constexpr llvm::StringLiteral hostHardwareName = "host";

/// The `elementwiseFlops` that it takes the host's BLAS to rearrange an
/// element.
inline constexpr double hostPackingFlops = 6;

struct Hardware {
  /// Reads a built-in name or the text of a file, as `serrate.target` has them.
  static llvm::Expected<Hardware> parse(llvm::StringRef text);

  /// What `serrate.target` records for a user's choice, which may also be the
  /// path of a file. The IR thereby never depends on a file.
  static llvm::Expected<std::string> resolve(llvm::StringRef choice);

  /// As a hardware file has it.
  llvm::json::Value toJson() const;

  /// A type that is not listed has the rate of f32.
  double getContractionRate(mlir::Type element) const;

  std::string name;
  /// Per second in contractions, by the name of the operands' element type.
  std::map<std::string, double> flops;
  /// Per second in all other arithmetic.
  double elementwiseFlops = 0;
  double memorySize = 0;
  double memoryBandwidth = 0;
  double launchOverhead = 0;
  /// The smallest and fastest level comes first.
  std::vector<NetworkLevel> network;
};

} // namespace serrate

#endif // SERRATE_LIB_COST_HARDWARE_H
