#!/usr/bin/env bash
# Compares the CPU kernels with FBGEMM's: results first, then speed. See docs/kernels.md.
#
#   benchmarks/kernels/cpu.sh [PART OF A CASE'S NAME]
#
# SERRATE_FBGEMM_ENV names the Python environment for FBGEMM, which is made if it is missing.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$here/../..
environment=${SERRATE_FBGEMM_ENV:-$root/build/fbgemm-env}
python=$environment/bin/python

"$root/tools/dev" build serrate_runtime serrate-opt >&2
[[ -x $python ]] || python3 -m venv "$environment"
"$python" -m pip install --quiet --disable-pip-version-check -r "$here/requirements.txt" >&2
packages=$("$python" -c 'import site; print(site.getsitepackages()[0])')

program=$root/build/bin/kernel-benchmark
if [[ ! $program -nt $here/CpuBenchmark.cpp ]]; then
  mkdir -p "$root/build/bin"
  g++ -std=c++20 -O1 -I "$root/include" -isystem "$packages/torch/include" \
    "$here/CpuBenchmark.cpp" -o "$program" \
    -L "$root/build/lib" -lserrate_runtime -L "$packages/torch/lib" -ltorch_cpu -lc10 \
    -Wl,-rpath,"$root/build/lib:$packages/torch/lib"
fi

(($# > 0)) || "$python" "$here/compare_fbgemm.py" "$root/build"
LD_LIBRARY_PATH=$packages/torch/lib:$packages/fbgemm_gpu "$program" "$packages/fbgemm_gpu" "$@"
