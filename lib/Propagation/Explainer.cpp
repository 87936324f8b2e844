//===- Explainer.cpp - Reasons and remarks --------------------------------===//

#include "Propagation/Explainer.h"

#include "IR/Locations.h"
#include "IR/Stage.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace serrate {

/// What is called says more than that it is a call.
static StringRef nameOf(Operation *op) {
  auto call = dyn_cast<func::CallOp>(op);
  return call ? call.getCallee() : op->getName().getStringRef();
}

Explainer::Explainer(Graph &graph, Notation notation)
    : graph(graph), notation(notation),
      origins(graph.tensors.size() * graph.mesh.getAxisSizes().size(), none),
      reductions(graph.tensors.size()) {
  for (const Node &node : graph.nodes) {
    traceOrigins(node);
    traceReduction(node);
  }
}

MutableArrayRef<int> Explainer::originsOf(const TensorNode &tensor) {
  size_t axes = graph.mesh.getAxisSizes().size();
  return MutableArrayRef(origins).slice((&tensor - graph.tensors.data()) * axes,
                                        axes);
}

static uint32_t meshAxesOf(Layout layout) {
  uint32_t mask = 0;
  for (Axis axis : layout->partial)
    mask |= 1U << axis.meshAxis;
  for (const Split &split : layout->dims)
    for (Axis axis : split.axes)
      mask |= 1U << axis.meshAxis;
  return mask;
}

/// A named weight that is gathered along the axis, as in FSDP, yields to any
/// other operand: it would be blamed for the layout of all that follows.
int Explainer::findOriginInOperands(const Node &node, size_t axis) {
  int gathered = none;
  for (const Use &use : graph.usesOf(node)) {
    int origin = originsOf(graph.tensors[use.tensor])[axis];
    if (origin == none)
      continue;
    bool keepsAxis = !use.need || (meshAxesOf(use.need) >> axis & 1) != 0;
    if (keepsAxis || graph.nodes[origin].kind != Node::Argument)
      return origin;
    gathered = gathered == none ? origin : gathered;
  }
  return gathered;
}

void Explainer::traceOrigins(const Node &node) {
  if (node.kind == Node::FlowSource) {
    const TensorNode &source = graph.tensors[graph.uses[node.firstUse].tensor];
    for (auto [origin, offered] :
         llvm::zip(originsOf(graph.tensors[graph.flows[node.flow].target]),
                   originsOf(source)))
      origin = origin == none ? offered : origin;
    return;
  }
  uint32_t pinned = node.pin ? meshAxesOf(node.pin) : 0;
  for (const TensorNode &result : graph.resultsOf(node)) {
    if (result.isConstant)
      continue;
    uint32_t used = meshAxesOf(result.layout);
    for (auto [axis, origin] : llvm::enumerate(originsOf(result))) {
      if ((used >> axis & 1) == 0)
        continue;
      if ((pinned >> axis & 1) != 0)
        origin = static_cast<int>(&node - graph.nodes.data());
      if (node.kind == Node::FlowTarget)
        origin = originsOf(graph.tensors[graph.flows[node.flow].target])[axis];
      if (origin == none)
        origin = findOriginInOperands(node, axis);
      if (origin == none)
        origin = result.wisher;
    }
  }
}

void Explainer::traceReduction(const Node &node) {
  if (node.kind != Node::Ruled)
    return;
  for (const TensorNode &result : graph.resultsOf(node)) {
    if (result.isConstant || result.layout->partial.empty())
      continue;
    LocationAttr &begun = reductions[&result - graph.tensors.data()];
    for (const Use &use : graph.usesOf(node))
      if (!begun && use.need && !use.need->partial.empty())
        begun = reductions[use.tensor];
    if (!begun)
      begun = node.op->getLoc();
  }
}

Location Explainer::getLocation(const Node &user, const TensorNode &tensor,
                                Layout from, Layout to) {
  LocationAttr begun = reductions[&tensor - graph.tensors.data()];
  bool finishes = from->partial.size() > to->partial.size();
  bool isUnplaced = isa<UnknownLoc>(user.op->getLoc());
  if (finishes && begun && (isUnplaced || !nameOf(begun).empty()))
    return begun;
  return isUnplaced ? tensor.value.getLoc() : user.op->getLoc();
}

const std::string &Explainer::describe(Layout layout) {
  std::string &text = layoutTexts[layout];
  if (text.empty())
    text = toString(*layout, graph.mesh, notation);
  return text;
}

const std::string &Explainer::describeAnnotation(int index) {
  std::string &text = annotationTexts[index];
  if (!text.empty())
    return text;
  const Node &node = graph.nodes[index];
  if (node.kind == Node::Argument) {
    auto argument = cast<BlockArgument>(graph.resultsOf(node)[0].value);
    text = describeArgument(argument) + atLine(argument.getLoc());
  } else if (node.resultCount == 0) {
    unsigned result = graph.uses[node.firstUse].operand->getOperandNumber();
    text = "result " + std::to_string(result) + atLine(node.op->getLoc());
  } else {
    text = nameOf(node.op).str() + at(node.op->getLoc());
  }
  return text;
}

StringAttr Explainer::getReason(const Node &user, const Use &use,
                                const TensorNode &tensor, Layout from,
                                Layout to) {
  std::string text;
  llvm::raw_string_ostream os(text);
  int userIndex = static_cast<int>(&user - graph.nodes.data());
  if (user.kind == Node::Pinned)
    os << describeAnnotation(userIndex);
  else
    os << nameOf(user.op) << at(user.op->getLoc());
  if (user.kind == Node::Opaque)
    os << " has no sharding rule, so it";
  os << " needs ";
  if (&graph.tensors[use.tensor] != &tensor)
    os << "the source of ";
  if (user.kind == Node::Pinned)
    os << "its value";
  else if (use.operand->getOwner() == user.op)
    os << "operand " << use.operand->getOperandNumber();
  else
    os << "a tensor that its body reads";
  os << " as " << describe(to);
  os << ", but it is " << describe(from);

  // Axes that stay where they are led to nothing.
  Sharding changes = *from;
  changes.partial.append(to->partial);
  for (auto [split, other] : llvm::zip(changes.dims, to->dims)) {
    if (split == other && from->local == to->local)
      split = {};
    else
      split.axes.append(other.axes);
  }
  printCauses(os, user, tensor, meshAxesOf(&changes));
  return StringAttr::get(graph.function.getContext(), text);
}

StringAttr Explainer::getOwnReason(const Node &node) {
  if (node.kind != Node::Ruled || node.useCount == 0)
    return {};
  const Rule &rule = *node.rule;
  bool sums = node.isJagged || isa<CumsumOp>(node.op);
  Sharding crossed = Sharding::replicated(1);
  for (auto [index, factor] : llvm::enumerate(rule.factors)) {
    ArrayRef<Axis> axes = node.choice->dims[index].axes;
    if (!axes.empty() && (sums || factor.kind == FactorKind::Shifted ||
                          (node.useCount == 1 && sharesDimension(rule, index) &&
                           (ShapedType::isDynamic(factor.size) ||
                            factor.size % getGroupSize(axes) != 0))))
      llvm::append_range(crossed.dims[0].axes, axes);
  }
  if (crossed.isReplicated())
    return {};
  std::string text;
  llvm::raw_string_ostream os(text);
  os << node.op->getName() << at(node.op->getLoc())
     << (sums ? " needs the totals of the other shards along "
              : " reads across the boundaries of the shards along ")
     << toString(crossed.dims[0].axes, graph.mesh);
  printCauses(os, node, graph.tensors[graph.uses[node.firstUse].tensor],
              meshAxesOf(&crossed));
  return StringAttr::get(graph.function.getContext(), text);
}

void Explainer::printCauses(raw_ostream &os, const Node &user,
                            const TensorNode &tensor, uint32_t changed) {
  llvm::SmallSetVector<int, 4> causes;
  auto addCauses = [&](const TensorNode &source) {
    constexpr size_t maxCauses = 4;
    for (auto [axis, origin] : llvm::enumerate(originsOf(source)))
      if ((changed >> axis & 1) != 0 && origin != none &&
          causes.size() < maxCauses)
        causes.insert(origin);
  };
  addCauses(tensor);
  for (const TensorNode &result : graph.resultsOf(user))
    addCauses(result);
  causes.remove(static_cast<int>(&user - graph.nodes.data()));
  if (!causes.empty()) {
    os << ", following the annotation" << (causes.size() > 1 ? "s" : "")
       << " of ";
    llvm::interleave(
        causes, os, [&](int cause) { os << describeAnnotation(cause); },
        " and ");
  }
}

/// The attributes that say how the op's dimensions relate.
static void printShapingAttributes(raw_ostream &os, Operation *op) {
  constexpr size_t maxLength = 200;
  llvm::ListSeparator comma;
  bool any = false;
  for (NamedAttribute attr : op->getAttrDictionary()) {
    if (!isa<DenseI64ArrayAttr, ArrayAttr, IntegerAttr, StringAttr,
             DenseIntElementsAttr>(attr.getValue()) ||
        attr.getName() == shardingsAttrName ||
        attr.getName() == "linalg.memoized_indexing_maps")
      continue;
    std::string value;
    llvm::raw_string_ostream valueStream(value);
    if (auto array = dyn_cast<DenseI64ArrayAttr>(attr.getValue())) {
      valueStream << '[';
      llvm::interleaveComma(
          array.asArrayRef(), valueStream, [&](int64_t entry) {
            ShapedType::isDynamic(entry) ? valueStream << '?'
                                         : valueStream << entry;
          });
      valueStream << ']';
    } else {
      attr.getValue().print(valueStream, /*elideType=*/true);
    }
    if (value.size() > maxLength)
      value = value.substr(0, maxLength) + "...";
    os << (std::exchange(any, true) ? "" : " with ") << comma
       << attr.getName().getValue() << " = " << value;
  }
}

void Explainer::remarkOnDecision(const Node &node) {
  if (node.kind == Node::Argument) {
    const TensorNode &argument = graph.resultsOf(node)[0];
    if (argument.layout != node.pin)
      emitRemark(argument.value.getLoc())
          << describeArgument(cast<BlockArgument>(argument.value)) << " takes "
          << describe(argument.layout) << " from its uses";
    return;
  }
  if (node.kind != Node::Ruled || graph.isDeferred(node))
    return;
  std::string text;
  llvm::raw_string_ostream os(text);
  os << node.op->getName();
  printShapingAttributes(os, node.op);
  os << ":";
  for (const Use &use : graph.usesOf(node)) {
    const TensorNode &operand = graph.tensors[use.tensor];
    if (operand.isConstant || use.isShapeOnly())
      continue;
    os << ' ' << describe(use.need);
    if (operand.layout != use.need && operand.deferredDepth == 0)
      os << " (resharded from " << describe(operand.layout) << ')';
  }
  os << " ->";
  for (const TensorNode &result : graph.resultsOf(node))
    os << ' ' << describe(result.layout);
  emitRemark(node.op->getLoc()) << text;
}

LogicalResult Explainer::reportMissingRule(const Node &node) {
  if (node.kind != Node::Ruled && node.kind != Node::Opaque)
    return success();
  double bytes = 0;
  bool areSizesKnown = true;
  for (const Use &use : graph.usesOf(node)) {
    const TensorNode &tensor = graph.tensors[use.tensor];
    areSizesKnown &= use.rule || tensor.getType().hasStaticShape();
    if (!use.rule)
      bytes +=
          tensor.deferredDepth > 0
              ? graph.getCost(tensor, use.need)
              : estimateBytesSent(tensor.getType(), *tensor.layout, *use.need);
  }
  bool strict = graph.layouts.target.strict;
  // Even whole operands may be whole only for want of a rule.
  bool stopsShardings = !node.rule && node.useCount > 0 && node.resultCount > 0;
  if (bytes == 0 && !(strict && stopsShardings))
    return success();
  InFlightDiagnostic report =
      strict ? emitError(node.op->getLoc()) : emitRemark(node.op->getLoc());
  report << "'" << nameOf(node.op) << "' "
         << (node.rule ? "reads a tensor in its body with no sharding rule"
                       : "has no sharding rule");
  if (strict)
    return report << ", and the target is strict";
  report << ", so it runs on whole operands";
  if (areSizesKnown)
    report << "; each device sends " << static_cast<int64_t>(std::ceil(bytes))
           << " bytes for them";
  return success();
}

} // namespace serrate
