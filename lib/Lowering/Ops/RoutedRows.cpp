//===- RoutedRows.cpp - Several tensors in one route ----------------------===//

#include "Lowering/Ops/RoutedRows.h"

using namespace mlir;

namespace serrate::lowering {

static Index readCount(Emitter &emitter, const RoutedRows &part,
                       const Index &device) {
  return Index::of(read(emitter, part.counts, device)[0]);
}

/// A number for each device, which lasts until the op has been lowered.
static Tensor makeTable(Emitter &emitter, const Index &devices) {
  return Tensor::wrap(emitter, emitter.i64, {devices},
                      emitter.slots(devices.constant().value()),
                      Ownership::Borrowed, Place::Host);
}

// A route may have hundreds of parts, so each gets a loop of its own.
RoutedRows allocateMessage(Emitter &emitter, ArrayRef<RoutedRows> parts) {
  constexpr StringLiteral problem =
      "the counts of a route do not add up to its {} rows";
  Index devices = parts[0].counts.sizes[0], elements = 0;
  Tensor counts = makeTable(emitter, devices);
  emitter.loop(devices, [&](const Index &device) {
    write(emitter, emitter.zero(emitter.i64), counts, device);
  });
  for (const RoutedRows &part : parts) {
    const Index &rows = part.rows.sizes[0];
    elements = emitter.atom(elements + product(part.rows.sizes));
    auto add = [&](const Index &device, ValueRange left) -> Values {
      Index count = readCount(emitter, part, device);
      emitter.require(
          emitter.compare(Predicate::ule, count, Index::of(left[0])), problem,
          rows);
      Index before = Index::of(read(emitter, counts, device)[0]);
      write(emitter, emitter.value(before + count * part.getWidth()), counts,
            device);
      return {emitter.value(Index::of(left[0]) - count)};
    };
    emitter.kernel([&] {
      Value unsent = emitter.loop(devices, emitter.value(rows), add)[0];
      emitter.require(emitter.compare(Predicate::eq, Index::of(unsent), 0),
                      problem, rows);
    });
  }
  return {allocate(emitter, parts[0].rows.element, {elements}), counts};
}

/// Visits one device's rows of one part, and their place in the message.
static void
forEachRun(Emitter &emitter, ArrayRef<RoutedRows> parts,
           const RoutedRows &message,
           function_ref<void(const Tensor &run, const Tensor &place)> visit) {
  Index devices = message.counts.sizes[0];
  Value zero = emitter.zero(emitter.i64);
  Tensor places = makeTable(emitter, devices);
  emitter.loop(devices, zero, [&](const Index &device, ValueRange done) {
    write(emitter, done[0], places, device);
    return Values{emitter.value(Index::of(done[0]) +
                                readCount(emitter, message, device))};
  });
  for (const RoutedRows &part : parts) {
    Tensor flat = part.rows;
    flat.sizes = {product(part.rows.sizes)};
    flat.leaves[0].access.strides = {1};
    emitter.loop(devices, zero, [&](const Index &device, ValueRange done) {
      Index begin = Index::of(done[0]),
            place = Index::of(read(emitter, places, device)[0]),
            size = emitter.atom(readCount(emitter, part, device) *
                                part.getWidth());
      visit(flat.slice(0, begin, size), message.rows.slice(0, place, size));
      write(emitter, emitter.value(place + size), places, device);
      return Values{emitter.value(begin + size)};
    });
  }
}

void packMessage(Emitter &emitter, ArrayRef<RoutedRows> parts,
                 const RoutedRows &message) {
  forEachRun(emitter, parts, message,
             [&](const Tensor &run, const Tensor &place) {
               assign(emitter, place, run);
             });
}

void unpackMessage(Emitter &emitter, ArrayRef<RoutedRows> parts,
                   const RoutedRows &message) {
  forEachRun(emitter, parts, message,
             [&](const Tensor &run, const Tensor &place) {
               assign(emitter, run, place);
             });
}

} // namespace serrate::lowering
