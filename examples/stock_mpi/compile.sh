#!/usr/bin/env bash
# Compiles an exported module to a shared library for Open MPI, with LLVM's own tools alone.
# Usage: compile.sh EXPORTED.mlir LIBRARY.so
set -euo pipefail
(($# == 2)) || { echo "usage: $0 EXPORTED.mlir LIBRARY.so" >&2; exit 1; }
llvm=$(llvm-config-22 --prefix)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$llvm/bin/mlir-opt" "$1" --convert-shard-to-mpi --symbol-dce --llvm-request-c-wrappers \
  --one-shot-bufferize='bufferize-function-boundaries allow-return-allocs-from-loops
                        function-boundary-type-conversion=identity-layout-map' \
  --convert-linalg-to-loops --expand-strided-metadata --lower-affine --convert-math-to-funcs \
  --convert-math-to-llvm --convert-math-to-libm --arith-expand --convert-scf-to-cf \
  --convert-to-llvm --reconcile-unrealized-casts |
  "$llvm/bin/mlir-translate" --mlir-to-llvmir |
  # MLIR 22 leaves the `op_` out of Open MPI's names for reductions.
  sed -E 's/@ompi_mpi_(sum|prod|max|min|band|bor|bxor)\b/@ompi_mpi_op_\1/g' |
  "$llvm/bin/llc" --relocation-model=pic --filetype=obj -o "$scratch/program.o"

mpicc -shared -fPIC -Wl,-Bsymbolic,-z,defs -o "$2" "$scratch/program.o" "$(dirname "$0")/communicators.c" \
  -L"$llvm/lib" -Wl,-rpath,"$llvm/lib" -lmlir_c_runner_utils -lmlir_float16_utils -lm
