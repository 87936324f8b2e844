//===- Locations.h - Source locations in words ------------------*- C++ -*-===//
//
// Importers name an argument with `loc("wte.weight")`, and an op after its
// module with `loc("layers.0.mlp"("model.py":155:0))`. Around that they put
// notes: what the user calls the op, and whether it is in a backward pass, as
// in `loc(fused<{op = "linear", phase = "backward"}>[...])`.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_IR_LOCATIONS_H
#define SERRATE_LIB_IR_LOCATIONS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"
#include "mlir/IR/Value.h"
#include "llvm/Support/Path.h"

namespace serrate {

/// The outermost name; empty if there is none.
inline llvm::StringRef nameOf(mlir::Location location) {
  if (llvm::isa<mlir::FileLineColRange>(location))
    return "";
  auto named = location->findInstanceOf<mlir::NameLoc>();
  return named ? named.getName().getValue() : "";
}

/// An importer's note on an op, such as its `phase`; empty if there is none.
inline llvm::StringRef noteOf(mlir::Location location, llvm::StringRef key) {
  if (llvm::isa<mlir::FileLineColRange>(location))
    return "";
  llvm::StringRef name;
  location->walk([&](mlir::Location part) {
    auto fused = llvm::dyn_cast<mlir::FusedLoc>(part);
    auto notes = llvm::dyn_cast_or_null<mlir::DictionaryAttr>(
        fused ? fused.getMetadata() : nullptr);
    if (auto note = notes ? notes.getAs<mlir::StringAttr>(key) : nullptr)
      name = note;
    return name.empty() ? mlir::WalkResult::advance()
                        : mlir::WalkResult::interrupt();
  });
  return name;
}

/// The user's own name for an op, such as `linear`; empty if there is none.
inline llvm::StringRef userOpOf(mlir::Location location) {
  return noteOf(location, "op");
}

/// `file:line:column`, without a column of 0; empty if there is no file.
inline std::string placeOf(mlir::Location location, bool withFolders = true) {
  auto place = location->findInstanceOf<mlir::FileLineColRange>();
  if (!place)
    return "";
  llvm::StringRef file = place.getFilename();
  std::string text(withFolders ? file : llvm::sys::path::filename(file));
  text += ":" + std::to_string(place.getStartLine());
  if (place.getStartColumn() != 0)
    text += ":" + std::to_string(place.getStartColumn());
  return text;
}

/// ` at model.mlir:12:5`, for a reason; empty if the place is unknown.
inline std::string atLine(mlir::Location location) {
  std::string place = placeOf(location, /*withFolders=*/false);
  return place.empty() ? "" : " at " + place;
}

/// ` in layers.0.mlp at model.py:155`, or as much of it as is known.
inline std::string at(mlir::Location location) {
  llvm::StringRef name = nameOf(location);
  return (name.empty() ? "" : " in " + name.str()) + atLine(location);
}

/// The argument's name, or else `argument 3`.
inline std::string describeArgument(mlir::BlockArgument argument) {
  llvm::StringRef name = nameOf(argument.getLoc());
  return name.empty() ? "argument " + std::to_string(argument.getArgNumber())
                      : name.str();
}

} // namespace serrate

#endif // SERRATE_LIB_IR_LOCATIONS_H
