//===- InlineCalls.cpp - Calls as the bodies of their callees -------------===//
//
// Upstream's inliner would lose the annotations on a callee's signature, which
// here become constraints, and has no limit on what nested calls multiply to.
//
//===----------------------------------------------------------------------===//

#include "IR/DeclaredRule.h"
#include "IR/DeviceForm.h"
#include "IR/Stage.h"
#include "IR/Symbols.h"
#include "Transforms/RewritePass.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using func::CallOp;
using func::FuncOp;

namespace serrate {

#define GEN_PASS_DEF_INLINECALLSPASS
#include "serrate/Passes.h.inc"

static Value constrain(OpBuilder &builder, Value value, Attribute sharding,
                       Location loc) {
  if (!sharding)
    return value;
  return ConstrainOp::create(builder, loc, value, sharding);
}

static void inlineCall(CallOp call, FuncOp callee,
                       SmallVectorImpl<CallOp> &newCalls) {
  OpBuilder builder(call);
  IRMapping mapping;
  for (auto [index, argument] : llvm::enumerate(callee.getArguments()))
    mapping.map(argument, constrain(builder, call.getOperand(index),
                                    callee.getArgAttr(index, shardingAttrName),
                                    argument.getLoc()));
  for (Operation &op : callee.front().without_terminator())
    builder.clone(op, mapping)->walk([&](CallOp inner) {
      newCalls.push_back(inner);
    });
  Operation *terminator = callee.front().getTerminator();
  for (auto [index, result] : llvm::enumerate(call.getResults()))
    result.replaceAllUsesWith(constrain(
        builder, mapping.lookup(terminator->getOperand(index)),
        callee.getResultAttr(index, shardingAttrName), terminator->getLoc()));
  call.erase();
}

static void moveAnnotationsInside(FuncOp function) {
  auto builder = OpBuilder::atBlockBegin(&function.front());
  StringAttr name = builder.getStringAttr(shardingAttrName);
  for (BlockArgument argument : function.getArguments())
    if (Attribute sharding =
            function.removeArgAttr(argument.getArgNumber(), name)) {
      Value constrained =
          constrain(builder, argument, sharding, argument.getLoc());
      argument.replaceAllUsesExcept(constrained, constrained.getDefiningOp());
    }
  for (unsigned index = 0; index < function.getNumResults(); ++index) {
    Attribute sharding = function.removeResultAttr(index, name);
    for (auto exit : function.getOps<func::ReturnOp>()) {
      builder.setInsertionPoint(exit);
      exit.setOperand(index, constrain(builder, exit.getOperand(index),
                                       sharding, exit.getLoc()));
    }
  }
}

/// A function that only wraps an op with no rule says what that op's is.
static void passRuleInside(FuncOp function, StringAttr text) {
  if (!function.getBody().hasOneBlock() ||
      !llvm::hasNItems(function.front(), 2))
    return;
  Operation *op = &function.front().front();
  Rule rule;
  if (op->getNumRegions() == 0 &&
      llvm::equal(op->getOperands(), function.getArguments()) &&
      llvm::equal(op->getResults(), op->getNextNode()->getOperands()) &&
      !isa<CallOp>(op) && failed(findRule(op, rule)))
    op->setDiscardableAttr(ruleAttrName, text);
}

namespace {

class CallInliner {
public:
  explicit CallInliner(ModuleOp module) : module(module), symbols(module) {}

  LogicalResult run() {
    spreadRules();
    measure();
    DenseSet<StringAttr> onlyCalled = findOnlyCalled();
    SmallVector<FuncOp> kept;
    double total = 0;
    for (auto function : module.getOps<FuncOp>()) {
      if (function.isExternal() ||
          (isInlined(function) && function.isPrivate() &&
           onlyCalled.contains(function.getNameAttr())))
        continue;
      kept.push_back(function);
      total += sizes.lookup(function);
      if (total > maxOps)
        return function.emitError()
               << "inlining its calls would give more than "
               << static_cast<int64_t>(maxOps) << " ops";
    }
    for (FuncOp function : kept) {
      SmallVector<CallOp> calls;
      function.walk([&](CallOp call) { calls.push_back(call); });
      while (!calls.empty()) {
        CallOp call = calls.pop_back_val();
        if (FuncOp callee = getCallee(call); isInlined(callee))
          inlineCall(call, callee, calls);
      }
    }
    DenseSet<FuncOp> isKept(kept.begin(), kept.end());
    for (FuncOp function : llvm::make_early_inc_range(module.getOps<FuncOp>()))
      if (!function.isExternal() && !isKept.contains(function))
        function.erase();
    DenseSet<StringAttr> stillCalled =
        OpList(module).findCalledFunctions(module);
    for (FuncOp function : kept)
      if (stillCalled.contains(function.getNameAttr()))
        moveAnnotationsInside(function);
    return success();
  }

private:
  static constexpr double maxOps = 2e7;

  FuncOp getCallee(CallOp call) {
    return symbols.lookup<FuncOp>(call.getCalleeAttr().getAttr());
  }

  bool isInlined(FuncOp function) const { return inlined.contains(function); }

  /// The symbols that are used, and only by calls.
  DenseSet<StringAttr> findOnlyCalled() {
    DenseSet<StringAttr> called, referredTo;
    forEachSymbolUse(module, [&](Operation *user, StringAttr name) {
      (isa<CallOp>(user) ? called : referredTo).insert(name);
    });
    llvm::set_subtract(called, referredTo);
    return called;
  }

  /// Calls take their callee's rule, and those with a rule are not inlined.
  void spreadRules() {
    module.walk([&](CallOp call) {
      FuncOp callee = getCallee(call);
      StringAttr text = callee ? getDeclaredRule(callee) : nullptr;
      if (text && !getDeclaredRule(call))
        call->setDiscardableAttr(ruleAttrName, text);
      if (getDeclaredRule(call) && ruled.insert(callee).second && text)
        passRuleInside(callee, text);
    });
  }

  /// Finds, callees first, what is inlined and how large it then is.
  void measure() {
    const CallGraph graph(module);
    for (auto group = llvm::scc_begin(&graph); !group.isAtEnd(); ++group) {
      for (const CallGraphNode *node : *group) {
        if (node->isExternal())
          continue;
        auto function =
            dyn_cast<FuncOp>(node->getCallableRegion()->getParentOp());
        if (!function || function->getParentOp() != module)
          continue;
        double size = 0;
        function.walk([&](Operation *op) {
          auto call = dyn_cast<CallOp>(op);
          size += call && isInlined(getCallee(call))
                      ? sizes.lookup(getCallee(call))
                      : 1;
        });
        sizes[function] = size;
        if (!group.hasCycle() && function.getBody().hasOneBlock() &&
            !function.getNoInline() && !ruled.contains(function))
          inlined.insert(function);
      }
    }
  }

  ModuleOp module;
  SymbolTable symbols;
  DenseSet<FuncOp> inlined, ruled;
  DenseMap<FuncOp, double> sizes;
};

struct InlineCallsPass : impl::InlineCallsPassBase<InlineCallsPass> {
  LogicalResult rewrite() override {
    size_t calls =
        getAnalysis<OpList>().findCalledFunctions(getOperation()).size();
    noteChanges(calls);
    return calls == 0 ? success() : CallInliner(getOperation()).run();
  }
};

} // namespace
} // namespace serrate
