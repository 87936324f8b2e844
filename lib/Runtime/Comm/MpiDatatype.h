//===- MpiDatatype.h - Boxes of any size as MPI datatypes -------*- C++ -*-===//
//
// Before version 4, MPI counts in `int`. One element of a derived datatype can
// describe any number of bytes, at any displacement.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_COMM_MPIDATATYPE_H
#define SERRATE_LIB_RUNTIME_COMM_MPIDATATYPE_H

#include "Layout/Cut.h"
#include "serrate/Runtime/Runtime.h"

#include <mpi.h>

#include <utility>

namespace serrate::runtime {

/// The largest count that MPI is given. Tests lower it, to reach with small
/// buffers the code that large ones take.
SERRATE_EXPORT extern int64_t mpiCountLimit;

class SERRATE_EXPORT MpiDatatype {
public:
  /// A committed type for `box`, in a row-major buffer that holds `within`.
  static MpiDatatype describe(const layout::Box &box, const layout::Box &within,
                              int64_t elementBytes);

  MpiDatatype(MpiDatatype &&other) noexcept
      : handle(std::exchange(other.handle, MPI_BYTE)) {}
  MpiDatatype &operator=(MpiDatatype &&other) noexcept {
    std::swap(handle, other.handle);
    return *this;
  }
  ~MpiDatatype();

  MPI_Datatype get() const { return handle; }

private:
  MpiDatatype() = default;

  /// `count` of this type, `stride` bytes apart.
  MpiDatatype repeat(int64_t count, int64_t stride) const;

  MPI_Datatype handle = MPI_BYTE;
};

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_COMM_MPIDATATYPE_H
