//===- Rules.cpp - A rule's text, as the Python package sees it -----------===//

#include "Rules.h"

#include "IR/DeclaredRule.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace serrate;
using python::RuleOutline;

static RuleOutline outline(const Rule &rule) {
  RuleOutline result;
  for (const TensorRule &tensor :
       llvm::concat<const TensorRule>(rule.operands, rule.results)) {
    if (tensor.accumulator && result.factors.size() < rule.operands.size())
      result.initialValue = result.factors.size();
    auto &dims = result.factors.emplace_back();
    for (const DimRule &dim : tensor.dims)
      // A resized dimension has a size of its own, as one without factors has.
      dims.emplace_back(dim.factors.begin(),
                        dim.resized ? dim.factors.begin() : dim.factors.end());
  }
  for (auto [number, factor] : llvm::enumerate(rule.factors))
    if (factor.kind == FactorKind::Reduced) {
      result.reduced.push_back(number);
      result.combiner = stringifyCombiner(factor.combiner);
    }
  return result;
}

llvm::Expected<RuleOutline> python::readRule(StringRef text,
                                             StringRef functionType) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  std::string cause;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { cause = diagnostic.str(); });
  auto type = dyn_cast_or_null<FunctionType>(parseType(functionType, &context));
  if (!type)
    return llvm::createStringError("expected the type of a function");

  // Any op of that type stands for the call.
  OpBuilder builder(&context);
  Location nowhere = builder.getUnknownLoc();
  Block block;
  for (Type operand : type.getInputs())
    block.addArgument(operand, nowhere);
  builder.setInsertionPointToEnd(&block);
  auto op = UnrealizedConversionCastOp::create(
      builder, nowhere, type.getResults(), block.getArguments());
  Rule rule;
  if (failed(parseRule(text, op, rule, [&] { return emitError(nowhere); })))
    return llvm::createStringError(cause);
  return outline(rule);
}
