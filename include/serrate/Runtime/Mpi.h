//===- Mpi.h - Devices that are MPI ranks -------------------------*- C -*-===//
//
// This is in libserrate_mpi, which exists where Serrate was built with MPI.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_RUNTIME_MPI_H
#define SERRATE_RUNTIME_MPI_H

#include "serrate/Runtime/Runtime.h"

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Makes each rank of `ranks` the device of that number. Every rank calls this,
/// and later serrate_destroy_context, before MPI_Finalize. If MPI provides
/// MPI_THREAD_SERIALIZED, a second thread runs collectives beside the kernels.
/// Otherwise only the thread that drives the context calls MPI, and kernels on
/// more threads need MPI_THREAD_FUNNELED. A `threadsPerDevice` of 0 shares out
/// each machine's cores. An error within MPI itself ends the job.
SERRATE_EXPORT SerrateStatus serrate_create_mpi_context(
    MPI_Comm ranks, int64_t threadsPerDevice, SerrateContext **context);

#ifdef __cplusplus
}
#endif

#endif // SERRATE_RUNTIME_MPI_H
