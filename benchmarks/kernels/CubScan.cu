//===- CubScan.cu - A complete cumsum built from CUB ----------------------===//

#include <cub/device/device_scan.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/permutation_iterator.h>
#include <thrust/iterator/transform_iterator.h>

namespace {

struct RowOf {
  __host__ __device__ int operator()(int entry) const {
    return entry / columns;
  }
  int columns;
};

/// Each row of the result starts with a zero.
struct PlaceOf {
  __host__ __device__ int operator()(int entry) const {
    return entry + entry / columns + 1;
  }
  int columns;
};

} // namespace

/// Scans each row into a result whose first column is already zero: all rows in
/// one call if `isKeyed`, and else one by one. With null `scratch`, only
/// returns how many bytes of it are needed. Returns -1 on error.
extern "C" int64_t scanRows(const int *input, int rows, int columns,
                            bool isKeyed, int *result, void *scratch,
                            size_t bytes, cudaStream_t stream) {
  cudaError_t error = cudaSuccess;
  thrust::counting_iterator<int> entries(0);
  if (isKeyed)
    error = cub::DeviceScan::InclusiveSumByKey(
        scratch, bytes,
        thrust::make_transform_iterator(entries, RowOf{columns}), input,
        thrust::make_permutation_iterator(
            result, thrust::make_transform_iterator(entries, PlaceOf{columns})),
        rows * columns, {}, stream);
  for (int64_t row = 0; !isKeyed && row < rows && error == cudaSuccess; ++row)
    error = cub::DeviceScan::InclusiveSum(scratch, bytes, input + row * columns,
                                          result + row * (columns + 1) + 1,
                                          columns, stream);
  return error == cudaSuccess ? static_cast<int64_t>(bytes) : -1;
}
