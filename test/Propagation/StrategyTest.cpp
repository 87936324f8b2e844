//===- StrategyTest.cpp - Strategies that no built-in rule has ------------===//

#include "Propagation/Revisions.h"
#include "serrate/Passes.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ScopedPrinter.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace serrate;

namespace {

/// Makes a cast stand for a lookup, `ids, table -> entries`, that can send each
/// id to the device that owns its entry.
struct LookupRule
    : RuleOpInterface::ExternalModel<LookupRule, UnrealizedConversionCastOp> {
  enum : unsigned { Batch, Rows };

  LogicalResult describeRule(Operation *, Rule &rule) const {
    rule.addFactor();
    rule.addReducedFactor(Combiner::Sum);
    rule.operands = {{DimRule(Batch)}, {DimRule(Rows)}};
    rule.results = {{DimRule(Batch)}};
    rule.strategies.push_back({"route", {Rows}, /*sharesAxes=*/true});
    return success();
  }
  void estimateCosts(Operation *op, const Candidate &candidate,
                     StrategyCosts &costs) const {
    costs.sends.push_back({candidate.getSplit(Rows).axes,
                           candidate.getShardBytes(op->getOperand(0)), 2});
  }
  LogicalResult buildLocalForm(Operation *, LocalForm &form) const {
    form.cloneOp()->setAttr(
        "built_as", form.getBuilder().getStringAttr(form.getStrategy()));
    return success();
  }
};

class StrategyTest : public testing::Test {
protected:
  StrategyTest() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    UnrealizedConversionCastOp::attachInterface<LookupRule>(context);
  }

  void parseLookup(int tableSize) {
    constexpr const char *text = R"(
      serrate.mesh @mesh <x = 4>
      #split = #serrate.sharding<@mesh, [{{x}]>
      func.func @main(%ids: tensor<64xi32> {{serrate.sharding = #split},
                      %table: tensor<{0}xf32> {{serrate.sharding = #split})
          -> tensor<64xf32> {{
        %0 = builtin.unrealized_conversion_cast %ids, %table
            : tensor<64xi32>, tensor<{0}xf32> to tensor<64xf32>
        return %0 : tensor<64xf32>
      })";
    module = parseSourceString<ModuleOp>(llvm::formatv(text, tableSize).str(),
                                         &context);
    ASSERT_TRUE(module);
  }

  /// The module's text after the pass.
  std::string run(std::unique_ptr<Pass> pass) {
    PassManager manager(&context);
    manager.addPass(std::move(pass));
    EXPECT_TRUE(succeeded(manager.run(*module)));
    return llvm::to_string(*module->getOperation());
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
};

testing::AssertionResult has(StringRef text, StringRef part) {
  return testing::AssertionResult(text.contains(part)) << text.str();
}

TEST_F(StrategyTest, OneAxisSplitsTwoFactors) {
  parseLookup(4096);
  std::string propagated = run(createPropagatePass());
  EXPECT_TRUE(has(propagated, "#serrate.strategy<route, [{x}, {x}]>"));
  EXPECT_FALSE(has(propagated, "serrate.reshard"));
  EXPECT_FALSE(has(propagated, "partial"));
  std::string partitioned = run(createPartitionPass());
  EXPECT_TRUE(has(partitioned, "built_as = \"route\""));
  EXPECT_TRUE(has(partitioned, "tensor<1024xf32> to tensor<16xf32>"));
}

TEST_F(StrategyTest, ASmallTableIsGathered) {
  parseLookup(8);
  EXPECT_TRUE(
      has(run(createPropagatePass()), "#serrate.strategy<plain, [{x}, {}]>"));
  EXPECT_TRUE(has(run(createPartitionPass()), "built_as = \"plain\""));
}

TEST_F(StrategyTest, ADroppedStrategyIsFoundAgain) {
  parseLookup(4096);
  run(createPropagatePass());
  module->walk([](Operation *op) { op->removeAttr("serrate.strategy"); });
  EXPECT_TRUE(has(run(createPartitionPass()), "built_as = \"route\""));
}

TEST_F(StrategyTest, ASizeThatTheLocalFormKeepsGetsAWarning) {
  parseLookup(4096);
  module->walk([](UnrealizedConversionCastOp lookup) {
    Attribute size = Builder(lookup).getI64IntegerAttr(4096);
    lookup->setAttr("rows", size);
    lookup->setAttr("built_as", size);
  });
  std::string warnings;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &warning) { warnings += warning.str(); });
  run(createPropagatePass());
  run(createPartitionPass());
  EXPECT_TRUE(has(warnings, "attribute 'rows' seems to hold too"));
  EXPECT_FALSE(has(warnings, "built_as"));
}

TEST_F(StrategyTest, OnlyAChoiceThatIsMadeChangesItsSolution) {
  module = parseSourceString<ModuleOp>(R"(
    serrate.mesh @mesh <x = 4>
    func.func @main(%offsets: tensor<9xi32>) -> tensor<?xi32> {
      %0 = serrate.positions offsets[%offsets] : tensor<9xi32> -> tensor<?xi32>
      return %0 : tensor<?xi32>
    })",
                                       &context);
  ASSERT_TRUE(module);
  func::FuncOp function = *module->getOps<func::FuncOp>().begin();
  Mesh mesh = *Mesh::of(function);
  CostModel model = *CostModel::of(function, mesh);
  SizeAnalysis sizes(function);
  Graph graph(function, mesh, model);
  ASSERT_TRUE(succeeded(graph.build(sizes, OpList(function), ConstraintRoles(),
                                    /*isCalled=*/false)));
  const Node &node = graph.nodes[1];
  const TensorNode &result = graph.resultOf(node);
  Choice byRows{graph.layouts.get({{Split{{mesh.getAxis(0)}}}})};

  Solution original = solveBySweeps(graph, Hints());
  EXPECT_FALSE(original.getResultLayout(node, result, byRows)->isReplicated());
  Solution copy = original;
  copy.setChoice(node, byRows);
  EXPECT_EQ(copy.layoutOf(result)->dims[0].rows, "j0");
  EXPECT_TRUE(original.layoutOf(result)->isReplicated());
  EXPECT_TRUE(original.cuts.empty());
}

} // namespace
