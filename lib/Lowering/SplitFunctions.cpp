//===- SplitFunctions.cpp - Long functions as a row of short ones ---------===//

#include "Lowering/SplitFunctions.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;

namespace serrate::lowering {
namespace {

/// In instructions.
constexpr size_t stretchLength = 300, longFunction = 1000;
/// What a stretch returns if the next one is to run. No status is negative.
constexpr int goesOn = -1;

class FunctionSplitter {
public:
  explicit FunctionSplitter(Function &function)
      : function(function), builder(function.getContext()) {}

  void run() {
    EliminateUnreachableBlocks(function);
    SmallVector<Instruction *> slots;
    for (Instruction &op : function.getEntryBlock())
      if (isa<AllocaInst>(op))
        slots.push_back(&op);
    cutLongBlocks();
    findStretches();
    if (stretches.size() < 2)
      return;
    // The frame and the stack's slots outlive the stretches.
    BasicBlock *first = &function.getEntryBlock();
    BasicBlock *top =
        BasicBlock::Create(function.getContext(), "", &function, first);
    for (Instruction *op : slots)
      op->moveBefore(*top, top->end());
    builder.SetInsertPoint(top);
    frame = builder.CreateAlloca(builder.getInt64Ty(), builder.getInt64(1));
    for (size_t number = 0; number < stretches.size(); ++number)
      moveOut(number);
    for (auto [number, stretch] : enumerate(stretches))
      loadInputs(number, stretch);
    storeOutputs(top);
    callAll(top);
  }

private:
  struct Stretch {
    SmallVector<BasicBlock *, 0> blocks;
    Function *function = nullptr;
  };
  struct Crossing {
    /// Its loads, the last in the latest stretch.
    SmallVector<LoadInst *, 1> loads;
    size_t lastStretch = 0;
  };

  void cutLongBlocks() {
    SmallVector<Instruction *> cuts;
    for (BasicBlock &block : function)
      for (auto [at, op] : enumerate(block))
        if (at % stretchLength == stretchLength - 1 && !isa<PHINode>(op))
          cuts.push_back(&op);
    // From the end, so that each cut moves only its own instructions.
    for (Instruction *op : reverse(cuts))
      op->getParent()->splitBasicBlock(op);
  }

  /// A stretch begins at a block that every path passes once, unless it has
  /// returned before.
  void findStretches() {
    auto onlyReturns = [](BasicBlock *block) {
      return succ_empty(block) && block->getSinglePredecessor() &&
             block->getSinglePredecessor()->getSingleSuccessor() != block;
    };
    // The blocks of a loop stay together in this order.
    SmallVector<BasicBlock *> order;
    for (auto loop = scc_begin(&function); !loop.isAtEnd(); ++loop)
      copy_if(*loop, std::back_inserter(order), std::not_fn(onlyReturns));
    std::ranges::reverse(order);
    DenseMap<BasicBlock *, size_t> places;
    for (auto [place, block] : enumerate(order))
      places[block] = place;
    // By place, how many more jumps pass over it than over the one before.
    std::vector<int64_t> jumps(order.size() + 1);
    for (auto [from, block] : enumerate(order))
      for (BasicBlock *next : successors(block)) {
        size_t to = places.lookup_or(next, from + 1);
        ++jumps[to > from ? from + 1 : to];
        --jumps[to > from ? to : from + 1];
      }
    size_t length = stretchLength;
    int64_t passing = 0;
    for (auto [place, block] : enumerate(order)) {
      passing += jumps[place];
      if (length >= stretchLength && passing == 0 && block->phis().empty()) {
        stretches.emplace_back();
        length = 0;
      }
      stretches.back().blocks.push_back(block);
      length += block->size();
      for (BasicBlock *next : successors(block))
        if (onlyReturns(next) && next != stretches.back().blocks.back())
          stretches.back().blocks.push_back(next);
    }
  }

  void moveOut(size_t number) {
    Stretch &stretch = stretches[number];
    Function *own = stretch.function = Function::Create(
        FunctionType::get(builder.getInt32Ty(), builder.getPtrTy(), false),
        Function::InternalLinkage, "", function.getParent());
    own->setDoesNotThrow();
    own->addFnAttr(Attribute::NoInline);
    numbers[own] = number + 1;
    builder.SetInsertPoint(BasicBlock::Create(function.getContext(), "", own));
    builder.CreateBr(stretch.blocks[0]);
    for (BasicBlock *block : stretch.blocks)
      own->splice(own->end(), &function, block->getIterator());
    if (number + 1 < stretches.size()) {
      builder.SetInsertPoint(
          BasicBlock::Create(function.getContext(), "", own));
      builder.CreateRet(builder.getInt32(goesOn));
      stretches[number + 1].blocks[0]->replaceUsesWithIf(
          builder.GetInsertBlock(), [](Use &) { return true; });
    }
    // It only calls kernels, so optimising it would gain nothing.
    SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> backEdges;
    FindFunctionBackedges(*own, backEdges);
    if (backEdges.empty())
      own->addFnAttr(Attribute::OptimizeNone);
  }

  void loadInputs(size_t number, const Stretch &stretch) {
    builder.SetInsertPoint(stretch.function->getEntryBlock().getTerminator());
    for (BasicBlock *block : stretch.blocks)
      for (Instruction &op : *block)
        for (Use &use : op.operands()) {
          auto *maker = dyn_cast<Instruction>(use.get());
          if (maker ? maker->getFunction() == stretch.function
                    : !isa<Argument>(use.get()))
            continue;
          Crossing &crossing = crossings[use.get()];
          if (std::exchange(crossing.lastStretch, number + 1) != number + 1)
            crossing.loads.push_back(builder.CreateAlignedLoad(
                use->getType(), stretch.function->getArg(0), Align(8)));
          use.set(crossing.loads.back());
        }
  }

  /// A slot is free again after the last stretch that loads it.
  void storeOutputs(BasicBlock *top) {
    std::vector<SmallVector<Value *, 0>> made(stretches.size() + 1);
    for (Value *value : make_first_range(crossings)) {
      auto *maker = dyn_cast<Instruction>(value);
      made[maker ? numbers.lookup(maker->getFunction()) : 0].push_back(value);
    }
    std::vector<SmallVector<uint64_t, 0>> freedAt(made.size());
    SmallVector<uint64_t> unused;
    uint64_t slots = 0;
    for (auto [number, values] : enumerate(made)) {
      unused.append(freedAt[number]);
      for (Value *value : values) {
        uint64_t count = divideCeil(
            function.getDataLayout().getTypeStoreSize(value->getType()), 8);
        uint64_t slot = count == 1 && !unused.empty()
                            ? unused.pop_back_val()
                            : std::exchange(slots, slots + count);
        const Crossing &crossing = crossings[value];
        freedAt[crossing.lastStretch].push_back(slot);
        auto address = [&](Value *base) {
          return builder.CreateConstGEP1_64(builder.getInt64Ty(), base, slot);
        };
        for (LoadInst *load : crossing.loads) {
          builder.SetInsertPoint(load);
          load->setOperand(0, address(load->getPointerOperand()));
        }
        if (number == 0)
          builder.SetInsertPoint(top);
        else
          builder.SetInsertPoint(
              cast<Instruction>(value)->getInsertionPointAfterDef().value());
        Value *base = number == 0
                          ? frame
                          : static_cast<Value *>(
                                stretches[number - 1].function->getArg(0));
        builder.CreateAlignedStore(value, address(base), Align(8));
      }
    }
    frame->setOperand(0, builder.getInt64(std::max<uint64_t>(slots, 1)));
  }

  /// A loop over a table, which is as short however many there are.
  void callAll(BasicBlock *top) {
    auto entries = map_to_vector(
        stretches, [](Stretch &each) -> Constant * { return each.function; });
    auto *type = ArrayType::get(builder.getPtrTy(), entries.size());
    auto *table = new GlobalVariable(*function.getParent(), type, true,
                                     GlobalValue::PrivateLinkage,
                                     ConstantArray::get(type, entries));
    auto *loop = BasicBlock::Create(function.getContext(), "", &function);
    auto *end = BasicBlock::Create(function.getContext(), "", &function);
    builder.SetInsertPoint(top);
    builder.CreateBr(loop);
    builder.SetInsertPoint(loop);
    PHINode *entry = builder.CreatePHI(builder.getPtrTy(), 2);
    entry->addIncoming(table, top);
    Value *status = builder.CreateCall(
        stretches[0].function->getFunctionType(),
        builder.CreateLoad(builder.getPtrTy(), entry), frame);
    entry->addIncoming(builder.CreateConstGEP1_64(builder.getPtrTy(), entry, 1),
                       loop);
    builder.CreateCondBr(builder.CreateICmpEQ(status, builder.getInt32(goesOn)),
                         loop, end);
    builder.SetInsertPoint(end);
    builder.CreateRet(status);
  }

  Function &function;
  IRBuilder<> builder;
  AllocaInst *frame = nullptr;
  std::vector<Stretch> stretches;
  /// Stretches count from 1 here, and 0 is the function itself.
  DenseMap<Function *, size_t> numbers;
  MapVector<Value *, Crossing> crossings;
};

} // namespace

void splitLongFunctions(Module &module) {
  SmallVector<Function *> functions;
  for (Function &function : module)
    if (!function.hasFnAttribute(Attribute::NoInline) &&
        function.getInstructionCount() >= longFunction)
      functions.push_back(&function);
  for (Function *function : functions)
    FunctionSplitter(*function).run();
}

} // namespace serrate::lowering
