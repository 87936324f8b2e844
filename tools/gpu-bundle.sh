#!/usr/bin/env bash
# Writes a folder that tests the runtime and the compiled corpus on a machine with a GPU, and with
# neither LLVM nor a network.
set -euo pipefail

die() {
  echo "tools/dev gpu-bundle: $*" >&2
  exit 1
}

(($# >= 1)) || die "expected the folder to write, and then any programs in place of the corpus"
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
bundle=$(realpath -m -- "$1")
googletest=${SERRATE_GOOGLETEST_SOURCE:-/usr/src/googletest}
serrate=${SERRATE:-$root/build/bin/serrate}
shared=${SERRATE_SHARED:-$root/../shared}

[[ -f $googletest/CMakeLists.txt ]] ||
  die "GoogleTest's source is not in $googletest: install Debian's googletest package, or set" \
    "SERRATE_GOOGLETEST_SOURCE"
[[ -x $serrate ]] || die "$serrate was not found: build it, or set SERRATE"
for python in python3 /usr/bin/python3 ""; do
  [[ -n $python ]] || die "there is no Python with NumPy"
  "$python" -c 'import numpy' 2>/dev/null && break
done
# Only an earlier bundle is replaced.
if [[ -e $bundle && ! -f $bundle/.serrate-gpu-bundle ]]; then
  [[ -d $bundle && -z $(ls -A "$bundle") ]] || die "$bundle exists, and is not an empty folder"
fi

mkdir -p "$(dirname "$bundle")" || die "cannot write $bundle"
staging=$(mktemp -d "$bundle.XXXXXX") || die "cannot write $bundle"
trap 'rm -rf "$staging"' EXIT
chmod 755 "$staging"

mkdir "$staging"/{serrate,benchmark}
cp "$root"/benchmarks/kernels/{gpu.py,serrate_kernels.py,CubScan.cu} "$staging/benchmark"
(cd "$root" && cp -R --parents CMakeLists.txt LICENSE cmake include/serrate/Runtime \
  {lib,test,tools}/CMakeLists.txt lib/{Layout,Runtime} test/{Layout,Runtime} \
  tools/gpu/{Bundle.cmake,RunCorpus.cpp,compile_corpus.py} \
  benchmarks/{gpu_programs.py,corpus/{programs,jagged}.py} "$staging/serrate")
shopt -s nullglob
programs=("${@:2}")
# The second folder, where there is one, has JAX's arrays for the larger programs too.
((${#programs[@]})) ||
  programs=("$root"/examples/split_tables.mlir "$root"/test/Corpus/Inputs/*.mlir "$shared"/corpus/small/*.mlir)
"$python" "$root/tools/gpu/compile_corpus.py" "$serrate" "$staging/corpus" "${programs[@]}"
# The graphs and the large programs take a Python with Serrate's package, PyTorch and JAX.
mkdir "$staging"/{graphs,programs}
cp "$root"/tools/gpu/{run_graphs,threaded_ranks}.py "$staging/graphs"
if [[ -n ${SERRATE_PYTHON-} ]]; then
  "$SERRATE_PYTHON" "$root/tools/gpu/export_graphs.py" "$staging/graphs" "${programs[@]}"
  "$SERRATE_PYTHON" "$root/benchmarks/gpu_programs.py" compile "$serrate" "$staging/programs"
fi
cp -RL "$googletest" "$staging/googletest"
rm -rf "$staging"/googletest/{googlemock,googletest/{test,samples}}
cp "$root/tools/gpu/run.sh" "$staging/run.sh"
cp "$root/docs/gpu.md" "$staging/README.md"
touch "$staging/.serrate-gpu-bundle"

# The folder itself stays, since it may be the caller's working directory.
mkdir -p "$bundle"
rm -rf "$bundle"/{serrate,googletest,benchmark,corpus,graphs,programs,build,results}
cp -R "$staging/." "$bundle"
echo "wrote $bundle ($(du -sh "$bundle" | cut -f1)): copy it to a machine with a GPU and run ./run.sh"
