//===- Gemm.cpp - Any strided product as calls of cuBLAS ------------------===//
//
// A call takes one batch dimension, and matrices with a unit stride along one
// side. Loops that are adjacent in every operand merge; the host runs those
// that remain, if they are short. Otherwise operands are copied to dense ones.
//
// A call can't broadcast an operand along its batch. Such a dimension is more
// rows or columns instead: [8, 5, 3] times [3, 2] is [40, 3] times [3, 2].
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/Blas.h"
#include "Runtime/Cuda/Buffers.h"
#include "Runtime/Elements.h"

#include <algorithm>
#include <array>
#include <optional>

namespace serrate::runtime::cuda {
namespace {

enum Side { A, B, C };

/// A number of elements in each of a, b and c.
using Strides = std::array<int64_t, 3>;

struct Loop {
  int64_t size = 1;
  Strides strides{};

  bool continues(const Loop &inner, Side side) const {
    return strides[side] == inner.size * inner.strides[side];
  }
};
using Loops = std::vector<Loop>;

int64_t countTrips(const Loops &loops) {
  int64_t count = 1;
  for (const Loop &loop : loops)
    count *= loop.size;
  return count;
}

Strides advance(Strides offsets, const Loop &loop, int64_t trips) {
  for (Side side : {A, B, C})
    offsets[side] += trips * loop.strides[side];
  return offsets;
}

Strides advance(Strides offsets, const Loops &loops, int64_t trip) {
  for (const Loop &loop : loops) {
    offsets = advance(offsets, loop, trip % loop.size);
    trip /= loop.size;
  }
  return offsets;
}

/// Merges into `inner` every loop that continues it, on either side.
void absorb(Loop &inner, Loops &loops) {
  auto follows = [](const Loop &outer, const Loop &loop) {
    return outer.continues(loop, A) && outer.continues(loop, B) &&
           outer.continues(loop, C);
  };
  for (auto next = loops.begin(); next != loops.end();) {
    if (inner.size == 1 || follows(inner, *next))
      inner.strides = next->strides;
    else if (!follows(*next, inner)) {
      ++next;
      continue;
    }
    inner.size *= next->size;
    loops.erase(next);
    next = loops.begin();
  }
}

class BatchedProduct {
public:
  BatchedProduct(Device &device, std::array<SerrateElementType, 3> types,
                 const int64_t *descriptor,
                 std::array<const void *, 3> pointers)
      : device(device), scratch(device), types(types) {
    for (Side side : {A, B, C})
      data[side] = static_cast<char *>(const_cast<void *>(pointers[side]));
    rows = {descriptor[0], {descriptor[3], 0, descriptor[7]}};
    columns = {descriptor[1], {0, descriptor[6], descriptor[8]}};
    depth = {descriptor[2], {descriptor[4], descriptor[5], 0}};
    for (int64_t dim = 0; dim < descriptor[9]; ++dim) {
      const int64_t *fields = descriptor + 10 + 4 * dim;
      if (fields[0] != 1)
        (fields[3] == 0 ? summed : kept)
            .push_back({fields[0], {fields[1], fields[2], fields[3]}});
    }
  }

  SerrateStatus run(bool accumulate) {
    if (rows.size == 0 || columns.size == 0 || countTrips(kept) == 0)
      return SERRATE_OK;
    if (depth.size == 0 || countTrips(summed) == 0)
      return accumulate ? SERRATE_OK : clearResult();
    char *result = data[C];
    if (SerrateStatus status = rearrange(accumulate))
      return status;
    if (SerrateStatus status = multiply(accumulate))
      return status;
    if (data[C] == result)
      return SERRATE_OK;
    for (CopyDimension &loop : resultPacking)
      std::swap(loop.toStride, loop.fromStride);
    return copy(device, {bytesOf(C), resultPacking}, result, data[C]);
  }

private:
  int64_t bytesOf(Side side) const { return getElementBytes(types[side]); }

  /// The loops along the two sides of an operand's matrices.
  std::pair<const Loop &, const Loop &> sidesOf(Side side) const {
    return {side == B ? depth : rows, side == A ? depth : columns};
  }

  /// If `along` can be the side on which elements are adjacent, the stride of
  /// the other.
  static std::optional<int64_t>
  findLeadingDimension(const Loop &along, const Loop &across, Side side) {
    if (along.size > 1 && along.strides[side] != 1)
      return std::nullopt;
    int64_t stride = across.size == 1 ? along.size : across.strides[side];
    return stride >= along.size ? std::optional(stride) : std::nullopt;
  }

  bool suitsBlas(Side side) const {
    auto [first, second] = sidesOf(side);
    return (findLeadingDimension(first, second, side) ||
            findLeadingDimension(second, first, side)) &&
           std::ranges::none_of(
               kept, [&](const Loop &loop) { return loop.strides[side] < 0; });
  }

  bool areAdjacent(const Loops &loops, Side side) const {
    return std::ranges::adjacent_find(loops, [&](auto &outer, auto &inner) {
             return !outer.continues(inner, side);
           }) == loops.end();
  }

  SerrateStatus clearResult() {
    std::vector<CopyDimension> loops;
    kept.insert(kept.end(), {rows, columns});
    for (const Loop &loop : kept)
      loops.push_back({loop.size, loop.strides[C], 0});
    return copy(device, {bytesOf(C), loops}, data[C], &device.workspace->zero);
  }

  /// Takes out of `loops` the one that a call takes: the longest, once merged.
  static Loop takeBatch(Loops &loops) {
    Loops merged;
    while (!loops.empty())
      absorb(merged.emplace_back(), loops);
    std::ranges::sort(merged, {}, &Loop::size);
    loops = std::move(merged);
    if (loops.empty())
      return {};
    Loop longest = loops.back();
    loops.pop_back();
    return longest;
  }

  /// Takes out of `kept` the loops along which `side` is broadcast.
  Loops takeBroadcasts(Side side) {
    auto isBroadcast = [&](const Loop &loop) {
      return loop.strides[side] == 0;
    };
    Loops loops;
    std::ranges::copy_if(kept, std::back_inserter(loops), isBroadcast);
    std::erase_if(kept, isBroadcast);
    return loops;
  }

  void absorbIntoMatrices() {
    absorb(rows, moreRows);
    absorb(columns, moreColumns);
    absorb(depth, summed);
  }

  SerrateStatus rearrange(bool accumulate) {
    std::ranges::sort(kept, std::greater(),
                      [](const Loop &loop) { return loop.strides[C]; });
    moreRows = takeBroadcasts(B);
    moreColumns = takeBroadcasts(A);
    absorbIntoMatrices();
    Loops onHost = kept;
    takeBatch(onHost);
    int64_t maxCalls = device.blas->maxCalls;
    // A narrow result would be rounded after each term.
    bool joinsSums = countTrips(summed) > (bytesOf(C) == 2 ? 1 : maxCalls);
    bool joinsKept =
        countTrips(onHost) * countTrips(moreRows) * countTrips(moreColumns) >
        maxCalls;
    for (Side side : {A, B, C}) {
      bool isApart = !areAdjacent(kept, side) ||
                     (side != B && !moreRows.empty()) ||
                     (side != A && !moreColumns.empty());
      if (!(joinsKept && isApart) && suitsBlas(side) &&
          (!joinsSums || side == C))
        continue;
      if (SerrateStatus status =
              pack(side, joinsKept, joinsSums, side != C || accumulate))
        return status;
    }
    absorbIntoMatrices();
    batch = takeBatch(kept);
    kept.insert(kept.end(), moreRows.begin(), moreRows.end());
    kept.insert(kept.end(), moreColumns.begin(), moreColumns.end());
    return SERRATE_OK;
  }

  /// Replaces an operand by a dense one. Along a dimension on which it is
  /// broadcast it stays so, unless that dimension is to join its matrices.
  SerrateStatus pack(Side side, bool joinsKept, bool joinsSums, bool isRead) {
    std::vector<Loop *> order;
    auto append = [&](Loops &loops, bool expands) {
      for (Loop &loop : loops)
        if (expands || loop.strides[side] != 0)
          order.push_back(&loop);
    };
    append(kept, false);
    if (side != B) {
      append(moreRows, joinsKept);
      order.push_back(&rows);
    }
    if (side != C) {
      append(summed, joinsSums);
      order.push_back(&depth);
    }
    if (side != A) {
      append(moreColumns, false);
      order.push_back(&columns);
    }

    std::vector<CopyDimension> loops(order.size());
    int64_t bytes = bytesOf(side);
    for (size_t index = order.size(); index-- > 0;) {
      Loop &loop = *order[index];
      loops[index] = {loop.size, bytes / bytesOf(side), loop.strides[side]};
      loop.strides[side] = loops[index].toStride;
      if (__builtin_mul_overflow(bytes, loop.size, &bytes))
        bytes = INT64_MAX;
    }
    const char *original = data[side];
    if (SerrateStatus status = scratch.allocate(bytes, data[side]))
      return status;
    if (side == C)
      resultPacking = loops;
    return isRead ? copy(device, {bytesOf(side), loops}, data[side], original)
                  : SERRATE_OK;
  }

  SerrateStatus multiply(bool accumulate) {
    for (int64_t trip = 0; trip < countTrips(kept); ++trip)
      for (int64_t term = 0; term < countTrips(summed); ++term)
        if (SerrateStatus status =
                multiplyInTiles(advance(advance({}, kept, trip), summed, term),
                                accumulate || term > 0))
          return status;
    return SERRATE_OK;
  }

  /// Cuts the four loops of a call into tiles that its integers can describe.
  SerrateStatus multiplyInTiles(Strides origin, bool accumulate) {
    int64_t limit = device.blas->limit;
    // A tile of one row has no stride between rows.
    auto tileOf = [&](const Loop &loop) {
      return std::ranges::max(loop.strides) > limit ? 1 : limit;
    };
    std::array loops{depth, rows, columns, batch};
    std::array steps{tileOf(depth), tileOf(rows), tileOf(columns),
                     std::min(limit, Blas::kMaxBatch)};
    std::array<int64_t, 4> first{};
    for (size_t level = 0; level < loops.size();) {
      std::array tile = loops;
      Strides offsets = origin;
      for (size_t i = 0; i < loops.size(); ++i) {
        tile[i].size = std::min(steps[i], loops[i].size - first[i]);
        offsets = advance(offsets, loops[i], first[i]);
      }
      if (SerrateStatus status =
              callBlas(tile, offsets, accumulate || first[0] > 0))
        return status;
      for (level = 0; level < loops.size() &&
                      (first[level] += steps[level]) >= loops[level].size;
           ++level)
        first[level] = 0;
    }
    return SERRATE_OK;
  }

  SerrateStatus callBlas(const std::array<Loop, 4> &tile, Strides offsets,
                         bool accumulate) {
    auto describe = [&](Side side, const Loop &down, const Loop &across) {
      std::optional<int64_t> plain = findLeadingDimension(down, across, side);
      int64_t leading =
          plain ? *plain : *findLeadingDimension(across, down, side);
      // A lone product has no batch stride of its own, so it gets a dense one.
      int64_t stride = batch.size > 1 ? batch.strides[side]
                                      : leading * (plain ? across : down).size;
      return Blas::Matrices{data[side] + offsets[side] * bytesOf(side),
                            types[side], !plain, leading, stride};
    };
    const auto &[l, i, j, p] = tile;
    if (findLeadingDimension(i, j, C))
      return device.blas->multiply({i.size, j.size, l.size, p.size,
                                    describe(A, i, l), describe(B, l, j),
                                    describe(C, i, j), accumulate});
    // To cuBLAS a row-major c is its transpose, which is b's times a's.
    return device.blas->multiply({j.size, i.size, l.size, p.size,
                                  describe(B, j, l), describe(A, l, i),
                                  describe(C, j, i), accumulate});
  }

  Device &device;
  Scratch scratch;
  std::array<SerrateElementType, 3> types;
  std::array<char *, 3> data;
  Loop rows, columns, depth, batch;
  /// Batch dimensions that c has, and that it lacks.
  Loops kept, summed;
  /// While operands are rearranged, the kept ones that b lacks and a lacks.
  Loops moreRows, moreColumns;
  std::vector<CopyDimension> resultPacking;
};

} // namespace

SerrateStatus gemm(Device &device, SerrateElementType type,
                   SerrateElementType resultType, const int64_t *descriptor,
                   const void *a, const void *b, void *c, bool accumulate) {
  bool isNarrow = type == SERRATE_F16 || type == SERRATE_BF16;
  if (!isElementType(type) || !isFloat(type) ||
      (resultType != type && !(isNarrow && resultType == SERRATE_F32)))
    return device.context.fail(
        SERRATE_UNSUPPORTED,
        "serrate_cuda_gemm takes floats, and gives their type or, for f16 and "
        "bf16, f32");
  return BatchedProduct(device, {type, type, resultType}, descriptor, {a, b, c})
      .run(accumulate);
}

} // namespace serrate::runtime::cuda
