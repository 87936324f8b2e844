//===- ForeignAnnotations.cpp - Shardings of other systems ----------------===//

#include "IR/ForeignAnnotations.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace serrate {

bool isForeignAnnotation(StringRef name) {
  auto [dialect, rest] = name.split('.');
  // `mesh` is the earlier name of the `shard` dialect.
  if (llvm::is_contained({"sdy", "shard", "mesh"}, dialect))
    return !rest.empty();
  // These also hold much that has nothing to do with sharding.
  if (llvm::is_contained({"mhlo", "stablehlo", "xla", "tf"}, dialect))
    return rest.contains_insensitive("sharding") || rest.starts_with("sdy.");
  return name == "_XlaSharding";
}

StringRef getReplacementAdvice(StringRef name) {
  if (name.ends_with(".mesh") || name.ends_with(".grid") ||
      name.ends_with(".meshes"))
    return "declare the devices with 'serrate.mesh @mesh <data = 2>' instead";
  return "instead, write '{serrate.sharding = #serrate.sharding<@mesh, "
         "[{data}, {}]>}' on an argument or a result, and 'serrate.constrain' "
         "on any other value";
}

namespace {

class AnnotationFinder {
public:
  void visit(Operation *op) {
    if (seenOps.insert(op->getName()).second)
      check(op->getName().getStringRef(), op->getLoc());
    check(op->getRawDictionaryAttrs(), op->getLoc());
    if (op->getNumRegions() == 0)
      return;
    auto function = dyn_cast<FunctionOpInterface>(op);
    if (!function)
      return;
    for (unsigned index : llvm::seq(function.getNumArguments()))
      check(function.getArgAttrDict(index),
            function.isExternal() ? op->getLoc()
                                  : function.getArgument(index).getLoc(),
            " on argument " + Twine(index));
    for (unsigned index : llvm::seq(function.getNumResults()))
      check(function.getResultAttrDict(index), op->getLoc(),
            " on result " + Twine(index));
  }

  bool hasFound() const { return !reported.empty(); }

private:
  void check(StringRef name, Location location, const Twine &place = "") {
    if (isForeignAnnotation(name) && reported.insert(name).second)
      emitError(location) << "Serrate can't read '" << name << "'" << place
                          << ", another system's annotation; "
                          << getReplacementAdvice(name);
  }

  void check(DictionaryAttr attributes, Location location,
             const Twine &place = "") {
    if (!attributes)
      return;
    for (NamedAttribute attr : attributes) {
      // JAX writes an empty string for a sharding that it leaves open.
      if (auto text = dyn_cast<StringAttr>(attr.getValue());
          text && text.empty())
        continue;
      if (seenAttrs.insert(attr.getName()).second)
        check(attr.getName().strref(), location, place);
      // Shardy's annotations travel through XLA inside this one.
      if (attr.getName() == "mhlo.frontend_attributes")
        check(dyn_cast<DictionaryAttr>(attr.getValue()), location, place);
    }
  }

  /// Each name is read once, since a model repeats a few of them many times.
  DenseSet<OperationName> seenOps;
  DenseSet<StringAttr> seenAttrs;
  llvm::StringSet<> reported;
};

} // namespace

LogicalResult refuseForeignAnnotations(const OpList &ops) {
  bool mayBeAnywhere = llvm::any_of(ops.attributeNames, [](StringAttr name) {
    return isForeignAnnotation(name) || name == "mhlo.frontend_attributes";
  });
  llvm::BitVector suspects = ops.select([&](OperationName name) {
    return mayBeAnywhere || isForeignAnnotation(name.getStringRef()) ||
           name.hasInterface<FunctionOpInterface>();
  });
  AnnotationFinder finder;
  for (auto [op, name] : ops.entries)
    if (suspects[name])
      finder.visit(op);
  return failure(finder.hasFound());
}

} // namespace serrate
