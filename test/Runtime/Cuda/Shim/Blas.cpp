//===- Blas.cpp - A stand-in for cuBLAS -----------------------------------===//
//
// It refuses what cuBLAS's documentation forbids, a mode in which sums could
// lose precision, and a batch that some releases can't launch.
//
//===----------------------------------------------------------------------===//

#include "Machine.h"
#include "Runtime/Cuda/Libraries.h"
#include "Runtime/Elements.h"

#include <algorithm>

using namespace serrate::runtime;
using cuda::BlasApi;

namespace shim {
namespace {

constexpr int kInvalidValue = 7, kExecutionFailed = 13, kNotSupported = 15;

struct Handle {
  int gpu;
  cudaStream_t stream = nullptr;
  int mode = 0;
};

SerrateElementType toElementType(int code) {
  return code == BlasApi::kF64   ? SERRATE_F64
         : code == BlasApi::kF32 ? SERRATE_F32
         : code == BlasApi::kF16 ? SERRATE_F16
                                 : SERRATE_BF16;
}

/// A batch of column-major matrices, of `rows` x `columns` once transposed.
struct Matrices {
  bool isValid() const {
    return (operation == BlasApi::kPlain ||
            operation == BlasApi::kTransposed) &&
           batchStride > 0 &&
           leadingDimension >=
               std::max(1, operation == BlasApi::kPlain ? rows : columns);
  }

  int64_t locate(int64_t row, int64_t column) const {
    return operation == BlasApi::kPlain ? row + column * leadingDimension
                                        : column + row * leadingDimension;
  }

  /// Finds the storage of the whole batch.
  void access(Work &work, int batchCount, bool isWrite) {
    int64_t bytes = getElementBytes(toElementType(type));
    if (std::bit_cast<uintptr_t>(data) % bytes != 0)
      die("cuBLAS was given a misaligned matrix");
    int64_t last =
        (batchCount - 1) * batchStride + locate(rows - 1, columns - 1);
    storage = work.access(data, (last + 1) * bytes, isWrite);
  }

  /// Calls `visit` with the element type, each stored element of one matrix,
  /// and its column-major position.
  template <typename Visit>
  void forEach(int64_t batch, Visit visit) const {
    visitElement(toElementType(type), [&]<typename Element>(Element element) {
      using Stored = typename Element::Stored;
      auto *stored = reinterpret_cast<Stored *>(storage) + batch * batchStride;
      for (int64_t column = 0; column < columns; ++column)
        for (int64_t row = 0; row < rows; ++row)
          visit(element, stored[locate(row, column)], row + column * rows);
    });
  }

  template <typename T>
  std::vector<T> read(int64_t batch) const {
    std::vector<T> values(int64_t{rows} * columns);
    forEach(batch, [&](auto element, auto stored, int64_t at) {
      values[at] = static_cast<T>(element.load(stored));
    });
    return values;
  }

  const void *data;
  int type;
  int operation;
  int rows, columns;
  int leadingDimension;
  int64_t batchStride;
  char *storage = nullptr;
};

template <typename T>
void multiply(Work &work, Matrices a, Matrices b, Matrices c, T alpha, T beta,
              int batchCount) {
  a.access(work, batchCount, false);
  b.access(work, batchCount, false);
  c.access(work, batchCount, true);
  int64_t m = c.rows, k = a.columns;
  std::vector<const void *> written;
  for (int batch = 0; batch < batchCount; ++batch) {
    std::vector<T> left = a.read<T>(batch), right = b.read<T>(batch);
    std::vector<T> sums(m * c.columns);
    for (int64_t j = 0; j < c.columns; ++j)
      for (int64_t l = 0; l < k; ++l)
        for (int64_t i = 0; i < m; ++i)
          sums[i + j * m] += left[i + l * m] * right[l + j * k];
    c.forEach(batch, [&](auto element, auto &stored, int64_t at) {
      T value = alpha * sums[at];
      if (beta != 0)
        value += beta * static_cast<T>(element.load(stored));
      stored = element.store(static_cast<decltype(element)::Value>(value));
      if (batchCount > 1)
        written.push_back(&stored);
    });
  }
  std::ranges::sort(written);
  if (std::ranges::adjacent_find(written) != written.end())
    die("the results of a cuBLAS batch overlap");
}

int gemm(void *opaque, int aOperation, int bOperation, int m, int n, int k,
         const void *alpha, const void *aData, int aType, int lda,
         long long aStride, const void *bData, int bType, int ldb,
         long long bStride, const void *beta, void *cData, int cType, int ldc,
         long long cStride, int batchCount, int computeType, int algorithm) {
  Call call;
  if (call.getError())
    return kExecutionFailed;
  const Handle &handle = *static_cast<Handle *>(opaque);
  Matrices a{aData, aType, aOperation, m, k, lda, aStride};
  Matrices b{bData, bType, bOperation, k, n, ldb, bStride};
  Matrices c{cData, cType, BlasApi::kPlain, m, n, ldc, cStride};
  if (std::min({m, n, k, batchCount}) < 0 || !a.isValid() || !b.isValid() ||
      !c.isValid() || !alpha || !beta ||
      algorithm != BlasApi::kDefaultAlgorithm)
    return kInvalidValue;
  bool isWide = aType == BlasApi::kF64;
  if (aType != bType ||
      (cType != aType && (isWide || cType != BlasApi::kF32)) ||
      computeType != (isWide ? BlasApi::kComputeF64 : BlasApi::kComputeF32))
    return kNotSupported;
  if (batchCount > 65535)
    return kExecutionFailed;
  if (handle.gpu != currentGpu)
    die("a cuBLAS handle is used while another GPU is current");
  if (handle.mode != BlasApi::kNoNarrowReductions)
    die("cuBLAS is allowed to lose precision");
  if (std::min({m, n, k, batchCount}) == 0)
    die("cuBLAS was given an empty product");

  ++counts.blasCalls;
  auto enqueue = [&]<typename T>(const T *) {
    call.machine.enqueue(call.machine.resolve(handle.stream), "cuBLAS",
                         [=, scale = *static_cast<const T *>(alpha),
                          kept = *static_cast<const T *>(beta)](Work &work) {
                           multiply(work, a, b, c, scale, kept, batchCount);
                           return true;
                         });
  };
  if (isWide)
    enqueue(static_cast<const double *>(alpha));
  else
    enqueue(static_cast<const float *>(alpha));
  return cuda::kSucceeded;
}

int getStatus() { return Call::isFailing() ? kExecutionFailed : 0; }

constexpr BlasApi kApi{
    .getStatusString =
        [](int status) {
          return status == kExecutionFailed
                     ? "the function failed to launch on the GPU"
                     : "an unsupported value or parameter was passed";
        },
    .create =
        [](void **handle) {
          int status = getStatus();
          if (status == 0)
            *handle = new Handle{currentGpu};
          return status;
        },
    .destroy =
        [](void *handle) {
          delete static_cast<Handle *>(handle);
          return getStatus();
        },
    .setStream =
        [](void *handle, cudaStream_t stream) {
          static_cast<Handle *>(handle)->stream = stream;
          return getStatus();
        },
    .setMathMode =
        [](void *handle, int mode) {
          static_cast<Handle *>(handle)->mode = mode;
          return getStatus();
        },
    .gemmStridedBatched = gemm};

} // namespace
} // namespace shim

const BlasApi *BlasApi::load(std::string &error) {
  error = "the stand-in hides it";
  return shim::hasBlas ? &shim::kApi : nullptr;
}
