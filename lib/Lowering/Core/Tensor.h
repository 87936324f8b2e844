//===- Tensor.h - Tensors as the lowering holds them ------------*- C++ -*-===//
//
// A tensor is a formula over leaves, and a leaf is a strided view of a buffer.
// For y = exp(transpose(x) - broadcast(m)), with x of 3x4:
//
//   sizes [4, 3]   leaves x[i + 4j], m[i]   formula exp(leaf0 - leaf1)
//
// Transposes, broadcasts, slices and most reshapes change only strides, and an
// elementwise op only grows the formula. No code is emitted until something
// reads or stores the elements, which is all there is to fusion.
//
// The leaves share ownership of their buffers while the compiler runs. When the
// last lets go, the call that frees the buffer is emitted there and then; while
// only one holds it, it may be overwritten.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_LOWERING_CORE_TENSOR_H
#define SERRATE_LIB_LOWERING_CORE_TENSOR_H

#include "Lowering/Core/Emitter.h"

#include <functional>
#include <memory>

namespace serrate::lowering {

enum class Ownership : std::uint8_t { Borrowed, Owned };

struct Buffer {
  Buffer(Emitter &emitter, mlir::Value pointer, Ownership ownership,
         Place place, Index bytes)
      : emitter(emitter), pointer(pointer), ownership(ownership), place(place),
        bytes(std::move(bytes)) {}
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer();

  /// Passes the duty to free the buffer to whoever gets the pointer.
  mlir::Value release() {
    ownership = Ownership::Borrowed;
    return pointer;
  }

  Emitter &emitter;
  mlir::Value pointer;
  Ownership ownership;
  Place place;
  Index bytes;
  /// A hash of a constant's contents, by which a GPU knows its copy.
  std::optional<uint64_t> digest;
};

/// A linear function of a position.
struct Access {
  Index offset;
  Indices strides;

  /// Coordinate `dimension` of a position of `rank`.
  static Access along(size_t rank, size_t dimension);
  static Access rowMajor(llvm::ArrayRef<Index> sizes);
  Index at(llvm::ArrayRef<Index> position) const;
  bool operator==(const Access &) const = default;
};

struct Leaf {
  /// Without one, the leaf's value is the access itself, as an index.
  std::shared_ptr<Buffer> buffer;
  mlir::Type element;
  Access access;
  /// Whether it is a slice or a window. A result that overwrote one would keep
  /// the whole buffer alive.
  bool isPart = false;

  /// Whether it alone refers to its buffer, and reads all of it in order.
  bool canOverwrite(llvm::ArrayRef<Index> sizes) const;
  bool operator==(const Leaf &) const = default;
};

struct Formula {
  using Compute = std::function<mlir::Value(llvm::ArrayRef<mlir::Value>)>;
  struct FormulaInput {
    /// Null where the operand is its one leaf.
    std::shared_ptr<const Formula> formula;
    /// Which of this formula's leaves are the operand's.
    llvm::SmallVector<unsigned> leaves;
  };

  Compute compute;
  llvm::SmallVector<FormulaInput, 2> operands;
  /// Of every element, if they are all the same.
  mlir::Value splat;
  /// Roughly the instructions for one element, shared parts counted again.
  unsigned cost = 0;
};

struct Tensor {
  mlir::Type element;
  Indices sizes;
  llvm::SmallVector<Leaf, 0> leaves;
  /// Null where the tensor is its one leaf.
  std::shared_ptr<const Formula> formula;

  static Tensor splat(mlir::Type element, Indices sizes, mlir::Value value);
  /// Each element is its own coordinate along `dimension`.
  static Tensor iota(mlir::MLIRContext *context, Indices sizes,
                     size_t dimension);
  /// `operands` all have `sizes`.
  static Tensor map(mlir::Type element, Indices sizes,
                    llvm::ArrayRef<Tensor> operands, unsigned cost,
                    Formula::Compute compute);
  static Tensor wrap(Emitter &emitter, mlir::Type element, Indices sizes,
                     mlir::Value pointer, Ownership ownership, Place place);

  size_t rank() const { return sizes.size(); }
  bool isMemory() const { return !formula && leaves[0].buffer; }
  bool isContiguous() const;
  /// Contiguous, at the start of a buffer that nothing else refers to.
  bool isExclusive() const;
  bool hasLeafIn(Place place) const;
  bool sharesBufferWith(const Tensor &other) const;
  /// Whether `outer` and then `inner` can be walked as one dimension.
  bool canMerge(size_t outer, size_t inner) const;
  /// Of a tensor in memory.
  const Indices &strides() const { return leaves[0].access.strides; }

  /// The tensor of `newSizes` whose element at p is this one's at
  /// (coordinates[0](p), coordinates[1](p), ...).
  Tensor view(Indices newSizes, llvm::ArrayRef<Access> coordinates) const;
  /// Keeps `dimensions`, in that order, and reads the others at 0.
  Tensor pick(llvm::ArrayRef<size_t> dimensions) const;
  Tensor slice(size_t dimension, const Index &begin, const Index &size) const;
  void markAsPart();
  /// Records that `dimension` is known to have `size`.
  void refine(size_t dimension, const Index &size);
};

/// Uninitialised and row-major. Here and below, the default place is the
/// emitter's home.
Tensor allocate(Emitter &emitter, mlir::Type element, Indices sizes,
                std::optional<Place> place = {});
/// Of the first element of a tensor in memory.
mlir::Value addressOf(Emitter &emitter, const Tensor &tensor);

/// The elements at one position of tensors of one shape, with what they share
/// computed once.
Values read(Emitter &emitter, llvm::ArrayRef<Tensor> tensors,
            llvm::ArrayRef<Index> position);
void write(Emitter &emitter, mlir::Value value, const Tensor &memory,
           llvm::ArrayRef<Index> position);
/// Fails at run time unless `position` lies in the tensor.
void checkBounds(Emitter &emitter, const Tensor &tensor,
                 llvm::ArrayRef<Index> position);

/// Runs `body` at every position, the last dimension fastest.
void forEach(Emitter &emitter, llvm::ArrayRef<Index> sizes,
             llvm::function_ref<void(llvm::ArrayRef<Index>)> body);
/// A kernel on the host whose threads may share out one of the `independent`
/// dimensions. `body` gets the start and the sizes of one thread's box, and
/// `work` is the whole kernel's.
void shareAmongThreads(
    Emitter &emitter, llvm::ArrayRef<Index> sizes,
    llvm::ArrayRef<size_t> independent, const Index &work,
    llvm::function_ref<void(llvm::ArrayRef<Index>, Indices)> body);
/// `forEach` as such a kernel. A GPU shares out all `independent` dimensions.
void forEachInParallel(Emitter &emitter, llvm::ArrayRef<Index> sizes,
                       llvm::ArrayRef<size_t> independent, const Index &work,
                       llvm::function_ref<void(llvm::ArrayRef<Index>)> body);
/// The bytes that could be copied in the time it takes to read these tensors.
Index workOf(llvm::ArrayRef<Tensor> tensors);
/// Stores the elements of `source` in a view of memory of its shape.
void assign(Emitter &emitter, const Tensor &memory, const Tensor &source);

/// An exclusive tensor of the same elements, in one of its buffers if it can.
Tensor own(Emitter &emitter, Tensor tensor, std::optional<Place> place = {});
/// A contiguous tensor of the same elements, to read.
Tensor contiguous(Emitter &emitter, Tensor tensor,
                  std::optional<Place> place = {});
/// The same formula, over copies on the device of its leaves on the host.
Tensor upload(Emitter &emitter, Tensor tensor);
/// Rounds or extends to another float type, by way of f32.
Tensor convert(Emitter &emitter, const Tensor &tensor, mlir::Type element);

} // namespace serrate::lowering

#endif // SERRATE_LIB_LOWERING_CORE_TENSOR_H
