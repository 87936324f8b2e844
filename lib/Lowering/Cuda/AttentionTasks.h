//===- AttentionTasks.h - An attention's work, cut up for a GPU -*- C++ -*-===//
//
// A *task* is a block of queries at one position of the batch. The tasks run in
// *chunks*: boxes along their letters, whose strips have a bounded size in all.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_CUDA_ATTENTIONTASKS_H
#define SERRATE_LIB_LOWERING_CUDA_ATTENTIONTASKS_H

#include "Lowering/Ops/AttentionTensors.h"

namespace serrate::lowering {

class AttentionTasks : protected AttentionTensors {
protected:
  struct AttentionTask {
    /// Within the chunk, and with a block's number for `q`.
    Position local;
    /// Of the first query and key that it takes.
    Position position;
    /// It takes `columns` of the row's `keys`. With no `rows`, it does nothing.
    Index rows, columns, keys;
  };

  AttentionTasks(Lowering &lowering, AttentionOp op);

  static Indices lookUp(const Position &position, llvm::StringRef some);
  /// Sets the letters to the place of element `number` of the box.
  void locate(Position &local, llvm::StringRef some, const Index &number);
  /// A tensor of `inner` sizes for each place in the box along some letters.
  SpelledTensor allocateFor(llvm::StringRef some, mlir::Type type,
                            llvm::ArrayRef<Index> inner);
  /// The inner dimensions of such a tensor at one place.
  static Tensor at(const SpelledTensor &boxed, const Position &local);
  /// Returns the chunks along each letter.
  Indices chooseBox(const Index &pitch);
  /// Into how many slices to cut each of `jobs`, to have about `blocks` in all.
  Index chooseSlices(const Index &jobs, int64_t blocks, const Index &most);
  /// The task without its masks. Letters that `local` lacks are at their first
  /// place, and `isInRow` says whether its row bounds it.
  AttentionTask enterUnmasked(const Position &local, bool isInRow = true);
  /// The task's range in `ranges`.
  Tensor findRange(const AttentionTask &task);
  /// The task with only the keys that its masks leave, unless it `takesAll`.
  AttentionTask narrow(AttentionTask task, mlir::Value takesAll);
  mlir::Value isWidened(const Position &local);
  /// A task whose strips have their weights.
  AttentionTask enterWeighed(const Position &local);
  /// The second trip is for the tasks that the first has widened.
  AttentionTask enterTrip(const Position &local, const Index &trip);
  /// Launches a kernel that gives a warp to each of the first `rows` of each
  /// task along some letters.
  void forEachRow(
      llvm::StringRef some, const Index &mostRows,
      llvm::function_ref<AttentionTask(const Position &)> enter,
      llvm::function_ref<void(const AttentionTask &, const Index &)> body);
  void updateAtomically(mlir::LLVM::AtomicBinOp kind, mlir::Value address,
                        const Index &operand);
  /// Heads mostly share their masks, so these are read once, beforehand.
  void findRanges();

  /// Those of a task.
  std::string letters;
  /// By letter: all tasks, those of a chunk, and this chunk's first.
  Position counts, box, origin;
  /// Two counts for each block: the keys from its first visible one to the end,
  /// and those from the start to its last visible one. In this form, both can
  /// start as 0 and be raised by each of the block's queries.
  SpelledTensor ranges;
  /// For each task of the chunk, whether a low peak makes it take all keys.
  SpelledTensor widened;
};

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CUDA_ATTENTIONTASKS_H
