//===- Notation.cpp - Shardings as other systems write them ---------------===//

#include "serrate/IR/Notation.h"

#include "IR/Syntax.h"
#include "Layout/Placements.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace serrate {

std::optional<Notation> symbolizeNotation(StringRef name) {
  return llvm::StringSwitch<std::optional<Notation>>(name)
      .Case("serrate", Notation::Serrate)
      .Case("dtensor", Notation::DTensor)
      .Case("paddle", Notation::Paddle)
      .Case("jax", Notation::Jax)
      .Default(std::nullopt);
}

static bool isExpressible(const Sharding &sharding, const Mesh &mesh,
                          Notation notation) {
  auto isWholeAxis = [&](Axis axis) {
    return axis == mesh.getAxis(axis.meshAxis);
  };
  auto isPlain = [&](const Split &split) {
    bool isOn = !split.owners.empty() && notation == Notation::DTensor &&
                &split == sharding.dims.data();
    return (split.isChunked() || isOn) &&
           llvm::all_of(split.axes, isWholeAxis) && split.priority == 0 &&
           (!split.undecided || (split.isWhole() && notation == Notation::Jax));
  };
  return !sharding.local && sharding.replicatedAxes.empty() &&
         llvm::all_of(sharding.dims, isPlain) &&
         llvm::all_of(sharding.partial, isWholeAxis) &&
         (notation != Notation::Jax || sharding.combiner == Combiner::Sum);
}

static void printDTensor(raw_ostream &os, const Sharding &sharding,
                         const Mesh &mesh) {
  layout::AxisOrder order;
  for (const Split &split : sharding.dims) {
    order.emplace_back();
    for (Axis axis : split.getDividingAxes())
      order.back().push_back(axis.meshAxis);
  }
  auto placements = layout::toPlacements(order, mesh.getAxisSizes());
  os << '[';
  llvm::interleaveComma(llvm::seq(placements.size()), os, [&](size_t axis) {
    std::optional<Combiner> partial;
    if (llvm::is_contained(sharding.partial, mesh.getAxis(axis)))
      partial = sharding.combiner;
    std::optional<int32_t> owner;
    for (const Split &split : sharding.dims)
      for (auto [owned, coordinate] : llvm::zip(split.axes, split.owners))
        if (owned == mesh.getAxis(axis))
          owner = coordinate;
    printPlacement(os, PlacementAttr::get(
                           mesh.getName().getContext(), placements[axis].dim,
                           placements[axis].splitFactor, partial, owner));
  });
  os << ']';
}

static void printPaddle(raw_ostream &os, const Sharding &sharding) {
  auto printAxes = [&](ArrayRef<Axis> axes) {
    os << '[';
    llvm::interleaveComma(axes, os, [&](Axis axis) { os << axis.meshAxis; });
    os << ']';
  };
  os << "dims_mapping=[";
  llvm::interleaveComma(sharding.dims, os, [&](const Split &split) {
    if (split.axes.size() > 1)
      printAxes(split.axes);
    else
      os << (split.isWhole() ? -1 : split.axes[0].meshAxis);
  });
  os << ']';
  if (!sharding.partial.empty()) {
    os << ", partial(" << stringifyCombiner(sharding.combiner) << ")=";
    printAxes(sharding.partial);
  }
}

static void printJax(raw_ostream &os, const Sharding &sharding,
                     const Mesh &mesh) {
  auto printAxes = [&](ArrayRef<Axis> axes) {
    llvm::interleaveComma(axes, os, [&](Axis axis) {
      os << '\'';
      for (char c : mesh.getAxisNames()[axis.meshAxis].getValue())
        os << (c == '\'' || c == '\\' ? "\\" : "") << c;
      os << '\'';
    });
  };
  os << "PartitionSpec(";
  llvm::interleaveComma(sharding.dims, os, [&](const Split &split) {
    if (split.isWhole()) {
      os << (split.undecided ? "UNCONSTRAINED" : "None");
      return;
    }
    bool isTuple = split.axes.size() > 1;
    os << (isTuple ? "(" : "");
    printAxes(split.axes);
    os << (isTuple ? ")" : "");
  });
  if (!sharding.partial.empty()) {
    os << (sharding.dims.empty() ? "" : ", ") << "unreduced={";
    printAxes(sharding.partial);
    os << '}';
  }
  os << ')';
}

std::string toString(const Sharding &sharding, const Mesh &mesh,
                     Notation notation) {
  std::string text;
  llvm::raw_string_ostream os(text);
  if (!isExpressible(sharding, mesh, notation))
    notation = Notation::Serrate;
  switch (notation) {
  case Notation::Serrate:
    if (mesh.getName())
      printShardingBody(os, mesh.toAttr(sharding));
    else
      os << '['
         << llvm::join(SmallVector<StringRef>(sharding.dims.size(), "{}"), ", ")
         << ']';
    break;
  case Notation::DTensor:
    printDTensor(os, sharding, mesh);
    break;
  case Notation::Paddle:
    printPaddle(os, sharding);
    break;
  case Notation::Jax:
    printJax(os, sharding, mesh);
    break;
  }
  return text;
}

std::string toString(ArrayRef<Axis> axes, const Mesh &mesh) {
  std::string text;
  llvm::raw_string_ostream os(text);
  printAxisList(os, llvm::map_to_vector(
                        axes, [&](Axis axis) { return mesh.toAttr(axis); }));
  return text;
}

std::string translateShardings(StringRef reason, const Mesh &mesh,
                               Notation notation) {
  std::string text;
  while (mesh.getName()) {
    size_t begin = std::min(reason.find(" as ["), reason.find(" is ["));
    if (begin == StringRef::npos)
      break;
    text += reason.take_front(begin + 4);
    reason = reason.drop_front(begin + 4);
    size_t end = reason.find(']') + 1;
    for (StringRef state : {", partial ", ", local ", ", replicated "})
      if (reason.substr(end).starts_with(state))
        end = reason.find('}', end) + 1;
    MLIRContext *context = mesh.getName().getContext();
    auto ignore = [&] { return ignoreError(context); };
    auto written = dyn_cast_or_null<ShardingAttr>(
        parseShardingText(reason.take_front(end), context, ignore));
    if (!written)
      continue;
    FailureOr<Sharding> sharding =
        mesh.resolve(written, std::ssize(written.getDims()), ignore);
    if (failed(sharding))
      continue;
    text += toString(*sharding, mesh, notation);
    reason = reason.drop_front(end);
  }
  return text + reason.str();
}

FailureOr<Sharding> parsePlacements(StringRef text, const Mesh &mesh,
                                    int64_t rank, ErrorEmitter emitError) {
  text = text.trim();
  if (text.equals_insensitive("P()") && mesh.getAxisSizes().size() == 1)
    return emitError() << "'" << text
                       << "' is ambiguous; write Partial() for DTensor's "
                          "pending sum, or PartitionSpec() for JAX's replicas";
  Attribute attr = parseShardingText(text, mesh.getName().getContext(), [&] {
    return emitError() << "can't read '" << text << "': ";
  });
  if (!attr)
    return failure();
  return mesh.resolve(attr, rank, emitError);
}

} // namespace serrate
