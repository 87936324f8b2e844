#!/usr/bin/env bash
# Uses Serrate from outside its checkout. Usage: check.sh package|deb|fetch_content BUILD
set -euxo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# build_example CMAKE_ARGUMENT...
build_example() {
  cp -r "$root/examples/embedding" toy
  cmake -S toy -B toy/build --log-level=NOTICE "$@"
  cmake --build toy/build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-2}" --target toy-opt
  ctest --test-dir toy/build --output-on-failure --no-tests=error
}

# check_tools PREFIX
check_tools() {
  local prefix=$1 program=$1/share/doc/serrate/examples/jagged_pooling.mlir file
  # Nothing may lead back to the checkout or the build tree, so both could be gone.
  if grep -rF -e "$root" -e "$build" "$prefix"/lib*/ --include='*.cmake'; then exit 1; fi
  for file in "$prefix"/bin/* $(find "$prefix" -name '*.so'); do
    if { readelf -d "$file" && ldd "$file"; } | grep -F -e "$root" -e "$build" -e 'not found'; then
      exit 1
    fi
  done
  "$prefix/bin/serrate" run "$program" --check
  "$prefix/bin/serrate-opt" --serrate-spmd "$program" -o partitioned.mlir
  "$prefix/bin/serrate-lsp-server" --version
  "$LLVM_BIN/mlir-opt" --load-dialect-plugin="$(find "$prefix" -name libSerratePlugin.so)" \
    --pass-pipeline='builtin.module(serrate-spmd)' "$program" | diff partitioned.mlir -
  if [[ $(find "$prefix" -name libserrate_mpi.so) ]]; then
    "$root/test/Runtime/Comm/local-mpirun" -n 4 "$prefix/bin/serrate" run --comm mpi "$program" --check
  fi
}

# build_consumer COMPONENT
build_consumer() {
  cmake -S "$root/test/Install/Consumer" -B "$1" -DCOMPONENT="$1" \
    -DCMAKE_PREFIX_PATH="$scratch/moved" --log-level=NOTICE
  cmake --build "$1"
}

# refuses_old_mlir SOURCE
refuses_old_mlir() {
  mkdir -p old
  echo 'set(LLVM_VERSION_MAJOR 19)
set(LLVM_PACKAGE_VERSION 19.1.7)' >old/MLIRConfig.cmake
  rm -rf refused
  if cmake -S "$1" -B refused -DMLIR_DIR="$scratch/old" -DSERRATE_ENABLE_RUNTIME=OFF \
    -DCMAKE_PREFIX_PATH="$scratch/moved" >refused.log 2>&1; then exit 1; fi
  tr -s ' \n' ' ' <refused.log | grep -o 'Serrate needs MLIR 22, but .* holds 19.1.7'
}

case $1 in
  package)
    cmake --install "$build" --prefix "$scratch/installed" >/dev/null
    mv installed moved
    check_tools "$scratch/moved"
    build_consumer Runtime
    Runtime/consumer | grep -x '3 0 7 26 69 15 90 21'
    build_consumer Compiler
    Compiler/consumer <"$root/test/CAPI/callbacks.mlir" |
      "$LLVM_BIN/FileCheck" "$root/test/CAPI/callbacks.mlir"
    build_example -DCMAKE_PREFIX_PATH="$scratch/moved"
    refuses_old_mlir "$root"
    refuses_old_mlir toy
    ;;
  deb)
    cpack --config "$build/CPackConfig.cmake" -B "$scratch"
    dpkg-deb --field serrate_*.deb Depends | grep libmlir
    dpkg-deb --extract serrate_*.deb unpacked
    check_tools "$scratch/unpacked/usr"
    ;;
  fetch_content)
    # FetchContent calls add_subdirectory, and builds only the passes: one build checks all three.
    mkdir source
    cp -r "$root"/{CMakeLists.txt,cmake,include,lib,tools} source
    git -C source init -q -b main
    git -C source add .
    git -C source -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm copy
    build_example -DTOY_SERRATE_URL="file://$scratch/source"
    if grep -E '^(SERRATE_(OPENBLAS|NVCC)|MPI_|SerrateZip|CMAKE_CUDA)' toy/build/CMakeCache.txt; then
      exit 1
    fi
    ;;
  *) exit 2 ;;
esac
