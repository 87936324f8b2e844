//===- Launch.cpp - The emitter's GPU kernels -----------------------------===//
//
// A kernel is emitted in the middle of its caller, from the same formulas as a
// CPU loop. Whatever it uses of the caller's values becomes a parameter.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Core/Emitter.h"
#include "Lowering/Cuda/Image.h"

#include "serrate/Runtime/Cuda.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace serrate::lowering {

/// A kernel that is being emitted, and where its caller goes on.
struct Emitter::OpenKernel {
  Frame caller;
  OpBuilder::InsertPoint resumption;
  DenseMap<const void *, Value> hoisted;
  SmallVector<std::shared_ptr<void>> held;
  bool usesSharedSlots = false;
  Index element;
  /// Where every failed check goes.
  Block *failure = nullptr;
};

Block &Emitter::kernelModule() {
  if (kernels)
    return *kernels;
  OpBuilder top = OpBuilder::atBlockBegin(output.getBody());
  Attribute chip =
      NVVM::NVVMTargetAttr::get(top.getContext(), /*optLevel=*/2,
                                "nvptx64-nvidia-cuda", "sm_80", "+ptx78");
  kernels = gpu::GPUModuleOp::create(top, output.getLoc(), "kernels",
                                     top.getArrayAttr(chip))
                .getBody();
  auto undefined = [&](Type type, StringRef name) {
    return LLVM::GlobalOp::create(top, output.getLoc(), type,
                                  /*isConstant=*/true, LLVM::Linkage::External,
                                  name, Attribute(), /*alignment=*/8);
  };
  image = undefined(LLVM::LLVMArrayType::get(top.getI8Type(), 0), imageSymbol);
  digest = undefined(i64, digestSymbol);
  return *kernels;
}

Value Emitter::beforeLaunch(const void *key, function_ref<Value()> compute) {
  OpenKernel &launch = *frame.launch;
  if (Value known = launch.hoisted.lookup(key))
    return known;
  OpBuilder::InsertionGuard guard(builder);
  llvm::SaveAndRestore holder(hoistingFor, &launch);
  std::swap(frame, launch.caller);
  builder.restoreInsertionPoint(launch.resumption);
  Value result = launch.hoisted[key] = compute();
  launch.resumption = builder.saveInsertionPoint();
  std::swap(frame, launch.caller);
  return result;
}

void Emitter::holdForLaunch(std::shared_ptr<void> buffer) {
  hoistingFor->held.push_back(std::move(buffer));
}

Value Emitter::sharedSlots(int64_t count) {
  frame.launch->usesSharedSlots = true;
  std::string name = "shared_" + std::to_string(count);
  LLVM::GlobalOp &global = globals[{builder.getStringAttr(name), 0}];
  if (!global) {
    OpBuilder top = OpBuilder::atBlockBegin(kernels);
    global = LLVM::GlobalOp::create(
        top, location, LLVM::LLVMArrayType::get(i64, count),
        /*isConstant=*/false, LLVM::Linkage::Internal, name, Attribute(),
        /*alignment=*/16, static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
  }
  return make<LLVM::AddrSpaceCastOp>(pointer, make<LLVM::AddressOfOp>(global));
}

bool Emitter::usesSharedSlots() const { return frame.launch->usesSharedSlots; }

void Emitter::setElement(const Index &number) {
  frame.launch->element = number;
}

/// The texts stay on the host. As parameters, they let kernels that differ only
/// in their locations be one.
void Emitter::recordFault(StringRef message, ArrayRef<Index> numbers) {
  auto asNumber = [&](Value text) -> Value {
    return text ? make<LLVM::PtrToIntOp>(i64, text) : zero(i64);
  };
  // The record's words, and then the element.
  Values words(SERRATE_CUDA_FAULT_SCRATCH, zero(i64));
  words[SERRATE_CUDA_FAULT_MESSAGE] =
      beforeLaunch(builder.getStringAttr(message).getAsOpaquePointer(),
                   [&] { return asNumber(string(message)); });
  words[SERRATE_CUDA_FAULT_LOCATION] = beforeLaunch(
      location.getAsOpaquePointer(), [&] { return asNumber(locationText()); });
  for (auto [i, number] : llvm::enumerate(numbers))
    words[SERRATE_CUDA_FAULT_NUMBERS + i] = value(number);
  words[SERRATE_CUDA_FAULT_IS_LITERAL] = value(numbers.empty() ? 1 : 0);
  words.push_back(value(frame.launch->element));
  Block *&failure = frame.launch->failure;
  if (!failure)
    failure = newBlock(TypeRange(words));
  make<LLVM::BrOp>(words, failure);
}

/// A number other than 0 that no other launch of this module has.
Value Emitter::takeTicket() {
  if (!tickets) {
    OpBuilder top = OpBuilder::atBlockBegin(output.getBody());
    tickets =
        LLVM::GlobalOp::create(top, output.getLoc(), i64,
                               /*isConstant=*/false, LLVM::Linkage::Private,
                               "tickets", top.getI64IntegerAttr(1),
                               /*alignment=*/8);
  }
  return make<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::add,
                                 make<LLVM::AddressOfOp>(tickets), value(1),
                                 LLVM::AtomicOrdering::monotonic);
}

/// The first launch to fail owns the record. Its threads bid for it by their
/// elements, and whoever leads takes a lock to write it.
void Emitter::finishFaults(Block &block) {
  enum : uint8_t { Owner = SERRATE_CUDA_FAULT_SCRATCH, Bid, Lock };
  constexpr auto relaxed = LLVM::AtomicOrdering::monotonic;
  auto word = [&](int64_t number) {
    return address(frame.entry->getArgument(0), i64, number);
  };
  auto claim = [&](int64_t number, Value with) {
    Value swap = make<LLVM::AtomicCmpXchgOp>(word(number), zero(i64), with,
                                             relaxed, relaxed, "device");
    return Index::of(make<LLVM::ExtractValueOp>(swap, ArrayRef<int64_t>{0}));
  };
  auto apply = [&](LLVM::AtomicBinOp kind, int64_t number, Value operand) {
    return Index::of(make<LLVM::AtomicRMWOp>(kind, word(number), operand,
                                             relaxed, "device"));
  };
  // Barriers and shuffles don't wait for a thread that has ended.
  auto endUnless = [&](Value condition) {
    leaveUnless(condition, [&] { make<LLVM::ReturnOp>(ValueRange()); });
  };

  builder.setInsertionPointToEnd(&block);
  Value ticket = beforeLaunch(&tickets, [&] { return takeTicket(); });
  Index owner = claim(Owner, ticket);
  Value isNew = compare(Predicate::eq, owner, 0);
  endUnless(either(isNew, compare(Predicate::eq, owner, Index::of(ticket))));
  Index bid = atom(-1 - Index::of(block.getArguments().back()));
  auto outbid = [&] { return apply(LLVM::AtomicBinOp::umax, Bid, value(bid)); };
  endUnless(compare(Predicate::ult, outbid(), bid));

  Block *spin = newBlock(), *locked = newBlock();
  make<LLVM::BrOp>(ValueRange(), spin);
  builder.setInsertionPointToEnd(spin);
  make<LLVM::CondBrOp>(compare(Predicate::eq, claim(Lock, value(1)), 0), locked,
                       spin);
  builder.setInsertionPointToEnd(locked);
  make<NVVM::MembarOp>(NVVM::MemScopeKind::GPU);
  when(compare(Predicate::eq, outbid(), bid), [&] {
    for (BlockArgument field : block.getArguments().drop_back())
      apply(LLVM::AtomicBinOp::xchg, field.getArgNumber(), field);
  });
  make<NVVM::MembarOp>(NVVM::MemScopeKind::GPU);
  apply(LLVM::AtomicBinOp::xchg, Lock, zero(i64));
  make<LLVM::ReturnOp>(ValueRange());
}

StringRef Emitter::shareKernel(LLVM::LLVMFuncOp function) {
  std::string text;
  llvm::raw_string_ostream os(text);
  function->print(
      os,
      OpPrintingFlags().printGenericOpForm().useLocalScope().enableDebugInfo(
          false));
  auto [known, isNew] = kernelTexts.try_emplace(text, function);
  if (isNew)
    function.setSymName("kernel_" + std::to_string(kernelTexts.size() - 1));
  else
    function.erase();
  return known->second.getSymName();
}

void Emitter::launch(const Index &blocks, int64_t blockThreads,
                     function_ref<void()> body) {
  assert(!frame.isKernel && "Residence keeps such a body on the host");
  if (blocks == 0)
    return;
  Type nothing = LLVM::LLVMVoidType::get(builder.getContext());
  OpBuilder top = OpBuilder::atBlockEnd(&kernelModule());
  auto function = LLVM::LLVMFuncOp::create(
      top, location, "kernel", LLVM::LLVMFunctionType::get(nothing, pointer));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  function->setAttr(
      NVVM::NVVMDialect::getMaxntidAttrName(),
      builder.getDenseI32ArrayAttr({static_cast<int32_t>(blockThreads), 1, 1}));

  OpenKernel launch;
  std::swap(frame, launch.caller);
  launch.resumption = builder.saveInsertionPoint();
  frame.entry = function.addEntryBlock(builder);
  frame.isKernel = true;
  frame.launch = &launch;
  builder.setInsertionPointToEnd(frame.entry);
  body();
  make<LLVM::ReturnOp>(ValueRange());
  if (launch.failure)
    finishFaults(*launch.failure);
  frame = std::move(launch.caller);
  builder.restoreInsertionPoint(launch.resumption);

  Values captured = capture(function.getBody());
  function.setFunctionType(LLVM::LLVMFunctionType::get(
      nothing, llvm::to_vector(function.getBody().getArgumentTypes())));
  for (BlockArgument parameter : function.getArguments())
    if (parameter.getType() == pointer)
      function.setArgAttr(parameter.getArgNumber(),
                          LLVM::LLVMDialect::getNoAliasAttrName(),
                          builder.getUnitAttr());
  if (function.getNumArguments() > mostParameters) {
    mostParameters = function.getNumArguments();
    widestKernel = location;
  }

  llvm::SaveAndRestore released(frame.slotsInUse);
  Value arguments = slots(std::ssize(captured));
  int64_t slot = 0;
  for (Value argument : captured)
    store(argument, address(arguments, i64, slot++), argument.getType(), 0);
  callRuntime("serrate_cuda_launch",
              {make<LLVM::AddressOfOp>(image),
               load(make<LLVM::AddressOfOp>(digest), i64, 0),
               string(shareKernel(function)), value(blocks),
               value(blockThreads), value(slot), arguments});
}

} // namespace serrate::lowering
