//===- CubScan.cu - A complete cumsum as FBGEMM builds it from CUB --------===//

#include <cub/device/device_scan.cuh>

/// Scans each row into a result whose first column is already zero. With null
/// `scratch`, only returns how many bytes of it are needed. Returns -1 on
/// error.
extern "C" int64_t scanRows(const int *input, int64_t rows, int64_t columns,
                            int *result, void *scratch, cudaStream_t stream) {
  size_t bytes = 0;
  cudaError_t error = cub::DeviceScan::InclusiveSum(
      nullptr, bytes, input, result, static_cast<int>(columns), stream);
  for (int64_t row = 0; scratch && row < rows && error == cudaSuccess; ++row)
    error = cub::DeviceScan::InclusiveSum(scratch, bytes, input + row * columns,
                                          result + row * (columns + 1) + 1,
                                          static_cast<int>(columns), stream);
  return error == cudaSuccess ? static_cast<int64_t>(bytes) : -1;
}
