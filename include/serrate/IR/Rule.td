//===- Rule.td - The sharding rule interface ---------------*- tablegen -*-===//

#ifndef SERRATE_IR_RULE_TD
#define SERRATE_IR_RULE_TD

include "mlir/IR/Interfaces.td"

def Serrate_RuleOpInterface : OpInterface<"RuleOpInterface"> {
  let cppNamespace = "::serrate";
  let description = [{
    Tells shape inference, propagation and partitioning how an op's dimensions
    relate. An op without a rule runs on whole operands.
  }];
  let methods = [
    InterfaceMethod<
      "Fills in an empty rule. Fails if this op must run on whole operands.",
      "::llvm::LogicalResult", "describeRule", (ins "::serrate::Rule &":$rule)>,
    InterfaceMethod<[{
        Whether the op maps the sum of two settings of these operands to the sum
        of its results, all other operands being fixed. A pending sum can then
        pass through it. An accumulator is never among the operands.
      }],
      "bool", "isLinearIn", (ins "::llvm::ArrayRef<unsigned>":$operands),
      "", "return false;">,
    InterfaceMethod<[{
        For an op that is linear in these operands: whether a device's terms
        stay finite wherever their sum does. An op that multiplies by a factor
        that may be large or infinite, or divides by one that may be zero, must
        say no. Propagation then resolves the sum first.
      }],
      "bool", "keepsTermsFinite", (ins "::llvm::ArrayRef<unsigned>":$operands),
      "", "return true;">,
    InterfaceMethod<[{
        Adds what the local form would send, compute and hold by itself, such as
        a halo. An op that only runs on its shards has nothing to add.
      }],
      "void", "estimateCosts",
      (ins "const ::serrate::Candidate &":$candidate,
           "::serrate::StrategyCosts &":$costs),
      "", "return;">,
    InterfaceMethod<[{
        Builds what one device runs. The default is the same op on smaller
        types. It is not called if nothing that the op touches is split.
      }],
      "::llvm::LogicalResult", "buildLocalForm",
      (ins "::serrate::LocalForm &":$form),
      "", "form.cloneOp(); return ::mlir::success();">,
  ];
}

#endif // SERRATE_IR_RULE_TD
