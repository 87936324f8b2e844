//===- UndoLog.cpp - What a device has overwritten so far -----------------===//

#include "Execution/UndoLog.h"

#include "llvm/ADT/STLExtras.h"

using namespace serrate;

bool UndoLog::keep(void *first, const int64_t *box) {
  int64_t elementBytes = box[0], rank = box[1], elements = 1;
  std::vector<runtime::CopyDimension> loops(rank);
  for (int64_t dim = rank; dim-- > 0;) {
    loops[dim] = {box[2 + 2 * dim], elements, box[3 + 2 * dim]};
    elements *= loops[dim].size;
  }
  std::unique_ptr<std::byte[]> entries(new (std::nothrow)
                                           std::byte[elements * elementBytes]);
  if (!entries)
    return false;
  runtime::copyStrided(entries.get(), first, elementBytes, loops);
  for (runtime::CopyDimension &loop : loops)
    std::swap(loop.toStride, loop.fromStride);
  boxes.push_back({first, std::move(entries), elementBytes, std::move(loops)});
  return true;
}

void UndoLog::undo() const {
  for (const KeptBox &box : llvm::reverse(boxes))
    runtime::copyStrided(box.place, box.entries.get(), box.elementBytes,
                         box.loops);
}
