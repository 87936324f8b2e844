//===- Target.cpp - The syntax of `serrate.target` ------------------------===//

#include "IR/Target.h"

#include "llvm/Support/FormatVariadic.h"

#include "serrate/IR/Ops.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;

namespace serrate {

std::string SharedOption::getField() const {
  std::string field = flag.str();
  llvm::replace(field, '-', '_');
  return field;
}

static constexpr std::array<StringRef, 5> byteUnits{"", "k", "M", "G", "T"};

llvm::Expected<double> parseMemoryLimit(StringRef text) {
  StringRef number = text.trim();
  double scale = 1, count = 0;
  if (number.consume_back_insensitive("B")) {
    double base = number.consume_back_insensitive("i") ? 1024 : 1000;
    for (size_t power = 1; power < byteUnits.size() && scale == 1; ++power)
      if (number.consume_back_insensitive(byteUnits[power]))
        scale = std::pow(base, power);
  }
  if (number.rtrim().getAsDouble(count) || !std::isfinite(count) ||
      count * scale < 1)
    return llvm::createStringError("the memory limit '" + text +
                                   "' must be a positive number of bytes, or "
                                   "have a unit, as in 80GB or 1.5GiB");
  return std::floor(count * scale);
}

std::optional<double> findMemoryLimit(Operation *module) {
  auto given = getOption<StringAttr>(module, "memory_limit");
  return given ? llvm::expectedToOptional(parseMemoryLimit(given))
               : std::nullopt;
}

bool isSwitchedOn(Operation *module, StringRef field) {
  auto flag = getOption<BoolAttr>(module, field);
  return flag ? flag.getValue() : getOption<UnitAttr>(module, field) != nullptr;
}

std::string formatSeconds(double seconds) {
  if (seconds >= 1 || seconds == 0)
    return llvm::formatv("{0:F1} s", seconds);
  return seconds >= 1e-3 ? llvm::formatv("{0:F1} ms", seconds * 1e3).str()
                         : llvm::formatv("{0:F1} us", seconds * 1e6).str();
}

std::string formatBytes(double bytes) {
  size_t power = 0;
  for (; bytes >= 1000 && power + 1 < byteUnits.size(); ++power)
    bytes /= 1000;
  // A quotient may be a little above its true value.
  double hundredths = std::ceil(bytes * 100 - 1e-9);
  return power == 0
             ? llvm::formatv("{0:F0} bytes", bytes).str()
             : llvm::formatv("{0:F2} {1}B", hundredths / 100, byteUnits[power])
                   .str();
}

double readAxisCost(Attribute attr) {
  if (auto integer = dyn_cast<IntegerAttr>(attr))
    return integer.getValue().signedRoundToDouble();
  auto real = dyn_cast<FloatAttr>(attr);
  return real ? real.getValueAsDouble() : 0;
}

static constexpr std::array<StringRef, 3> optionalOps{"attention", "route",
                                                      "sort"};

bool targetHasOp(Operation *module, StringRef name) {
  auto list = getOption<ArrayAttr>(module, "ops");
  return list && llvm::is_contained(list.getAsValueRange<StringAttr>(), name);
}

void allowAllOps(Operation *module) {
  NamedAttrList fields(module->getAttrOfType<DictionaryAttr>(targetAttrName));
  if (!fields.get("ops"))
    fields.set("ops", Builder(module).getStrArrayAttr(optionalOps));
  module->setAttr(targetAttrName, fields.getDictionary(module->getContext()));
}

static LogicalResult verifyOps(Attribute attr, ErrorEmitter emitError) {
  auto list = dyn_cast<ArrayAttr>(attr);
  if (!list)
    return emitError() << "'ops' must be an array of strings";
  for (Attribute entry : list)
    if (auto name = dyn_cast<StringAttr>(entry);
        !name || !llvm::is_contained(optionalOps, name.getValue()))
      return emitError() << "unknown op " << entry << "; a target may list "
                         << llvm::join(optionalOps, ", ");
  return success();
}

static LogicalResult verifyCollectives(Attribute attr, ErrorEmitter emitError) {
  auto list = dyn_cast<ArrayAttr>(attr);
  if (!list)
    return emitError() << "'collectives' must be an array of strings";
  SmallVector<StringRef> names;
  for (unsigned kind = 0; kind <= getMaxEnumValForCollectiveKind(); ++kind)
    names.push_back(stringifyCollectiveKind(static_cast<CollectiveKind>(kind)));
  for (Attribute entry : list) {
    auto name = dyn_cast<StringAttr>(entry);
    if (!name || !llvm::is_contained(names, name.getValue()))
      return emitError() << "unknown collective " << entry << "; there are "
                         << llvm::join(names, ", ");
  }
  return success();
}

static LogicalResult verifyCosts(ModuleOp module, Attribute attr,
                                 ErrorEmitter emitError) {
  auto costs = dyn_cast<DictionaryAttr>(attr);
  if (!costs)
    return emitError()
           << "'axis_costs' must be a dictionary, such as {data = 4.0}";
  for (NamedAttribute cost : costs) {
    if (llvm::none_of(module.getOps<MeshOp>(), [&](MeshOp mesh) {
          return mesh.getAxisNamesAttr() &&
                 llvm::is_contained(mesh.getAxisNames(), cost.getName());
        }))
      return emitError() << "no mesh has the axis " << cost.getName();
    double value = readAxisCost(cost.getValue());
    if (!std::isfinite(value) || value <= 0)
      return emitError() << "the cost of " << cost.getName()
                         << " must be a positive number";
  }
  return success();
}

LogicalResult verifyTarget(Operation *module, Attribute attr,
                           ErrorEmitter emitError) {
  auto fields = dyn_cast<DictionaryAttr>(attr);
  if (!fields || !isa<ModuleOp>(module))
    return emitError() << "expected a dictionary, on the module";
  auto options = llvm::map_to_vector(
      sharedOptions, [](const SharedOption &each) { return each.getField(); });
  for (NamedAttribute field : fields) {
    StringAttr name = field.getName();
    auto *option = llvm::find(options, name.getValue());
    bool isOption = option != options.end();
    if (name == "collectives") {
      if (failed(verifyCollectives(field.getValue(), emitError)))
        return failure();
    } else if (name == "ops") {
      if (failed(verifyOps(field.getValue(), emitError)))
        return failure();
    } else if (name == "axis_costs") {
      if (failed(
              verifyCosts(cast<ModuleOp>(module), field.getValue(), emitError)))
        return failure();
    } else if (isOption &&
               !sharedOptions[option - options.begin()].valueName.empty()) {
      if (!isa<StringAttr>(field.getValue()))
        return emitError() << name << " must be a string";
    } else if (!isOption && name != "schedules" && name != "static_shapes" &&
               name != "strict") {
      return emitError() << "unknown field " << name
                         << "; there are collectives, ops, axis_costs, "
                         << llvm::join(options, ", ")
                         << ", schedules, static_shapes and strict";
    } else if (!isa<UnitAttr, BoolAttr>(field.getValue())) {
      return emitError() << name << " takes no value, or true or false";
    }
  }
  return success();
}

} // namespace serrate
