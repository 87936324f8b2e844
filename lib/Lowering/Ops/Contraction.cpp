//===- Contraction.cpp - Matmuls, einsums and convolutions as gemm --------===//
//
// Analysis/GemmPlan.h says how the loops are grouped and what is packed.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Lowering.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace serrate::lowering {

using Loops = GemmPlan::Loops;

/// `dense`, whose dimensions are `layout`, as the loops see it.
static Tensor spread(const Tensor &dense, const Loops &layout,
                     const Indices &sizes) {
  SmallVector<Access> coordinates;
  for (size_t loop : layout)
    coordinates.push_back(Access::along(sizes.size(), loop));
  return dense.view(sizes, coordinates);
}

static bool merges(const Tensor &tensor, const Loops &loops) {
  for (size_t i = 1; i < loops.size(); ++i)
    if (!tensor.canMerge(loops[i - 1], loops[i]))
      return false;
  return true;
}

static Index strideOf(const Tensor &memory, const Loops &loops) {
  return loops.empty() ? 1 : memory.strides()[loops.back()];
}

static Index extentOf(const Tensor &tensor, const Loops &loops) {
  return product(tensor.pick(loops).sizes);
}

static Tensor negate(Emitter &emitter, const Tensor &tensor) {
  return Tensor::map(
      tensor.element, tensor.sizes, tensor, 1,
      [&emitter, element = tensor.element](ArrayRef<Value> operands) {
        return emitter.narrow(
            emitter.make<LLVM::FNegOp>(emitter.widen(operands[0], element)),
            element);
      });
}

namespace {

struct Gemm {
  bool isOnDevice() const { return emitter.home == Place::Device; }
  Type operandElement() const {
    return isOnDevice() ? plan.operandElement : plan.element;
  }

  Tensor matrix(const Tensor &tensor,
                const GemmPlan::InputMatrix &input) const {
    // No number depends on the plan being right about strides.
    if (!input.isPacked && tensor.isMemory() &&
        tensor.element == operandElement() && merges(tensor, input.free) &&
        merges(tensor, plan.depth))
      return isOnDevice() ? upload(emitter, tensor) : tensor;
    Tensor elements = convert(emitter, tensor, operandElement());
    if (input.isNegated)
      elements = negate(emitter, elements);
    return spread(own(emitter, elements.pick(input.layout)), input.layout,
                  tensor.sizes);
  }

  void call(const Tensor &left, const Tensor &right, const Tensor &result) {
    const Loops &rows = plan.inputs[0].free, &columns = plan.inputs[1].free;
    const Loops &batch = plan.batch, &depth = plan.depth;
    Tensor a = matrix(left, plan.inputs[0]), b = matrix(right, plan.inputs[1]);
    Indices descriptor{extentOf(a, rows),         extentOf(b, columns),
                       extentOf(a, depth),        strideOf(a, rows),
                       strideOf(a, depth),        strideOf(b, depth),
                       strideOf(b, columns),      strideOf(result, rows),
                       strideOf(result, columns), std::ssize(batch)};
    for (size_t loop : batch)
      descriptor.append({result.sizes[loop], a.strides()[loop],
                         b.strides()[loop], result.strides()[loop]});
    Values arguments{
        emitter.integer(emitter.i32, floatTypeCode(operandElement()))};
    if (isOnDevice())
      arguments.push_back(
          emitter.integer(emitter.i32, floatTypeCode(plan.element)));
    arguments.append({emitter.array(descriptor), addressOf(emitter, a),
                      addressOf(emitter, b), addressOf(emitter, result),
                      emitter.integer(emitter.i32, accumulates)});
    emitter.callRuntime(isOnDevice() ? "serrate_cuda_gemm" : "serrate_cpu_gemm",
                        arguments);
  }

  void callInParts(ArrayRef<size_t> peeled, const Tensor &left,
                   const Tensor &right, const Tensor &result) {
    if (peeled.empty())
      return call(left, right, result);
    size_t loop = peeled.front();
    emitter.loop(result.sizes[loop], [&](const Index &at) {
      callInParts(peeled.drop_front(), left.slice(loop, at, 1),
                  right.slice(loop, at, 1), result.slice(loop, at, 1));
    });
  }

  Emitter &emitter;
  const GemmPlan &plan;
  bool accumulates;
};

} // namespace

static bool isZero(const Tensor &tensor) {
  Value splat = tensor.formula ? tensor.formula->splat : Value();
  return splat && (matchPattern(splat, m_Zero()) ||
                   matchPattern(splat, m_AnyZeroFloat()));
}

void lowerGemm(Lowering &lowering, linalg::LinalgOp op, const GemmPlan &plan,
               ArrayRef<Tensor> inputs) {
  Emitter &emitter = lowering.emitter;
  const Indices &sizes = inputs[0].sizes;
  OpResult source = op->getOpResult(0);
  AffineMap map = op.getIndexingMapMatchingResult(source);
  Tensor result = lowering.consume(op.getDpsInits()[0]);
  Loops resultLoops;
  for (size_t d = 0; d < result.rank(); ++d) {
    resultLoops.push_back(map.getDimPosition(d));
    lowering.expectSize(result, d, sizes[resultLoops.back()], "operand 2");
  }
  Gemm gemm{emitter, plan, !isZero(result)};
  result = convert(emitter, spread(result, resultLoops, sizes), plan.element)
               .pick(plan.resultLayout);
  result = gemm.accumulates ? own(emitter, std::move(result))
                            : allocate(emitter, plan.element, result.sizes);
  result = spread(result, plan.resultLayout, sizes);
  gemm.callInParts(plan.peeled, inputs[0], inputs[1], result);
  lowering.bind(source, convert(emitter, result.pick(resultLoops),
                                getElementTypeOrSelf(source)));
}

} // namespace serrate::lowering
