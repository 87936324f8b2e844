//===- Agenda.h - A block's order, and the memory that it leaves -*- C++
//-*-===//

#ifndef SERRATE_LIB_TRANSFORMS_AGENDA_H
#define SERRATE_LIB_TRANSFORMS_AGENDA_H

#include "Analysis/SizeAnalysis.h"

#include "llvm/ADT/SetVector.h"

namespace serrate {

/// Numbers a block's ops once. An op that moves takes the number of the op that
/// it then stands before, so the numbers stay in order.
class Agenda {
public:
  /// `room` gives the bytes that may be added while an op runs.
  Agenda(mlir::Block &block, SizeAnalysis &sizes,
         llvm::function_ref<double(mlir::Operation *)> room);

  size_t size() const { return ops.size(); }
  /// The op that had this number at first.
  mlir::Operation *operator[](size_t number) const { return ops[number]; }
  size_t numberOf(mlir::Operation *op) const { return numbers.at(op); }
  void setNumber(mlir::Operation *op, size_t number) { numbers[op] = number; }
  /// The number of the first op that uses a result.
  size_t findFirstUse(mlir::Operation *op) const;

  struct Start {
    /// The least number before which the op could stand.
    size_t earliest = 0;
    /// The op, and the cheap ones that only it needs, each after its sources.
    llvm::SmallVector<mlir::Operation *> ops;
  };
  /// It looks back no further than `floor`.
  Start findStart(mlir::Operation *op, size_t floor) const;
  void moveUp(const Start &start, mlir::Operation *before);
  /// Moves those of the ops that are earlier to just before `place`.
  void moveDown(llvm::ArrayRef<mlir::Operation *> moved,
                mlir::Operation *place);

  double bytesOf(mlir::ValueRange tensors) const;
  /// These are for the ops from `begin` up to, but without, `end`.
  bool hasRoom(size_t begin, size_t end, double bytes) const;
  void takeRoom(size_t begin, size_t end, double bytes);

  mlir::Block &block;
  SizeAnalysis &sizes;

private:
  std::vector<mlir::Operation *> ops;
  llvm::DenseMap<mlir::Operation *, size_t> numbers;
  std::vector<double> rooms;
};

} // namespace serrate

#endif // SERRATE_LIB_TRANSFORMS_AGENDA_H
