//===- ScatterSum.cpp - Accurate sums into a table, on the CPU ------------===//
//
// One entry of a table may get millions of updates, but a wider copy of the
// table would cost far more than a few updates do. So each row of the table
// counts its updates. After `shortSumTerms` of them, its contents move to the
// end of a queue and it starts again from zero. Once the updates are done, the
// queue's entries are added back in the same way, as updates of their own. No
// running sum then has more than `shortSumTerms` terms.
//
// A *row* is what one position of the indices updates. It spans the *columns*:
// the last dimensions of the updates, along which the indices don't run.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Ops/ScatterSum.h"

#include "Lowering/Core/Accumulate.h"
#include "Lowering/Core/Scalars.h"

using namespace mlir;

namespace serrate::lowering {
namespace {

class CascadingScatter {
public:
  CascadingScatter(Emitter &emitter, const ScatterSum &scatter);
  void run();

private:
  using Position = ScatterSum::Position;
  struct TableRow {
    Index number;
    /// Of its first entry, in the table's buffer.
    Index offset;
  };

  void forEachSource(function_ref<void(Position, const TableRow &)> body);
  void clearCounts();
  void add(const TableRow &row, function_ref<Value(Position)> termAt);
  Tensor entriesOf(const TableRow &row) const;
  Indices inQueue(const Index &place, Position column) const;
  Index queueLength() {
    return Index::of(emitter.load(lengthSlot, emitter.i64, 0));
  }

  Emitter &emitter;
  const ScatterSum &scatter;
  /// The sizes of the updates are those of the sources, then of the columns.
  Indices sources, columns;
  /// The table's sizes, with 1 along the columns.
  Indices rows;
  /// The table's strides along the columns.
  Indices columnStrides;
  Tensor counts, queuedRows, queuedSums;
  Value lengthSlot;
};

} // namespace

CascadingScatter::CascadingScatter(Emitter &emitter, const ScatterSum &scatter)
    : emitter(emitter), scatter(scatter), rows(scatter.table.sizes) {
  int64_t sourceRank = *llvm::max_element(scatter.indexDims) + 1;
  ArrayRef<Index> sizes = scatter.updates.sizes;
  sources = Indices(sizes.take_front(sourceRank));
  columns = Indices(sizes.drop_front(sourceRank));
  columnStrides.resize(columns.size());
  for (auto [d, size, stride] :
       llvm::zip_equal(scatter.dims, rows, scatter.table.strides())) {
    if (d < sourceRank)
      continue;
    size = 1;
    columnStrides[d - sourceRank] = stride;
  }
}

void CascadingScatter::forEachSource(
    function_ref<void(Position, const TableRow &)> body) {
  forEach(emitter, sources, [&](Position source) {
    Indices firstColumn(source);
    firstColumn.resize(scatter.updates.rank());
    scatter.locate(firstColumn, [&](Position target) {
      body(source, {emitter.atom(Access::rowMajor(rows).at(target)),
                    emitter.atom(scatter.table.leaves[0].access.at(target))});
    });
  });
}

/// The time for this must follow the updates, however large the table is.
void CascadingScatter::clearCounts() {
  constexpr int64_t countsPerCacheLine = 64;
  auto clear = [&](const Index &row) {
    write(emitter, emitter.zero(counts.element), counts, row);
  };
  Index limit = product(sources) * countsPerCacheLine;
  emitter.when(emitter.compare(Predicate::sle, product(rows), limit),
               [&] { emitter.loop(product(rows), clear); });
  emitter.when(emitter.compare(Predicate::slt, limit, product(rows)), [&] {
    forEachSource([&](Position, const TableRow &row) { clear(row.number); });
  });
}

Tensor CascadingScatter::entriesOf(const TableRow &row) const {
  Tensor entries = scatter.table;
  entries.sizes = columns;
  entries.leaves[0].access = {row.offset, columnStrides};
  return entries;
}

Indices CascadingScatter::inQueue(const Index &place, Position column) const {
  Indices position{place};
  llvm::append_range(position, column);
  return position;
}

void CascadingScatter::add(const TableRow &row,
                           function_ref<Value(Position)> termAt) {
  Tensor entries = entriesOf(row);
  forEach(emitter, columns, [&](Position column) {
    Value term = termAt(column);
    Value sum = emitCombiner(emitter, Combiner::Sum,
                             read(emitter, entries, column)[0], term);
    write(emitter, sum, entries, column);
  });

  Value count = read(emitter, counts, row.number)[0];
  count = emitter.make<LLVM::AddOp>(count, emitter.integer(counts.element, 1));
  write(emitter, count, counts, row.number);
  Value isFull = emitter.make<LLVM::ICmpOp>(
      Predicate::eq, count, emitter.integer(counts.element, shortSumTerms));
  emitter.when(isFull, [&] {
    Index place = queueLength();
    emitter.store(emitter.value(place + 1), lengthSlot, emitter.i64, 0);
    write(emitter, emitter.value(row.number), queuedRows, {place, 0});
    write(emitter, emitter.value(row.offset), queuedRows, {place, 1});
    write(emitter, emitter.zero(counts.element), counts, row.number);
    forEach(emitter, columns, [&](Position column) {
      write(emitter, read(emitter, entries, column)[0], queuedSums,
            inQueue(place, column));
      write(emitter, emitIdentity(emitter, Combiner::Sum, entries.element),
            entries, column);
    });
  });
}

void CascadingScatter::run() {
  // Each entry of the queue replaces `shortSumTerms` updates by one.
  Index capacity = divide(emitter, product(sources), shortSumTerms - 1);
  counts = allocate(emitter, emitter.builder.getI8Type(), {product(rows)});
  queuedRows = allocate(emitter, emitter.i64, {capacity, 2});
  queuedSums =
      allocate(emitter, scatter.table.element, inQueue(capacity, columns));
  emitter.kernel([&] {
    lengthSlot = emitter.slots(1);
    emitter.store(emitter.zero(emitter.i64), lengthSlot, emitter.i64, 0);
    clearCounts();
    forEachSource([&](Position source, const TableRow &row) {
      add(row, [&](Position column) {
        Indices position(source);
        llvm::append_range(position, column);
        return read(emitter, scatter.updates, position)[0];
      });
    });
    emitter.loop(capacity, [&](const Index &place) {
      emitter.when(emitter.compare(Predicate::slt, place, queueLength()), [&] {
        TableRow row{Index::of(read(emitter, queuedRows, {place, 0})[0]),
                     Index::of(read(emitter, queuedRows, {place, 1})[0])};
        add(row, [&](Position column) {
          return read(emitter, queuedSums, inQueue(place, column))[0];
        });
      });
    });
  });
}

void scatterSumOnHost(Emitter &emitter, const ScatterSum &scatter) {
  CascadingScatter(emitter, scatter).run();
}

} // namespace serrate::lowering
