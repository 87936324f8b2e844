//===- RoutedRows.cpp - Several tensors in one route ----------------------===//

#include "Lowering/Ops/RoutedRows.h"

using namespace mlir;

namespace serrate::lowering {

static Index readCount(Emitter &emitter, const RoutedRows &part,
                       const Index &device) {
  return Index::of(read(emitter, part.counts, device)[0]);
}

RoutedRows allocateMessage(Emitter &emitter, ArrayRef<RoutedRows> parts) {
  constexpr StringLiteral problem =
      "the counts of a route do not add up to its {} rows";
  Index devices = parts[0].counts.sizes[0], elements = 0;
  Values unsent;
  for (const RoutedRows &part : parts) {
    elements = elements + product(part.rows.sizes);
    unsent.push_back(emitter.value(part.rows.sizes[0]));
  }
  Tensor counts = allocate(emitter, emitter.i64, {devices}, Place::Host);
  unsent =
      emitter.loop(devices, unsent, [&](const Index &device, ValueRange left) {
        Values next;
        Index total = 0;
        for (auto [part, rows] : llvm::zip_equal(parts, left)) {
          Index count = readCount(emitter, part, device);
          emitter.require(
              emitter.compare(Predicate::ule, count, Index::of(rows)), problem,
              part.rows.sizes[0]);
          total = total + count * part.getWidth();
          next.push_back(emitter.value(Index::of(rows) - count));
        }
        write(emitter, emitter.value(total), counts, device);
        return next;
      });
  for (auto [part, rows] : llvm::zip_equal(parts, unsent))
    emitter.require(emitter.compare(Predicate::eq, Index::of(rows), 0), problem,
                    part.rows.sizes[0]);
  return {allocate(emitter, parts[0].rows.element, {elements}), counts};
}

/// Visits one device's rows of one part, and their place in the message.
static void
forEachRun(Emitter &emitter, ArrayRef<RoutedRows> parts, const Tensor &message,
           function_ref<void(const Tensor &run, const Tensor &place)> visit) {
  Values zeros(parts.size(), emitter.zero(emitter.i64));
  emitter.loop(parts[0].counts.sizes[0], zeros,
               [&](const Index &device, ValueRange done) {
                 Index place = 0;
                 for (Value begin : done)
                   place = place + Index::of(begin);
                 Values next;
                 for (auto [part, begin] : llvm::zip_equal(parts, done)) {
                   Tensor flat = part.rows;
                   flat.sizes = {product(part.rows.sizes)};
                   flat.leaves[0].access.strides = {1};
                   Index size = emitter.atom(readCount(emitter, part, device) *
                                             part.getWidth());
                   place = emitter.atom(place);
                   visit(flat.slice(0, Index::of(begin), size),
                         message.slice(0, place, size));
                   place = place + size;
                   next.push_back(emitter.value(Index::of(begin) + size));
                 }
                 return next;
               });
}

void packMessage(Emitter &emitter, ArrayRef<RoutedRows> parts,
                 const RoutedRows &message) {
  forEachRun(emitter, parts, message.rows,
             [&](const Tensor &run, const Tensor &place) {
               assign(emitter, place, run);
             });
}

void unpackMessage(Emitter &emitter, ArrayRef<RoutedRows> parts,
                   const RoutedRows &message) {
  forEachRun(emitter, parts, message.rows,
             [&](const Tensor &run, const Tensor &place) {
               assign(emitter, run, place);
             });
}

} // namespace serrate::lowering
