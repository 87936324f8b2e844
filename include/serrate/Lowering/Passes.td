//===- Passes.td - The pass that lowers to LLVM ------------*- tablegen -*-===//

#ifndef SERRATE_LOWERING_PASSES_TD
#define SERRATE_LOWERING_PASSES_TD

include "mlir/Pass/PassBase.td"

def SerrateLower : Pass<"serrate-lower", "::mlir::ModuleOp"> {
  let summary = "Lower a program to the LLVM dialect and runtime calls";
  let description = [{
    Takes a partitioned module, or a source program that is then run whole on
    one device. Each public function `@f` becomes `serrate_entry_f`, a
    `SerrateEntryPoint` of `serrate/Runtime/Runtime.h`.

    Elementwise ops are fused into their consumers, and contractions, jagged ops
    and collectives become runtime calls. Buffers come from the context's pool
    and return to it after their last use. Sizes that disagree, accesses out of
    bounds, integer division by zero and failed assertions are run-time errors
    with a location.

    For `target=cuda`, tensors are in device memory, and loops are kernels in a
    `gpu.module`.

    The Python package also uses `interruptible` and `layouts`, whose code is
    outside the runtime's ABI. A layout lists an argument's dimensions from the
    outermost to the innermost: `1:0` is a transposed matrix, and `-` any
    row-major argument. A dimension with a `?`, as in `0?:1`, gets its stride at
    run time, from an array that follows the arguments.
  }];
  let options = [
    Option<"target", "target", "::serrate::Target", "::serrate::Target::Cpu",
           "Where tensors live and kernels run",
           [{::llvm::cl::values(
               clEnumValN(::serrate::Target::Cpu, "cpu", "The host"),
               clEnumValN(::serrate::Target::Cuda, "cuda", "An NVIDIA GPU"))}]>,
    Option<"interruptible", "interruptible", "bool", "false",
           "Let another thread stop loops and calls">,
    ListOption<"layouts", "layouts", "std::string",
               "How each argument of @main lies in memory">
  ];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect"];
}

#endif // SERRATE_LOWERING_PASSES_TD
