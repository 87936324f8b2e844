//===- Scatter.cpp - Scatters whose result does not depend on timing ------===//
//
// Atomics serve any combiner that is exact in every order. A sum of floats is
// not, so its terms become integers first: multiples of a unit that the largest
// term of each entry sets, with 30 bits or more to spare.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Cuda/Grid.h"
#include "Lowering/Cuda/Kernels.h"

using namespace mlir;

namespace serrate::lowering {

using Atomic = LLVM::AtomicBinOp;

static void applyAtomic(Emitter &emitter, Atomic kind, const Tensor &memory,
                        ArrayRef<Index> position, Value operand) {
  const Leaf &leaf = memory.leaves[0];
  Value address = emitter.address(leaf.buffer->pointer, leaf.element,
                                  leaf.access.at(position));
  emitter.make<LLVM::AtomicRMWOp>(kind, address, operand,
                                  LLVM::AtomicOrdering::monotonic, "device");
}

static std::optional<Atomic> exactAtomic(Combiner combiner, Type element) {
  bool isFloat = isa<FloatType>(element);
  switch (combiner) {
  case Combiner::Sum:
    return isFloat ? std::nullopt : std::optional(Atomic::add);
  case Combiner::Max:
    return isFloat ? Atomic::fmaximum : Atomic::max;
  case Combiner::Min:
    return isFloat ? Atomic::fminimum : Atomic::min;
  case Combiner::MaxNum:
    return Atomic::fmax;
  case Combiner::MinNum:
    return Atomic::fmin;
  case Combiner::UMax:
    return Atomic::umax;
  case Combiner::UMin:
    return Atomic::umin;
  case Combiner::And:
    return Atomic::_and;
  case Combiner::Or:
    return Atomic::_or;
  case Combiner::Xor:
    return Atomic::_xor;
  default:
    return std::nullopt;
  }
}

/// Extending the sign keeps both the signed and the unsigned order.
static Tensor resized(Emitter &emitter, const Tensor &tensor, Type element) {
  return Tensor::map(element, tensor.sizes, tensor, 1,
                     [&emitter, element](ArrayRef<Value> operands) {
                       return emitter.resize(operands[0], registerType(element),
                                             true);
                     });
}

static void scatterAtomically(Emitter &emitter, const Scatter &scatter,
                              Atomic kind) {
  Tensor &table = scatter.table;
  Type element = table.element;
  unsigned width = registerType(element).getIntOrFloatBitWidth();
  bool isWord = width == 32 || width == 64;
  if (!isWord)
    table = own(emitter, resized(emitter, table,
                                 width < 32 ? emitter.i32 : emitter.i64));
  forEachThread(emitter, product(scatter.sizes), [&](const Index &number) {
    scatter.visit(delinearize(emitter, number, scatter.sizes),
                  [&](ArrayRef<Index> position, Value update) {
                    applyAtomic(emitter, kind, table, position,
                                emitter.resize(
                                    update, registerType(table.element), true));
                  });
  });
  if (!isWord)
    table = resized(emitter, table, element);
}

namespace {

/// A *row* of the table is what one position of the indices picks, and a
/// *source* is such a position. The sums are kept by row, or if there are more
/// rows than sources, by the row's *leader*: any one of its sources.
class FixedPointSum {
public:
  FixedPointSum(Emitter &emitter, const Scatter &scatter);
  void run();

private:
  struct Update {
    Value value;
    ArrayRef<Index> position;
    Index source, row, column;
  };

  void forEachUpdate(bool firstColumnOnly,
                     function_ref<void(const Update &)> body);
  Index leaderOf(const Update &update) {
    return Index::of(read(emitter, leaders, update.row)[0]);
  }
  Indices slotOf(const Update &update);
  Value exponentOf(Value real);
  Value isFinite(Value real);
  /// The exponent of two by which the terms of a slot are scaled.
  Index shiftAt(ArrayRef<Index> slot);
  Value scale(Value real, const Index &shift);
  void addTerm(const Update &update);
  void addTotal(const Update &update);

  Emitter &emitter;
  const Scatter &scatter;
  Type f64;
  /// Of the updates and of the table, with 1 for the other dimensions.
  Indices sources, columns, rows;
  Tensor leaders, exponents, sums;
  /// Scaled terms are below 2 to this power, so that no sum overflows.
  Index headroom;
};

} // namespace

FixedPointSum::FixedPointSum(Emitter &emitter, const Scatter &scatter)
    : emitter(emitter), scatter(scatter), f64(emitter.builder.getF64Type()),
      sources(scatter.sizes.size(), 1), columns(scatter.sizes),
      rows(scatter.table.sizes) {
  for (int64_t d : scatter.indexDims)
    std::swap(sources[d], columns[d]);
  for (auto [d, size] : llvm::zip_equal(scatter.dims, rows))
    if (d >= 0 && !llvm::is_contained(scatter.indexDims, d))
      size = 1;
}

static Index numberOf(ArrayRef<Index> position, ArrayRef<Index> sizes) {
  Index number = 0;
  for (auto [coordinate, size] : llvm::zip_equal(position, sizes))
    if (size != 1)
      number = number * size + coordinate;
  return number;
}

void FixedPointSum::forEachUpdate(bool firstColumnOnly,
                                  function_ref<void(const Update &)> body) {
  Indices sizes(scatter.sizes);
  if (firstColumnOnly)
    for (auto [size, column] : llvm::zip_equal(sizes, columns))
      if (column != 1)
        size = smaller(emitter, size, 1);
  forEachThread(emitter, product(sizes), [&](const Index &number) {
    Indices at = delinearize(emitter, number, sizes);
    scatter.visit(at, [&](ArrayRef<Index> position, Value value) {
      body({value, position, numberOf(at, sources), numberOf(position, rows),
            numberOf(at, columns)});
    });
  });
}

Indices FixedPointSum::slotOf(const Update &update) {
  Value isByRow =
      emitter.compare(Predicate::sle, product(rows), product(sources));
  Value row = emitter.value(update.row);
  return {
      Index::of(emitter.select(isByRow, row, emitter.value(leaderOf(update)))),
      update.column};
}

/// As it is stored, with its bias.
Value FixedPointSum::exponentOf(Value real) {
  Value bits = emitter.make<LLVM::BitcastOp>(emitter.i32,
                                             emitter.make<LLVM::FAbsOp>(real));
  return emitter.make<LLVM::LShrOp>(bits, emitter.integer(emitter.i32, 23));
}

Value FixedPointSum::isFinite(Value real) {
  return emitter.make<LLVM::ICmpOp>(Predicate::ne, exponentOf(real),
                                    emitter.integer(emitter.i32, 255));
}

/// A float whose stored exponent is e is below 2^(e - 126).
Index FixedPointSum::shiftAt(ArrayRef<Index> slot) {
  Value largest = read(emitter, exponents, slot)[0];
  return headroom + 126 -
         Index::of(emitter.resize(largest, emitter.i64, false));
}

Value FixedPointSum::scale(Value real, const Index &shift) {
  Value bits = emitter.value((shift + 1023) * (int64_t{1} << 52));
  return emitter.make<LLVM::FMulOp>(real,
                                    emitter.make<LLVM::BitcastOp>(f64, bits));
}

void FixedPointSum::addTerm(const Update &update) {
  emitter.branch(
      isFinite(update.value),
      [&] {
        Indices slot = slotOf(update);
        Value wide = emitter.make<LLVM::FPExtOp>(f64, update.value);
        Value term = emitter.intrinsic("roundeven", scale(wide, shiftAt(slot)));
        applyAtomic(emitter, Atomic::add, sums, slot,
                    emitter.make<LLVM::FPToSIOp>(emitter.i64, term));
        return Values();
      },
      [&] {
        // Infinities and NaNs add up alike in any order.
        applyAtomic(emitter, Atomic::fadd, scatter.table, update.position,
                    update.value);
        return Values();
      });
}

void FixedPointSum::addTotal(const Update &update) {
  Value leads = emitter.compare(Predicate::eq, leaderOf(update), update.source);
  emitter.when(leads, [&] {
    Indices slot = slotOf(update);
    Value total =
        emitter.make<LLVM::SIToFPOp>(f64, read(emitter, sums, slot)[0]);
    total = scale(total, 0 - shiftAt(slot));
    Value entry = emitter.make<LLVM::FPExtOp>(
        f64, read(emitter, scatter.table, update.position)[0]);
    total = emitter.make<LLVM::FAddOp>(entry, total);
    write(emitter, emitter.make<LLVM::FPTruncOp>(emitter.f32, total),
          scatter.table, update.position);
  });
}

void FixedPointSum::run() {
  Value leadingZeros = emitter.intrinsic(
      "ctlz", {emitter.value(product(sources)), emitter.zero(emitter.i1)});
  headroom = Index::of(leadingZeros) - 2;
  Indices slots{smaller(emitter, product(rows), product(sources)),
                product(columns)};
  auto zeros = [&](Type type) {
    return own(emitter, Tensor::splat(type, slots, emitter.zero(type)));
  };
  leaders = allocate(emitter, emitter.i64, {product(rows)});
  exponents = zeros(emitter.i32);
  sums = zeros(emitter.i64);

  forEachUpdate(/*firstColumnOnly=*/true, [&](const Update &update) {
    write(emitter, emitter.value(update.source), leaders, update.row);
  });
  forEachUpdate(/*firstColumnOnly=*/false, [&](const Update &update) {
    emitter.when(isFinite(update.value), [&] {
      applyAtomic(emitter, Atomic::umax, exponents, slotOf(update),
                  exponentOf(update.value));
    });
  });
  forEachUpdate(/*firstColumnOnly=*/false,
                [&](const Update &update) { addTerm(update); });
  forEachUpdate(/*firstColumnOnly=*/false,
                [&](const Update &update) { addTotal(update); });
}

bool scatterInParallel(Emitter &emitter, const Scatter &scatter) {
  // A thread applies this many in the time that more launches would take.
  constexpr int64_t fewUpdates = 16;
  if (scatter.turns.constant().value_or(INT64_MAX) <= fewUpdates)
    return false;
  Type element = scatter.table.element;
  if (std::optional<Atomic> kind = exactAtomic(scatter.combiner, element))
    scatterAtomically(emitter, scatter, *kind);
  else if (scatter.combiner == Combiner::Sum && element.isF32())
    FixedPointSum(emitter, scatter).run();
  else
    return false;
  return true;
}

} // namespace serrate::lowering
