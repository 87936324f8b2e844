// MLIR 22 splits off a new communicator for each all-reduce, never frees it,
// and keeps only 32 bits of its address. Through MPI's profiling interface,
// these two hand it a small number instead, and free the communicator.

#include <mpi.h>

int MPI_Comm_split(MPI_Comm all, int color, int key, MPI_Comm *handle) {
  MPI_Comm group = MPI_COMM_NULL;
  int status = PMPI_Comm_split(all, color, key, &group);
  *(MPI_Fint *)handle = MPI_Comm_c2f(group);
  return status;
}

int MPI_Allreduce(const void *terms, void *result, int count, MPI_Datatype type,
                  MPI_Op kind, MPI_Comm handle) {
  MPI_Comm group = MPI_Comm_f2c((MPI_Fint)(MPI_Aint)handle);
  int status = PMPI_Allreduce(terms, result, count, type, kind, group);
  MPI_Comm_free(&group);
  return status;
}
