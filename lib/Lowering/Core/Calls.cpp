//===- Calls.cpp - The emitter's checks, calls and kernels ----------------===//

#include "Lowering/Core/Emitter.h"

#include "IR/Locations.h"
#include "serrate/Runtime/Runtime.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

Value Emitter::locationText() {
  std::string place = placeOf(location);
  return place.empty() ? Value() : string(place);
}

void Emitter::markProfile(StringRef op) {
  if (frame.isKernel)
    return;
  Value where = locationText();
  if (target == Target::Cuda)
    callRuntime("serrate_cuda_synchronize", {});
  callExternal("serrate_profile_mark", {},
               {context, string(op), where ? where : string("")});
}

void Emitter::leaveUnless(Value condition, function_ref<void()> leave) {
  if (matchPattern(condition, m_One()))
    return;
  frame.canFail = true;
  Block *exit = newBlock(), *next = newBlock();
  make<LLVM::CondBrOp>(condition, next, ValueRange(), exit, ValueRange(),
                       std::pair(1U << 20, 1U));
  builder.setInsertionPointToEnd(exit);
  leave();
  builder.setInsertionPointToEnd(next);
}

void Emitter::exitUnless(Value condition, function_ref<Value()> status) {
  leaveUnless(condition, [&] {
    Value result = status();
    if (Value where = locationText())
      callExternal("serrate_locate_error", {}, {context, where});
    make<LLVM::ReturnOp>(result);
  });
}

Value Emitter::format(StringRef message, ArrayRef<Index> numbers) {
  if (numbers.empty())
    return string(message);
  std::string pattern = message.str();
  for (size_t at = 0; (at = pattern.find("{}", at)) != std::string::npos;)
    pattern.replace(at, 2, "%lld");
  constexpr int64_t messageBytes = 256;
  llvm::SaveAndRestore released(frame.slotsInUse);
  Value text = slots(messageBytes / 8);
  Values operands{text, integer(i64, messageBytes), string(pattern)};
  for (const Index &number : numbers)
    operands.push_back(value(number));
  auto type = LLVM::LLVMFunctionType::get(i32, {pointer, i64, pointer}, true);
  make<LLVM::CallOp>(external("snprintf", type), operands);
  return text;
}

void Emitter::require(Value condition, const Twine &message,
                      ArrayRef<Index> numbers) {
  if (isOnDevice())
    return leaveUnless(condition, [&] { recordFault(message.str(), numbers); });
  exitUnless(condition, [&] {
    return callExternal("serrate_fail", i32,
                        {context, integer(i32, SERRATE_INVALID_ARGUMENT),
                         format(message.str(), numbers)});
  });
}

void Emitter::returnUnless(Value condition, Value status) {
  exitUnless(condition, [&] { return status; });
}

void Emitter::returnIf(Value condition) {
  llvm::SaveAndRestore unchanged(frame.canFail);
  leaveUnless(make<LLVM::ICmpOp>(Predicate::eq, condition, zero(i1)),
              [&] { make<LLVM::ReturnOp>(zero(i32)); });
}

void Emitter::checkStatus(Value status) {
  returnUnless(make<LLVM::ICmpOp>(Predicate::eq, status, zero(i32)), status);
}

void Emitter::stopIfInterrupted() {
  if (!isInterruptible)
    return;
  // Another thread sets the flag, so this load must stay in its loop.
  Type byte = builder.getI8Type();
  auto flag = make<LLVM::LoadOp>(byte, interruptFlag, /*alignment=*/1,
                                 /*isVolatile=*/true);
  flag.setOrdering(LLVM::AtomicOrdering::monotonic);
  if (!frame.isKernel)
    return require(make<LLVM::ICmpOp>(Predicate::eq, flag, zero(byte)),
                   "the call was interrupted");
  frame.canStop = true;
  returnIf(make<LLVM::ICmpOp>(Predicate::ne, flag, zero(byte)));
}

LLVM::LLVMFuncOp Emitter::external(StringRef name,
                                   LLVM::LLVMFunctionType type) {
  LLVM::LLVMFuncOp &function = externals[name];
  if (!function) {
    OpBuilder top =
        OpBuilder::atBlockBegin(isOnDevice() ? kernels : output.getBody());
    function = LLVM::LLVMFuncOp::create(top, location, name, type);
    function.setNoUnwind(true);
  }
  return function;
}

Value Emitter::callExternal(StringRef name, Type result, ValueRange operands) {
  auto type = LLVM::LLVMFunctionType::get(
      result ? result : LLVM::LLVMVoidType::get(builder.getContext()),
      llvm::to_vector(operands.getTypes()));
  auto call = make<LLVM::CallOp>(external(name, type), operands);
  return result ? call.getResult() : Value();
}

void Emitter::callRuntime(const Twine &name, ValueRange operands) {
  ++workCount;
  Values all{context};
  llvm::append_range(all, operands);
  checkStatus(callExternal(name.str(), i32, all));
}

LLVM::LLVMFuncOp Emitter::declare(const Twine &name, ArrayRef<Type> arguments,
                                  LLVM::Linkage linkage) {
  OpBuilder top = OpBuilder::atBlockEnd(output.getBody());
  auto function = LLVM::LLVMFuncOp::create(
      top, location, name.str(), LLVM::LLVMFunctionType::get(i32, arguments),
      linkage);
  function.setNoUnwind(true);
  return function;
}

void Emitter::fill(LLVM::LLVMFuncOp function, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(builder);
  frame = Frame();
  frame.entry = function.addEntryBlock(builder);
  builder.setInsertionPointToEnd(frame.entry);
  body();
  make<LLVM::ReturnOp>(zero(i32));
}

void Emitter::define(LLVM::LLVMFuncOp function,
                     function_ref<void(ValueRange)> body) {
  fill(function, [&] {
    context = frame.entry->getArgument(0);
    if (isInterruptible)
      interruptFlag = callExternal("serrate_interrupt_flag", pointer, context);
    body(frame.entry->getArguments().drop_front());
  });
}

Values Emitter::capture(Region &body) {
  Values captured;
  DenseMap<Value, Value> inside;
  OpBuilder entry = OpBuilder::atBlockBegin(&body.front());
  for (Operation &op : body.getOps())
    for (OpOperand &operand : op.getOpOperands()) {
      Value outer = operand.get();
      if (outer.getParentRegion() == &body)
        continue;
      Value &inner = inside[outer];
      if (!inner && outer.getDefiningOp<LLVM::ConstantOp>()) {
        inner = entry.clone(*outer.getDefiningOp())->getResult(0);
      } else if (!inner) {
        inner = body.addArgument(outer.getType(), outer.getLoc());
        captured.push_back(outer);
      }
      operand.set(inner);
    }
  return captured;
}

Emitter::Kernel Emitter::outline(size_t indexCount,
                                 function_ref<void(ValueRange)> body) {
  LLVM::LLVMFuncOp function =
      declare("kernel." + Twine(workCount++),
              SmallVector<Type>(indexCount, i64), LLVM::Linkage::Internal);
  function.setNoInline(true);
  Frame caller = std::move(frame);
  fill(function, [&] {
    frame.isKernel = true;
    body(frame.entry->getArguments());
  });
  Kernel kernel{function, capture(function.getBody()), frame.canFail,
                frame.canStop};
  frame = std::move(caller);

  function.setFunctionType(LLVM::LLVMFunctionType::get(
      i32, llvm::to_vector(function.getBody().getArgumentTypes())));
  for (auto [number, argument] : llvm::enumerate(kernel.captured))
    if (argument.getType() == pointer && argument != context &&
        argument != interruptFlag)
      function.setArgAttr(indexCount + number,
                          LLVM::LLVMDialect::getNoAliasAttrName(),
                          builder.getUnitAttr());
  return kernel;
}

void Emitter::call(const Kernel &kernel, Values indices) {
  indices.append(kernel.captured);
  Value status = make<LLVM::CallOp>(kernel.function, indices).getResult();
  if (kernel.canFail)
    checkStatus(status);
  if (kernel.canStop)
    stopIfInterrupted();
}

void Emitter::kernel(function_ref<void()> body) {
  call(outline(0, [&](ValueRange) { body(); }), {});
}

void Emitter::parallelKernel(const Index &count, const Index &bytes,
                             RangeBody body) {
  constexpr int64_t leastWorthSharing = 512 << 10;
  if (frame.isKernel ||
      bytes.constant().value_or(INT64_MAX) < leastWorthSharing)
    return kernel([&] { body(0, count); });
  Kernel kernel = outline(2, [&](ValueRange range) {
    body(Index::of(range[0]), Index::of(range[1]));
  });
  // A context serves one thread, and so does whatever may fail.
  if (kernel.canFail || llvm::is_contained(kernel.captured, context))
    return call(kernel, {zero(i64), value(count)});

  Value closure = slots(std::ssize(kernel.captured));
  int64_t slot = 0;
  for (Value captured : kernel.captured)
    store(captured, address(closure, i64, slot++), captured.getType(), 0);
  LLVM::LLVMFuncOp unpacker =
      declare(kernel.function.getName() + ".range", {pointer, i64, i64},
              LLVM::Linkage::Internal);
  bool canStop = std::exchange(kernel.canStop, false);
  Frame caller = std::move(frame);
  fill(unpacker, [&] {
    slot = 0;
    for (Value &captured : kernel.captured)
      captured = load(address(unpacker.getArgument(0), i64, slot++),
                      captured.getType(), 0);
    call(kernel, {unpacker.getArgument(1), unpacker.getArgument(2)});
  });
  frame = std::move(caller);
  callExternal("serrate_cpu_parallel_for", {},
               {context, value(count), value(bytes),
                make<LLVM::AddressOfOp>(unpacker), closure});
  if (canStop)
    stopIfInterrupted();
}

} // namespace serrate::lowering
