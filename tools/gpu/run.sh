#!/usr/bin/env bash
# Builds Serrate's runtime and tests it on this machine's GPU. README.md says what it needs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

die() {
  echo "run.sh: $*" >&2
  exit 1
}

(($# == 0)) || [[ $* == --build-only ]] || die "the only option is --build-only"
PATH=$PATH:/usr/local/cuda/bin
for program in nvcc cmake; do
  command -v $program >/dev/null || die "$program was not found"
done
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

cmake -S googletest -B build/googletest -DCMAKE_INSTALL_PREFIX="$PWD/build/prefix"
cmake --build build/googletest --target install
cmake -S serrate -B build/serrate -DCMAKE_PREFIX_PATH="$PWD/build/prefix" \
  -DCMAKE_CUDA_COMPILER="$(command -v nvcc)" -DSERRATE_ENABLE_COMPILER=OFF \
  -DSERRATE_ENABLE_BLAS=OFF -DSERRATE_ENABLE_MPI=OFF -DSERRATE_ENABLE_SHIM=OFF
cmake --build build/serrate --target GpuKernelTests
nvcc -O2 -std=c++17 -shared -Xcompiler -fPIC -gencode arch=compute_80,code=sm_80 \
  -gencode 'arch=compute_90,code=[sm_90,compute_90]' benchmark/CubScan.cu -o build/serrate/libCubScan.so
(($# == 0)) || exit 0

# Without this the tests are skipped where there is no GPU.
export SERRATE_REQUIRE_GPU=1
tests=(build/serrate/test/bin/GpuKernelTests --gtest_brief=1)
"${tests[@]}" --gtest_filter='*.CumsumHasThreeModes/Gpu' || die "the first kernel did not run"
"${tests[@]}"

command -v compute-sanitizer >/dev/null ||
  die "the tests passed, but compute-sanitizer, which comes with the CUDA toolkit, was not found"
for tool in memcheck racecheck synccheck initcheck; do
  echo "=== compute-sanitizer --tool $tool"
  compute-sanitizer --tool $tool --error-exitcode 1 "${tests[@]}" --gtest_filter='-*Huge*'
done
echo "=== every test passed"

if python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
  python3 benchmark/gpu.py build/serrate | tee benchmark.md
else
  echo "=== the benchmark was skipped: python3 has no PyTorch with CUDA"
fi
