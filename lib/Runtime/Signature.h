//===- Signature.h - What a compiled program takes and gives ----*- C++ -*-===//
//
// `serrate run` and programs compiled ahead of time cut their arguments with
// this same code.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_SIGNATURE_H
#define SERRATE_LIB_RUNTIME_SIGNATURE_H

#include "Layout/Cut.h"
#include "serrate/Runtime/Runtime.h"

#include <functional>
#include <string>

namespace serrate::runtime {

struct PortDimension {
  /// The global size, unless it is dynamic.
  std::optional<int64_t> size;
  layout::Axes axes;
  bool fenceposts = false;
  /// For an argument cut by rows, the argument that holds those rows.
  std::optional<int64_t> rowsArgument;
  /// If that argument is a matrix, which row of it.
  std::optional<int64_t> rowsKey;
  std::vector<int64_t> owners;

  /// A cut by rows still needs its starts.
  layout::Cut getCut() const {
    return {.axes = axes, .fenceposts = fenceposts, .owners = owners};
  }
};

/// An argument or a result, as a whole.
struct SERRATE_EXPORT Port {
  SerrateElementType type = SERRATE_F32;
  std::vector<PortDimension> dims;
  layout::Axes partial;
  SerrateCombiner combiner = SERRATE_SUM;
  bool isLocal = false;
  /// For an argument that names a jagged cut: whether it holds lengths rather
  /// than offsets, and the argument by whose rows its own are cut.
  bool holdsLengths = false;
  std::optional<int64_t> withinArgument;
  std::optional<int64_t> withinKey;

  bool accepts(std::span<const int64_t> shape) const;
  /// The lowest device that holds the same values as `device`.
  int64_t getFirstReplica(int64_t device) const;
};

struct SERRATE_EXPORT Signature {
  int64_t deviceCount = 1;
  std::vector<Port> arguments;
  std::vector<Port> results;
  /// The entry point has one more argument for each of these global sizes.
  struct Size {
    int64_t argument;
    int64_t dimension;
  };
  std::vector<Size> sizes;

  /// The form that libraries store, and so a part of the ABI.
  std::vector<int64_t> encode() const;
  static Signature decode(const int64_t *words);
};

/// "[4, ?]"
SERRATE_EXPORT std::string formatShape(std::span<const int64_t> shape);
SERRATE_EXPORT std::string formatShape(const Port &port);

/// Finds the cuts of an argument of `shape`. Of `wholes`, it reads those that
/// hold rows. False, with the cause in `error`, if they are invalid.
SERRATE_EXPORT bool cutArgument(const Signature &signature, int64_t index,
                                std::span<const int64_t> shape,
                                const SerrateTensor *wholes,
                                std::vector<layout::Cut> &cuts,
                                std::string &error);

/// How a whole value becomes the terms of a `partial` one.
enum class Terms : uint8_t {
  /// One device has the value, and the others the identity.
  Plain,
  /// Terms that combine exactly to the value but are unlike it, so that a
  /// program which treats a term as the value goes wrong.
  Mixed,
};

/// Copies a box of a whole argument to `output`; false if it can't.
using BoxReader = std::function<bool(const layout::Box &box, void *output)>;

/// Writes what `device` is given of an argument to `output`.
SERRATE_EXPORT bool readShard(const Port &port, std::span<const int64_t> shape,
                              std::span<const layout::Cut> cuts, int64_t device,
                              Terms terms, const BoxReader &read, void *output);

/// Adds `bases[row]`, or with `subtract` its negation, to each entry of a row.
SERRATE_EXPORT void addBases(SerrateElementType type, void *rows,
                             int64_t rowCount, int64_t rowLength,
                             const void *bases, bool subtract);

/// Where pieces of these sizes lie when they are joined, in order.
SERRATE_EXPORT std::vector<layout::Range>
joinPieces(std::span<const int64_t> sizes, bool fenceposts);

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_SIGNATURE_H
