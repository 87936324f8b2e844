//===- Explainer.cpp - Reasons and remarks --------------------------------===//

#include "Propagation/Explainer.h"

#include "IR/Locations.h"
#include "IR/Stage.h"
#include "Propagation/ManualRegions.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/Format.h"

using namespace mlir;

namespace serrate {

/// The front end's name for the op. A call has its callee's, which for an
/// opaque op is the one to register a rule under.
static StringRef nameOf(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return call.getCallee();
  StringRef name = userOpOf(op->getLoc());
  return name.empty() ? op->getName().getStringRef() : name;
}

Explainer::Explainer(const Solution &solution, Notation notation)
    : solution(solution), graph(solution.getGraph()), notation(notation),
      origins(graph.tensors.size() * graph.mesh.getAxisSizes().size(), none),
      reductions(graph.tensors.size()) {
  for (const Node &node : graph.nodes) {
    traceOrigins(node);
    traceReduction(node);
  }
}

MutableArrayRef<int> Explainer::originsOf(const TensorNode &tensor) {
  size_t axes = graph.mesh.getAxisSizes().size();
  return MutableArrayRef(origins).slice(graph.idOf(tensor) * axes, axes);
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
    int origin = originsOf(graph.tensorOf(use))[axis];
    if (origin == none)
      continue;
    bool keepsAxis = !solution.needOf(use) ||
                     (meshAxesOf(solution.needOf(use)) >> axis & 1) != 0;
    if (keepsAxis || graph.nodes[origin].kind != Node::Argument)
      return origin;
    gathered = gathered == none ? origin : gathered;
  }
  return gathered;
}

void Explainer::traceOrigins(const Node &node) {
  if (node.kind == Node::FlowSource) {
    const TensorNode &source = graph.operandOf(node);
    for (auto [origin, offered] :
         llvm::zip(originsOf(graph.tensors[graph.flows[node.flow].target]),
                   originsOf(source)))
      origin = origin == none ? offered : origin;
    return;
  }
  uint32_t annotated = node.annotation ? meshAxesOf(node.annotation) : 0;
  for (const TensorNode &result : graph.resultsOf(node)) {
    if (result.isConstant)
      continue;
    uint32_t used = meshAxesOf(solution.layoutOf(result));
    for (auto [axis, origin] : llvm::enumerate(originsOf(result))) {
      if ((used >> axis & 1) == 0)
        continue;
      if ((annotated >> axis & 1) != 0)
        origin = graph.idOf(node);
      if (node.kind == Node::FlowTarget)
        origin = originsOf(graph.tensors[graph.flows[node.flow].target])[axis];
      if (origin == none)
        origin = findOriginInOperands(node, axis);
      if (origin == none)
        origin = result.wish.source;
    }
  }
}

void Explainer::traceReduction(const Node &node) {
  if (node.kind != Node::Ruled)
    return;
  for (const TensorNode &result : graph.resultsOf(node)) {
    if (result.isConstant || solution.layoutOf(result)->partial.empty())
      continue;
    LocationAttr &begun = reductions[graph.idOf(result)];
    for (const Use &use : graph.usesOf(node))
      if (!begun && solution.needOf(use) &&
          !solution.needOf(use)->partial.empty())
        begun = reductions[use.tensor];
    if (!begun)
      begun = node.op->getLoc();
  }
}

Location Explainer::getLocation(const Node &user, const TensorNode &tensor,
                                Layout from, Layout to) {
  LocationAttr begun = reductions[graph.idOf(tensor)];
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
    Operation *op = node.isBorder() ? regionOf(node) : node.op;
    text = nameOf(op).str() + at(op->getLoc());
  }
  return text;
}

/// The tensor that an op only rearranges or converts, if it has just one.
static const TensorNode *findViewed(const Graph &graph, const Node &node) {
  if (node.kind != Node::Ruled || node.rule->work > Work::Cheap)
    return nullptr;
  auto sources =
      llvm::filter_to_vector(graph.usesOf(node), [&](const Use &use) {
        return !graph.tensorOf(use).isConstant;
      });
  bool isView = node.rule->work == Work::Copy ||
                (sources.size() == 1 &&
                 graph.resultOf(node).type.type.getElementType() !=
                     graph.tensorOf(sources[0]).type.type.getElementType());
  return isView && !sources.empty() ? &graph.tensorOf(sources[0]) : nullptr;
}

std::string Explainer::describeOperand(const Node &user, const Use &use,
                                       const TensorNode &tensor) const {
  // The operands of an imported op are not those that its user wrote.
  if (!userOpOf(user.op->getLoc()).empty()) {
    constexpr int maxViews = 4;
    const TensorNode *viewed = &tensor;
    for (int views = 0; viewed && views <= maxViews; ++views) {
      const Node &maker = graph.nodes[viewed->producer];
      if (maker.kind == Node::Argument) {
        std::string name = describeArgument(cast<BlockArgument>(viewed->value));
        std::string owner = (nameOf(user.op->getLoc()) + ".").str();
        if (name.starts_with(owner))
          name.replace(0, owner.size(), "its ");
        return views == 0 ? name : "a view of " + name;
      }
      viewed = findViewed(graph, maker);
    }
    Location made = tensor.value.getLoc();
    if (made == user.op->getLoc())
      return "an intermediate result";
    return userOpOf(made).empty()
               ? "an input"
               : "the result of " + userOpOf(made).str() + at(made);
  }
  std::string prefix = &graph.tensorOf(use) != &tensor ? "the source of " : "";
  if (user.kind == Node::Annotated)
    return prefix + "its value";
  if (use.operand->getOwner() != user.op)
    return prefix + "a tensor that its body reads";
  return prefix + "operand " + std::to_string(use.operand->getOperandNumber());
}

StringAttr Explainer::getReason(const Node &user, const Use &use,
                                const TensorNode &tensor, Layout from,
                                Layout to) {
  std::string text;
  llvm::raw_string_ostream os(text);
  if (user.kind == Node::Annotated)
    os << describeAnnotation(graph.idOf(user));
  else
    os << nameOf(user.op) << at(user.op->getLoc());
  if (user.kind == Node::Opaque)
    os << " has no sharding rule, so it";
  os << " needs " << describeOperand(user, use, tensor);
  if (to->isReplicated() && !userOpOf(user.op->getLoc()).empty())
    os << " replicated";
  else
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
  return StringAttr::get(graph.function->getContext(), text);
}

StringAttr Explainer::getOwnReason(const Node &node) {
  if (node.kind != Node::Ruled || node.useCount == 0)
    return {};
  auto [assignment, strategy] = solution.choiceOf(node);
  if (!strategy && !node.isJagged &&
      !graph.layouts.crossesShards(*node.rule, assignment))
    return {};
  Sharding crossed = Sharding::replicated(1);
  for (auto [factor, split] : llvm::enumerate(assignment->dims))
    if (node.isJagged || crossesShards(*node.rule, factor, split) ||
        (strategy && llvm::is_contained(strategy->factors, factor)))
      for (Axis axis : split.axes)
        if (!crossed.uses(axis))
          crossed.dims[0].axes.push_back(axis);
  if (crossed.isReplicated())
    return {};
  std::string text;
  llvm::raw_string_ostream os(text);
  os << nameOf(node.op) << at(node.op->getLoc());
  if (strategy)
    os << " needs a " << strategy->name << " between the shards along ";
  else if (node.isJagged)
    os << " needs the totals of the other shards along ";
  else
    os << " reads across the boundaries of the shards along ";
  os << toString(crossed.dims[0].axes, graph.mesh);
  printCauses(os, node, graph.operandOf(node), meshAxesOf(&crossed));
  return StringAttr::get(graph.function->getContext(), text);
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
  causes.remove(graph.idOf(user));
  if (!causes.empty()) {
    os << ", following the annotation" << (causes.size() > 1 ? "s" : "")
       << " of ";
    llvm::interleave(
        causes, os, [&](int cause) { os << describeAnnotation(cause); },
        " and ");
  }
  if (solution.isSearched)
    os << (causes.empty() ? ", as search has chosen" : " and the search");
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

static std::string toWholeNumber(double number) {
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format("%.0f", std::ceil(number));
  return text;
}

void Explainer::remarkOnDecision(const Node &node) {
  if (node.kind == Node::Argument) {
    const TensorNode &argument = graph.resultsOf(node)[0];
    if (solution.layoutOf(argument) != node.annotation)
      emitRemark(argument.value.getLoc())
          << describeArgument(cast<BlockArgument>(argument.value)) << " takes "
          << describe(solution.layoutOf(argument)) << " from its uses";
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
    const TensorNode &operand = graph.tensorOf(use);
    if (operand.isConstant || use.isShapeOnly())
      continue;
    os << ' ' << describe(solution.needOf(use));
    if (solution.layoutOf(operand) != solution.needOf(use) &&
        !operand.isDeferred())
      os << " (resharded from " << describe(solution.layoutOf(operand)) << ')';
  }
  os << " ->";
  for (const TensorNode &result : graph.resultsOf(node))
    os << ' ' << describe(solution.layoutOf(result));
  Choice choice = solution.choiceOf(node);
  StrategyCosts own = solution.getOwnCosts(node, choice);
  if (double bytes = graph.model.sends(own).bytes; bytes > 0) {
    os << "; its " << nameOf(choice.strategy) << " strategy sends about "
       << toWholeNumber(bytes) << " bytes, holds "
       << toWholeNumber(own.scratchBytes) << " more";
    if (own.flops > 0)
      os << ", adds " << toWholeNumber(own.flops) << " flops";
    if (own.turns > 1)
      os << ", takes " << own.turns << " turns";
  }
  emitRemark(node.op->getLoc()) << text;
}

LogicalResult Explainer::reportMissingRule(const Node &node) {
  if (node.kind != Node::Ruled && node.kind != Node::Opaque)
    return success();
  double bytes = 0;
  bool areSizesKnown = true;
  DenseSet<std::pair<const TensorNode *, Layout>> copies;
  auto addBytes = [&](const TensorNode &tensor, Layout need) {
    if (!copies.insert({&tensor, need}).second)
      return;
    areSizesKnown &= tensor.type.type.hasStaticShape();
    bytes += graph.model.reshard(tensor.type, *solution.layoutOf(tensor), *need)
                 .bytes;
  };
  for (const Use &use : graph.usesOf(node))
    if (!use.rule)
      solution.forEachSource(graph.tensorOf(use), solution.needOf(use),
                             addBytes);
  bool strict = graph.model.getTarget().strict;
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
    report << "; each device sends " << toWholeNumber(bytes)
           << " bytes for them";
  return success();
}

} // namespace serrate
