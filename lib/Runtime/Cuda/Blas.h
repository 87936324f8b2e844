//===- Blas.h - Matrix products over cuBLAS ---------------------*- C++ -*-===//

#ifndef SERRATE_LIB_RUNTIME_CUDA_BLAS_H
#define SERRATE_LIB_RUNTIME_CUDA_BLAS_H

#include "Runtime/Cuda/Device.h"
#include "Runtime/Cuda/Libraries.h"

namespace serrate::runtime::cuda {

/// A context's handle, made on first use.
class Blas {
public:
  /// A batch of matrices, in cuBLAS's column-major terms.
  struct Matrices {
    void *data;
    SerrateElementType type;
    bool isTransposed;
    int64_t leadingDimension;
    /// The manual forbids 0, so a batch can't share a matrix.
    int64_t batchStride;
  };
  /// c, which is m x n and not transposed, is a times b.
  struct Call {
    int64_t m, n, k, batchCount;
    Matrices a, b, c;
    bool accumulate;
  };

  explicit Blas(Device &device) : device(device) {}
  ~Blas();

  SerrateStatus multiply(const Call &call);

  /// The most for a size or a leading dimension, which are `int`s. Half their
  /// range leaves room for rounding up.
  int64_t limit = INT32_MAX / 2;
  /// The most products in a call. The manual sets no limit, but some releases
  /// fail past 65,535, the most blocks along a grid's last dimension. This is a
  /// round number, so that each call's matrices are aligned like the first's.
  static constexpr int64_t kMaxBatch = int64_t{63} * 1024;
  /// Rather than loop over more calls than this, operands are rearranged.
  int64_t maxCalls = 32;

private:
  SerrateStatus prepare();
  SerrateStatus check(const char *action, int status);

  Device &device;
  const BlasApi *api = nullptr;
  void *handle = nullptr;
  bool isConfigured = false;
  cudaStream_t stream = nullptr;
};

/// serrate_cuda_gemm.
SerrateStatus gemm(Device &device, SerrateElementType type,
                   SerrateElementType resultType, const int64_t *descriptor,
                   const void *a, const void *b, void *c, bool accumulate);

} // namespace serrate::runtime::cuda

#endif // SERRATE_LIB_RUNTIME_CUDA_BLAS_H
