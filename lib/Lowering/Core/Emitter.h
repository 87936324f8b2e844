//===- Emitter.h - Writing the LLVM dialect ---------------------*- C++ -*-===//
//
// Constants, loops, run-time checks and runtime calls. Every emitted function
// takes the context and returns a status, so a failure is a plain return. A GPU
// kernel records its failure for the host instead, and ends the thread.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_CORE_EMITTER_H
#define SERRATE_LIB_LOWERING_CORE_EMITTER_H

#include "Analysis/Volume.h"
#include "Lowering/Core/Index.h"
#include "serrate/Lowering/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringMap.h"

namespace serrate::lowering {

using Values = llvm::SmallVector<mlir::Value>;
using Predicate = mlir::LLVM::ICmpPredicate;

/// f16 and bf16 travel as their bits, in an i16, and are computed on in f32.
inline bool isHalf(mlir::Type type) { return type.isF16() || type.isBF16(); }

/// The LLVM type of a source scalar, or null if it has none.
mlir::Type registerType(mlir::Type type);
inline int64_t elementBytes(mlir::Type type) { return bytesPerElement(type); }

enum class Place : std::uint8_t { Host, Device };

class Emitter {
public:
  Emitter(mlir::ModuleOp output, Target target);

  template <typename OpT, typename... Args>
  OpT make(Args &&...args) {
    return OpT::create(builder, location, std::forward<Args>(args)...);
  }

  // Scalars.
  mlir::Value constant(mlir::TypedAttr value);
  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value real(mlir::Type type, double value);
  mlir::Value zero(mlir::Type type);
  mlir::Value value(const Index &index);
  /// `index` as at most one term, so that products of sizes stay small.
  Index atom(const Index &index);
  mlir::Value resize(mlir::Value integer, mlir::Type type, bool isSigned);
  mlir::Value select(mlir::Value condition, mlir::Value ifTrue,
                     mlir::Value ifFalse);
  mlir::Value intrinsic(llvm::StringRef name, mlir::ValueRange operands);
  /// To and from f32, for a source scalar of `type`. Each leaves alone a value
  /// that is not a half, or is in the wanted form already.
  mlir::Value widen(mlir::Value value, mlir::Type type);
  mlir::Value narrow(mlir::Value value, mlir::Type type);

  // Conditions, which fold where they can.
  mlir::Value compare(Predicate predicate, const Index &left,
                      const Index &right);
  mlir::Value both(mlir::Value left, mlir::Value right);
  mlir::Value either(mlir::Value left, mlir::Value right);

  // Memory.
  mlir::Value address(mlir::Value base, mlir::Type element,
                      const Index &offset);
  mlir::Value load(mlir::Value base, mlir::Type element, const Index &offset);
  /// Rounds a float that is wider than `element`.
  void store(mlir::Value value, mlir::Value base, mlir::Type element,
             const Index &offset);
  /// Eight-byte slots in the function's frame, so a loop doesn't grow it.
  mlir::Value slots(int64_t count);
  /// Restoring this frees the slots that were taken in between.
  int64_t &slotsInUse() { return frame.slotsInUse; }
  mlir::Value array(llvm::ArrayRef<Index> entries);
  mlir::Value pointerArray(llvm::ArrayRef<mlir::Value> pointers);
  mlir::Value global(llvm::StringRef bytes, unsigned alignment);
  mlir::Value string(llvm::StringRef text);

  // Control flow.
  mlir::Block *newBlock(mlir::TypeRange arguments = {});
  using LoopBody = llvm::function_ref<Values(const Index &, mlir::ValueRange)>;
  /// Counts from 0 to `count`, carrying values from one trip to the next.
  Values loop(const Index &count, mlir::ValueRange carried, LoopBody body);
  void loop(const Index &count, llvm::function_ref<void(const Index &)> body);
  /// The same from `begin`, by a positive `step`, while below `end`.
  Values stride(const Index &begin, const Index &end, const Index &step,
                mlir::ValueRange carried, LoopBody body);
  using Branch = llvm::function_ref<Values()>;
  Values branch(mlir::Value condition, Branch ifTrue, Branch ifFalse);
  void when(mlir::Value condition, llvm::function_ref<void()> body);

  // Failure.
  /// Fails unless `condition` holds. Each {} in `message` is the next number.
  void require(mlir::Value condition, const llvm::Twine &message,
               llvm::ArrayRef<Index> numbers = {});
  /// Returns `status`, with the location, unless `condition` holds.
  void returnUnless(mlir::Value condition, mlir::Value status);
  /// Ends a kernel early, but not as a failure.
  void returnIf(mlir::Value condition);
  void checkStatus(mlir::Value status);
  /// Whether the code watches for an interruption; see CallOptions.
  bool isInterruptible = false;
  /// Fails if the call has been interrupted. A kernel may run on any thread, so
  /// it only returns early, and its caller then looks for itself.
  void stopIfInterrupted();
  bool isInKernel() const { return frame.isKernel; }

  // Functions.
  /// Calls a C function. `result` is null for void.
  mlir::Value callExternal(llvm::StringRef name, mlir::Type result,
                           mlir::ValueRange operands);
  /// Calls a function that takes the context first, and checks its status.
  void callRuntime(const llvm::Twine &name, mlir::ValueRange operands);
  mlir::LLVM::LLVMFuncOp declare(const llvm::Twine &name,
                                 llvm::ArrayRef<mlir::Type> arguments,
                                 mlir::LLVM::Linkage linkage);
  /// Fills a function whose first argument is the context.
  void define(mlir::LLVM::LLVMFuncOp function,
              llvm::function_ref<void(mlir::ValueRange)> body);
  /// Emits `body` as a function of its own, and a call to it. That keeps LLVM's
  /// time linear, lets it merge equal loops, and tells it that distinct
  /// pointers are distinct buffers, as far as any is written.
  void kernel(llvm::function_ref<void()> body);
  /// A kernel for any range of [0, count), so that threads can share it. It
  /// takes about as long as copying `bytes`.
  using RangeBody = llvm::function_ref<void(const Index &, const Index &)>;
  void parallelKernel(const Index &count, const Index &bytes, RangeBody body);

  // GPU kernels.
  /// Emits `body` as what each thread of a grid does, and the launch.
  void launch(const Index &blocks, int64_t blockThreads,
              llvm::function_ref<void()> body);
  bool isOnDevice() const { return frame.launch != nullptr; }
  /// From within a kernel, emits host code before its launch, once per `key`.
  mlir::Value beforeLaunch(const void *key,
                           llvm::function_ref<mlir::Value()> compute);
  /// From within `beforeLaunch`, keeps a buffer until the kernel is enqueued.
  void holdForLaunch(std::shared_ptr<void> buffer);
  /// Eight-byte slots that the threads of a block share, aligned to 16 bytes.
  mlir::Value sharedSlots(int64_t count);
  bool usesSharedSlots() const;
  /// Which element the thread is at. Of a kernel's errors, the lowest counts.
  void setElement(const Index &number);
  /// The most parameters that any kernel has, and which op's it is.
  size_t mostParameters = 0;
  std::optional<mlir::Location> widestKernel;

  /// Null if the location names no file.
  mlir::Value locationText();
  /// Charges the time since the last mark to `op`, except within a kernel.
  void markProfile(llvm::StringRef op);
  /// How many kernels and runtime calls have been emitted.
  unsigned workCount = 0;

  mlir::OpBuilder builder;
  /// Of the source op that is being lowered.
  mlir::Location location;
  const Target target;
  /// Where tensors are made and computed on. Under CUDA, some ops run on the
  /// host; see Residence.h.
  Place home;
  const mlir::Type i1, i32, i64, f32, pointer;
  mlir::Value context;

private:
  struct OpenKernel;
  struct Frame {
    mlir::Block *entry = nullptr;
    llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
    mlir::LLVM::AllocaOp slots;
    int64_t slotCount = 0, slotsInUse = 0;
    bool canFail = false;
    bool canStop = false;
    bool isKernel = false;
    OpenKernel *launch = nullptr;
  };
  struct Kernel {
    mlir::LLVM::LLVMFuncOp function;
    Values captured;
    bool canFail;
    bool canStop;
  };

  /// The function takes `indexCount` integers, and then what it captures.
  Kernel outline(size_t indexCount,
                 llvm::function_ref<void(mlir::ValueRange)> body);
  void call(const Kernel &kernel, Values indices);
  /// Gives `body` an argument for each outside value that it uses, and returns
  /// those values. Constants are copied in.
  static Values capture(mlir::Region &body);
  mlir::Block &kernelModule();
  /// The name of `function`, or of an equal kernel that replaces it.
  llvm::StringRef shareKernel(mlir::LLVM::LLVMFuncOp function);
  void recordFault(llvm::StringRef message, llvm::ArrayRef<Index> numbers);
  mlir::Value takeTicket();
  void finishFaults(mlir::Block &block);

  void fill(mlir::LLVM::LLVMFuncOp function, llvm::function_ref<void()> body);
  void leaveUnless(mlir::Value condition, llvm::function_ref<void()> leave);
  void exitUnless(mlir::Value condition,
                  llvm::function_ref<mlir::Value()> status);
  mlir::Value format(llvm::StringRef message, llvm::ArrayRef<Index> numbers);
  mlir::LLVM::LLVMFuncOp external(llvm::StringRef name,
                                  mlir::LLVM::LLVMFunctionType type);

  mlir::ModuleOp output;
  Frame frame;
  /// The address of the context's flag, if the code is interruptible.
  mlir::Value interruptFlag;
  llvm::StringMap<mlir::LLVM::LLVMFuncOp> externals;
  llvm::DenseMap<std::pair<mlir::Attribute, unsigned>, mlir::LLVM::GlobalOp>
      globals;
  /// The gpu.module's body, and its kernels by their text.
  mlir::Block *kernels = nullptr;
  llvm::StringMap<mlir::LLVM::LLVMFuncOp> kernelTexts;
  OpenKernel *hoistingFor = nullptr;
  mlir::LLVM::GlobalOp image, digest, tickets;
};

// Arithmetic on counts, none of them negative, which folds where it can.
Index divide(Emitter &emitter, const Index &count, const Index &by);
Index divideUp(Emitter &emitter, const Index &count, const Index &by);
Index smaller(Emitter &emitter, const Index &first, const Index &second);
Index larger(Emitter &emitter, const Index &first, const Index &second);
Index choose(Emitter &emitter, mlir::Value condition, const Index &ifTrue,
             const Index &ifFalse);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CORE_EMITTER_H
