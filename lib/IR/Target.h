//===- Target.h - The syntax of `serrate.target` ----------------*- C++ -*-===//

#ifndef SERRATE_LIB_IR_TARGET_H
#define SERRATE_LIB_IR_TARGET_H

#include "serrate/IR/Sharding.h"

namespace serrate {

inline constexpr llvm::StringLiteral targetAttrName = "serrate.target";

/// An option of every entry: a flag of `serrate plan`, `run` and `compile`, an
/// option of `--serrate-spmd`, and a keyword of the `from_*` functions. Its
/// value is recorded in `serrate.target`, where any pass can read it.
struct SharedOption {
  llvm::StringLiteral flag;
  /// What help calls its value; empty for a switch, which has none.
  llvm::StringLiteral valueName;
  llvm::StringLiteral help;

  /// The name of its field and of its keyword, with `_` for `-`.
  std::string getField() const;
};

inline constexpr SharedOption sharedOptions[] = {
    {"hardware", "NAME", "h100 (the default), a100, host or a JSON file"},
    {"lift-constants", "BYTES",
     "Hold only shards of split constants of this size or more"},
    {"memory-limit", "SIZE", "The most that a device may hold, such as 80GB"},
    {"search", "", "Choose all undecided shardings for the least time"},
    {"keep-padding", "", "Compute even the padding that no result needs"},
    {"balance", "", "Deal jagged rows out to the devices by their work"},
};

/// A field of a module's target, or null.
template <typename Attr>
Attr getOption(mlir::Operation *module, llvm::StringRef field) {
  auto fields = module->getAttrOfType<mlir::DictionaryAttr>(targetAttrName);
  return fields ? fields.getAs<Attr>(field) : Attr();
}

bool isSwitchedOn(mlir::Operation *module, llvm::StringRef field);

/// Whether the module's target lists the op among its `ops`, by its short name.
bool targetHasOp(mlir::Operation *module, llvm::StringRef name);
/// Lists all such ops, as Serrate's own back ends can run them, unless the
/// target has a list of its own.
void allowAllOps(mlir::Operation *module);

mlir::LogicalResult verifyTarget(mlir::Operation *module, mlir::Attribute attr,
                                 ErrorEmitter emitError);

/// A number of bytes, which may have a unit such as `GB` or `GiB`.
llvm::Expected<double> parseMemoryLimit(llvm::StringRef text);

/// That of the module's target, unless it has none or a malformed one.
std::optional<double> findMemoryLimit(mlir::Operation *module);

/// As in "12.3 ms".
std::string formatSeconds(double seconds);

/// With a decimal unit. It rounds up, so that the text will do as a limit.
std::string formatBytes(double bytes);

/// Reads an entry of `axis_costs`. It is zero if the attribute is no number.
double readAxisCost(mlir::Attribute attr);

} // namespace serrate

#endif // SERRATE_LIB_IR_TARGET_H
