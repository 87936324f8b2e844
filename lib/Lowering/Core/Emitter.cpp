//===- Emitter.cpp - Writing the LLVM dialect -----------------------------===//

#include "Lowering/Core/Emitter.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace serrate::lowering {

Index Index::of(Value value) {
  APInt known;
  if (matchPattern(value, m_ConstantInt(&known)))
    return known.getSExtValue();
  Index result;
  result.add({1, {value}});
  return result;
}

Type registerType(Type type) {
  if (type.isF32() || type.isF64())
    return type;
  bool isSmallFloat = isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8;
  if (!type.isIntOrIndex() && !isHalf(type) && !isSmallFloat)
    return {};
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  if (width == 0 || width > 64)
    return {};
  return IntegerType::get(type.getContext(), width);
}

static Type memoryType(Type element) {
  if (element.isF32() || element.isF64())
    return element;
  return IntegerType::get(element.getContext(), 8 * elementBytes(element));
}

Emitter::Emitter(ModuleOp output, Target target)
    : builder(output.getContext()), location(output.getLoc()), target(target),
      home(target == Target::Cuda ? Place::Device : Place::Host),
      i1(builder.getI1Type()), i32(builder.getI32Type()),
      i64(builder.getI64Type()), f32(builder.getF32Type()),
      pointer(LLVM::LLVMPointerType::get(output.getContext())), output(output) {
}

Value Emitter::constant(TypedAttr value) {
  Value &cached = frame.constants[value];
  if (!cached) {
    OpBuilder entry = OpBuilder::atBlockBegin(frame.entry);
    cached = LLVM::ConstantOp::create(entry, location, value.getType(), value);
  }
  return cached;
}

Value Emitter::integer(Type type, int64_t value) {
  APInt bits = APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return constant(builder.getIntegerAttr(type, bits));
}

Value Emitter::real(Type type, double value) {
  return constant(builder.getFloatAttr(type, value));
}

Value Emitter::zero(Type type) { return constant(builder.getZeroAttr(type)); }

Value Emitter::value(const Index &index) {
  Value sum;
  for (const Index::ScaledValue &term : index.getTerms()) {
    Value part;
    if (term.coefficient != 1 || term.factors.empty())
      part = integer(i64, static_cast<int64_t>(term.coefficient));
    for (Value factor : term.factors)
      part = part ? make<LLVM::MulOp>(factor, part) : factor;
    sum = sum ? make<LLVM::AddOp>(sum, part) : part;
  }
  return sum ? sum : zero(i64);
}

Index Emitter::atom(const Index &index) {
  return index.getTerms().size() > 1 ? Index::of(value(index)) : index;
}

Value Emitter::resize(Value integer, Type type, bool isSigned) {
  if (integer.getType() == type)
    return integer;
  if (type.getIntOrFloatBitWidth() < integer.getType().getIntOrFloatBitWidth())
    return make<LLVM::TruncOp>(type, integer);
  if (isSigned)
    return make<LLVM::SExtOp>(type, integer);
  return make<LLVM::ZExtOp>(type, integer);
}

Value Emitter::select(Value condition, Value ifTrue, Value ifFalse) {
  return make<LLVM::SelectOp>(condition, ifTrue, ifFalse);
}

Value Emitter::intrinsic(StringRef name, ValueRange operands) {
  return make<LLVM::CallIntrinsicOp>(operands[0].getType(),
                                     builder.getStringAttr("llvm." + name),
                                     operands)
      .getResult(0);
}

Value Emitter::widen(Value value, Type type) {
  if (!isHalf(type) || value.getType() == f32)
    return value;
  if (type.isF16())
    return make<LLVM::FPExtOp>(f32, make<LLVM::BitcastOp>(type, value));
  Value bits = make<LLVM::ShlOp>(resize(value, i32, false), integer(i32, 16));
  return make<LLVM::BitcastOp>(f32, bits);
}

Value Emitter::narrow(Value value, Type type) {
  Type i16 = builder.getI16Type();
  if (!isHalf(type) || value.getType() == i16)
    return value;
  if (type.isF16())
    return make<LLVM::BitcastOp>(i16, make<LLVM::FPTruncOp>(type, value));
  if (value.getType() != f32)
    value = make<LLVM::FPTruncOp>(f32, value);
  if (isOnDevice())
    return make<LLVM::BitcastOp>(i16, make<LLVM::FPTruncOp>(type, value));
  // LLVM's own conversion calls a function that older C libraries lack.
  Value bits = make<LLVM::BitcastOp>(i32, value);
  Value upper = make<LLVM::LShrOp>(bits, integer(i32, 16));
  Value odd = make<LLVM::AndOp>(upper, integer(i32, 1));
  Value bias = make<LLVM::AddOp>(odd, integer(i32, 0x7fff));
  Value rounded =
      make<LLVM::LShrOp>(make<LLVM::AddOp>(bits, bias), integer(i32, 16));
  Value isNan = make<LLVM::FCmpOp>(LLVM::FCmpPredicate::uno, value, value);
  Value quiet = make<LLVM::OrOp>(upper, integer(i32, 0x40));
  return resize(select(isNan, quiet, rounded), i16, false);
}

Index divide(Emitter &emitter, const Index &count, const Index &by) {
  if (by == 1)
    return count;
  std::optional<int64_t> known = count.constant(), divisor = by.constant();
  if (known && divisor && *divisor > 0)
    return *known / *divisor;
  Value dividend = emitter.value(count);
  return Index::of(emitter.make<LLVM::UDivOp>(dividend, emitter.value(by)));
}

Index divideUp(Emitter &emitter, const Index &count, const Index &by) {
  return divide(emitter, count + by - 1, by);
}

Index smaller(Emitter &emitter, const Index &first, const Index &second) {
  std::optional<int64_t> left = first.constant(), right = second.constant();
  if (left && right)
    return std::min(*left, *right);
  return Index::of(
      emitter.intrinsic("smin", {emitter.value(first), emitter.value(second)}));
}

Index larger(Emitter &emitter, const Index &first, const Index &second) {
  std::optional<int64_t> left = first.constant(), right = second.constant();
  if (left && right)
    return std::max(*left, *right);
  return Index::of(
      emitter.intrinsic("smax", {emitter.value(first), emitter.value(second)}));
}

Index choose(Emitter &emitter, Value condition, const Index &ifTrue,
             const Index &ifFalse) {
  Value first = emitter.value(ifTrue);
  return Index::of(emitter.select(condition, first, emitter.value(ifFalse)));
}

static bool holds(Predicate predicate, int64_t left, int64_t right) {
  auto unsignedLeft = static_cast<uint64_t>(left);
  auto unsignedRight = static_cast<uint64_t>(right);
  switch (predicate) {
  case Predicate::eq:
    return left == right;
  case Predicate::sle:
    return left <= right;
  case Predicate::slt:
    return left < right;
  case Predicate::ule:
    return unsignedLeft <= unsignedRight;
  case Predicate::ult:
    return unsignedLeft < unsignedRight;
  default:
    llvm_unreachable("write the comparison with the smaller side first");
  }
}

Value Emitter::compare(Predicate predicate, const Index &left,
                       const Index &right) {
  if (left == right)
    return integer(i1, holds(predicate, 0, 0));
  std::optional<int64_t> first = left.constant(), second = right.constant();
  if (first && second)
    return integer(i1, holds(predicate, *first, *second));
  Value leftValue = value(left);
  return make<LLVM::ICmpOp>(predicate, leftValue, value(right));
}

Value Emitter::both(Value left, Value right) {
  if (matchPattern(left, m_One()) || matchPattern(right, m_Zero()))
    return right;
  if (matchPattern(right, m_One()) || matchPattern(left, m_Zero()))
    return left;
  return make<LLVM::AndOp>(left, right);
}

Value Emitter::either(Value left, Value right) {
  if (matchPattern(left, m_Zero()) || matchPattern(right, m_One()))
    return right;
  if (matchPattern(right, m_Zero()) || matchPattern(left, m_One()))
    return left;
  return make<LLVM::OrOp>(left, right);
}

Value Emitter::address(Value base, Type element, const Index &offset) {
  if (offset == 0)
    return base;
  return make<LLVM::GEPOp>(pointer, memoryType(element), base,
                           ValueRange(value(offset)),
                           LLVM::GEPNoWrapFlags::inbounds);
}

Value Emitter::load(Value base, Type element, const Index &offset) {
  Value at = address(base, element, offset);
  if (element == pointer)
    return make<LLVM::LoadOp>(pointer, at);
  return resize(make<LLVM::LoadOp>(memoryType(element), at),
                registerType(element), false);
}

void Emitter::store(Value value, Value base, Type element,
                    const Index &offset) {
  if (value.getType().isF64() && !element.isF64())
    value = make<LLVM::FPTruncOp>(f32, value);
  if (element != pointer)
    value = resize(narrow(value, element), memoryType(element), false);
  make<LLVM::StoreOp>(value, address(base, element, offset));
}

Value Emitter::slots(int64_t count) {
  int64_t first = std::exchange(frame.slotsInUse, frame.slotsInUse + count);
  if (!frame.slots || frame.slotsInUse > frame.slotCount) {
    frame.slotCount = frame.slotsInUse;
    OpBuilder entry = OpBuilder::atBlockBegin(frame.entry);
    Value size =
        LLVM::ConstantOp::create(entry, location, i64, frame.slotCount);
    if (!frame.slots)
      frame.slots =
          LLVM::AllocaOp::create(entry, location, pointer, i64, size, 8);
    frame.slots.getArraySizeMutable().assign(size);
    // Vector loops over an array of slots should not straddle cache lines.
    constexpr int64_t lineBytes = 64, manySlots = 128;
    if (frame.slotCount >= manySlots)
      frame.slots.setAlignment(lineBytes);
  }
  return address(frame.slots, i64, first);
}

Value Emitter::array(ArrayRef<Index> entries) {
  SmallVector<int64_t> known;
  for (const Index &entry : entries)
    if (std::optional<int64_t> number = entry.constant())
      known.push_back(*number);
  if (known.size() == entries.size() && !isOnDevice())
    return global(
        {reinterpret_cast<const char *>(known.data()), known.size_in_bytes()},
        8);
  Value memory = slots(std::ssize(entries));
  for (int64_t i = 0; i < std::ssize(entries); ++i)
    store(value(entries[i]), memory, i64, i);
  return memory;
}

Value Emitter::pointerArray(ArrayRef<Value> pointers) {
  Value memory = slots(std::ssize(pointers));
  for (int64_t i = 0; i < std::ssize(pointers); ++i)
    store(pointers[i], memory, pointer, i);
  return memory;
}

Value Emitter::global(StringRef bytes, unsigned alignment) {
  StringAttr contents = builder.getStringAttr(bytes);
  LLVM::GlobalOp &global = globals[{contents, alignment}];
  if (!global) {
    OpBuilder top = OpBuilder::atBlockBegin(output.getBody());
    global = LLVM::GlobalOp::create(
        top, location, LLVM::LLVMArrayType::get(top.getI8Type(), bytes.size()),
        /*isConstant=*/true, LLVM::Linkage::Private,
        ("data." + Twine(globals.size())).str(), contents, alignment);
  }
  return make<LLVM::AddressOfOp>(global);
}

Value Emitter::string(StringRef text) { return global(text.str() + '\0', 1); }

Block *Emitter::newBlock(TypeRange arguments) {
  OpBuilder::InsertionGuard guard(builder);
  return builder.createBlock(frame.entry->getParent(), {}, arguments,
                             SmallVector<Location>(arguments.size(), location));
}

Values Emitter::loop(const Index &count, ValueRange carried, LoopBody body) {
  if (count == 1)
    return body(0, carried);
  return stride(0, count, 1, carried, body);
}

Values Emitter::stride(const Index &begin, const Index &end, const Index &step,
                       ValueRange carried, LoopBody body) {
  Value limit = value(end);
  Values state{value(begin)};
  llvm::append_range(state, carried);
  Block *header = newBlock(TypeRange(state));
  make<LLVM::BrOp>(state, header);

  Block *trip = newBlock();
  builder.setInsertionPointToEnd(trip);
  Value counter = header->getArgument(0);
  ValueRange current = header->getArguments().drop_front();
  state = body(Index::of(counter), current);
  state.insert(
      state.begin(),
      make<LLVM::AddOp>(counter, value(step), LLVM::IntegerOverflowFlags::nsw));
  make<LLVM::BrOp>(state, header);

  Block *exit = newBlock();
  builder.setInsertionPointToEnd(header);
  make<LLVM::CondBrOp>(make<LLVM::ICmpOp>(Predicate::slt, counter, limit), trip,
                       exit);
  builder.setInsertionPointToEnd(exit);
  return current;
}

void Emitter::loop(const Index &count, function_ref<void(const Index &)> body) {
  loop(count, {}, [&](const Index &position, ValueRange) {
    body(position);
    return Values();
  });
}

Values Emitter::branch(Value condition, Branch ifTrue, Branch ifFalse) {
  Block *first = newBlock(), *second = newBlock();
  make<LLVM::CondBrOp>(condition, first, second);
  builder.setInsertionPointToEnd(first);
  Values results = ifTrue();
  Block *join = newBlock(TypeRange(results));
  make<LLVM::BrOp>(results, join);
  builder.setInsertionPointToEnd(second);
  make<LLVM::BrOp>(ifFalse(), join);
  builder.setInsertionPointToEnd(join);
  return ValueRange(join->getArguments());
}

void Emitter::when(Value condition, function_ref<void()> body) {
  if (matchPattern(condition, m_One()))
    return body();
  branch(
      condition,
      [&] {
        body();
        return Values();
      },
      [] { return Values(); });
}

} // namespace serrate::lowering
