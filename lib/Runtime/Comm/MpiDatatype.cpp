//===- MpiDatatype.cpp - Boxes of any size as MPI datatypes ---------------===//

#include "Runtime/Comm/MpiDatatype.h"

using namespace serrate;
using namespace serrate::runtime;

int64_t runtime::mpiCountLimit = int64_t{1} << 30;

MpiDatatype::~MpiDatatype() {
  // Types that were built from this one stay valid.
  if (handle != MPI_BYTE)
    MPI_Type_free(&handle);
}

MpiDatatype MpiDatatype::repeat(int64_t count, int64_t stride) const {
  MpiDatatype result;
  if (count > mpiCountLimit) {
    int64_t blocks = count / mpiCountLimit;
    MpiDatatype most =
        repeat(mpiCountLimit, stride).repeat(blocks, mpiCountLimit * stride);
    MpiDatatype rest = repeat(count % mpiCountLimit, stride);
    int lengths[] = {1, 1};
    MPI_Aint displacements[] = {0, blocks * mpiCountLimit * stride};
    MPI_Datatype types[] = {most.handle, rest.handle};
    MPI_Type_create_struct(count % mpiCountLimit == 0 ? 1 : 2, lengths,
                           displacements, types, &result.handle);
  } else if (handle == MPI_BYTE && stride == 1) {
    MPI_Type_contiguous(static_cast<int>(count), handle, &result.handle);
  } else {
    MPI_Type_create_hvector(static_cast<int>(count), 1, stride, handle,
                            &result.handle);
  }
  return result;
}

MpiDatatype MpiDatatype::describe(const layout::Box &box,
                                  const layout::Box &within,
                                  int64_t elementBytes) {
  std::vector<int64_t> strides(box.size());
  MPI_Aint start = 0;
  int64_t stride = elementBytes;
  for (size_t dim = box.size(); dim-- > 0; stride *= within[dim].size()) {
    strides[dim] = stride;
    start += (box[dim].begin - within[dim].begin) * stride;
  }

  size_t loops = box.size();
  int64_t runBytes = elementBytes;
  while (loops > 0 && strides[loops - 1] == runBytes)
    runBytes *= box[--loops].size();
  MpiDatatype type = MpiDatatype().repeat(runBytes, 1);
  while (loops-- > 0)
    type = type.repeat(box[loops].size(), strides[loops]);

  MpiDatatype placed;
  MPI_Type_create_hindexed_block(1, 1, &start, type.handle, &placed.handle);
  MPI_Type_commit(&placed.handle);
  return placed;
}
