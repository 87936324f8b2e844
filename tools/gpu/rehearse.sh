#!/usr/bin/env bash
# Does all of the GPU check that takes no GPU: it writes the whole bundle, holds it to its size,
# builds it with nvcc, and loads each of its programs into the runtime that this has built.
set -euo pipefail

fail() {
  echo "tools/dev gpu-rehearsal: $*" >&2
  exit 1
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$root/tools/gpu-bundle.sh" "$scratch/written"
# Nothing in the bundle may depend on where it was written.
mv "$scratch/written" "$scratch/bundle"

readonly MAX_BYTES=64000000
bundle_bytes=$(tar -c -C "$scratch" bundle | wc -c)
checkout_bytes=$(git -C "$root" ls-files -z |
  tar -c -C "$root" --ignore-failed-read --null -T - | wc -c)
echo "the bundle has $bundle_bytes bytes, and the checkout $checkout_bytes"
((bundle_bytes + checkout_bytes <= MAX_BYTES)) || fail "together they are over $MAX_BYTES"

# The GPU's machine may have neither make nor LLVM.
mkdir "$scratch/missing"
for tool in make gmake clang clang++ clang-22 clang++-22 llvm-config llvm-config-22; do
  ln -s /bin/false "$scratch/missing/$tool"
done
check() {
  PATH=$scratch/missing:$PATH CC=gcc CXX=g++ CUDAARCHS=90-real CUDA_VISIBLE_DEVICES=-1 \
    "$scratch/bundle/run.sh" --output "$scratch/results" "$@"
}
check --build-only --seconds 1800 || fail "$(tail -n 60 "$scratch/results/build.log")"

# With the GPUs hidden, each program must get as far as looking for one, and no check may pass.
! check kernels corpus || fail "the check passes without a GPU"
grep -q 'FAILED   kernels: 0 tests passed, [1-9]' "$scratch/results/summary.txt" ||
  fail "$(tail -n 20 "$scratch/results/tests.log")"
programs=("$scratch"/bundle/corpus/*)
(($(grep -c 'FAILED: cannot run on CUDA' "$scratch/results/corpus.md") == ${#programs[@]})) ||
  fail "$(<"$scratch/results/corpus.md")"
echo "as expected without a GPU: all ${#programs[@]} programs load, and then find none"
