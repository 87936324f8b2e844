#!/usr/bin/env bash
# Builds Serrate's runtime, and checks and times it on this machine's GPUs, before a deadline.
# README.md says what it needs. A step that fails doesn't stop the later ones.
set -euo pipefail
shopt -s nullglob

usage() {
  cat <<'EOF'
Usage: run.sh [OPTION...] [STEP...]

Steps, which run in the order given; by default the first four:
  kernels        Test the cumsum and padding kernels
  benchmark      Time them against PyTorch and CUB
  corpus         Check and time each compiled program on one GPU
  graphs         Check each program's PyTorch graphs on one GPU, with the ranks as threads
  programs       Check and time programs of real sizes against XLA on the same GPU
  all-kernels    Test every jagged kernel, also on tensors of 6 GiB
  runtime        Test collectives, matrix products and launches
  all-gpus       The corpus on every visible GPU, which uses NCCL
  memcheck, racecheck, synccheck, initcheck
                 The kernel tests and the corpus under that tool of compute-sanitizer

Options:
  --output DIR         Where the results go; by default results/ beside this script
  --build DIR          Where the build goes; by default build/ beside this script
  --seconds N          The deadline for everything, the build included; by default 450
  --program-seconds N  The limit for one program of the corpus; by default 20
  --build-only         Only build what the steps need, which takes no GPU
  --stand-in           Rehearse the tests and the corpus without a GPU; needs Boost.Context
EOF
}

die() {
  echo "run.sh: $*" >&2
  exit 1
}

bundle=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
output=$bundle/results build=$bundle/build deadline=450 program_seconds=20
builds_only=false stands_in=false steps=()
readonly FIRST_KERNELS='*Cumsum*:*Pad*:*Unpad*' HUGE='*Huge*'
readonly LOGS=(summary.txt build.log tests.log benchmark.md corpus.md sanitizer.log errors.log)

while (($#)); do
  case $1 in
    --output | --build)
      [[ -n ${2-} ]] || die "$1 takes a folder"
      if [[ $1 == --output ]]; then output=$2; else build=$2; fi
      shift
      ;;
    --seconds | --program-seconds)
      [[ ${2-} =~ ^[1-9][0-9]{0,6}$ ]] || die "$1 takes a whole number of seconds, not '${2-}'"
      if [[ $1 == --seconds ]]; then deadline=$2; else program_seconds=$2; fi
      shift
      ;;
    --build-only) builds_only=true ;;
    --stand-in) stands_in=true ;;
    kernels | benchmark | corpus | graphs | programs | all-kernels | runtime | all-gpus) steps+=("$1") ;;
    memcheck | racecheck | synccheck | initcheck) steps+=("$1") ;;
    -h | --help) usage && exit ;;
    *) die "'$1' is neither an option nor a step; --help lists them" ;;
  esac
  shift
done
((${#steps[@]})) || steps=(kernels benchmark corpus graphs)

PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
command -v cmake >/dev/null || die "cmake was not found"
$stands_in || command -v nvcc >/dev/null || die "nvcc was not found; add its folder to PATH"
mkdir -p -- "$output" || die "cannot write $output"
output=$(realpath -- "$output") build=$(realpath -m -- "$build")
cd "$output"
rm -f "${LOGS[@]}"
scratch=$(mktemp)
trap 'rm -f "$scratch"' EXIT

note() { printf '%4d s  %s\n' $SECONDS "$*" | tee -a summary.txt; }

child=""
stop_child() { [[ -z $child ]] || kill -KILL -- "-$child" 2>/dev/null || true; }
# Ninja passes a signal on to its compilers, so it gets a moment for that.
trap '[[ -z $child ]] || { kill "$child"; wait "$child"; } || true
  stop_child; note "stopped by a signal"; exit 1' INT TERM HUP

# run_until SECOND COMMAND...: ends the command, and all that it has started, at that second of this
# script. If the command fails, `problem` says how.
run_until() {
  local limit=$(($1 - SECONDS)) end=$1 status=0
  shift
  problem="no time was left"
  ((limit > 0)) || return 1
  timeout --kill-after=2 $limit "$@" </dev/null &
  child=$!
  wait $child 2>/dev/null || status=$?
  stop_child
  child=""
  problem="exit code $status"
  ((status != 124 && (status != 137 || SECONDS < end))) || problem="stopped at its limit of $limit s"
  return $status
}

earlier() { echo $(($1 < $2 ? $1 : $2)); }

# Prints what a command says about this machine, or nothing: even nvidia-smi hangs on a bad GPU.
ask() { timeout --signal=KILL "$(earlier 10 $((deadline / 10 + 1)))" "$@" 2>/dev/null || true; }

if $stands_in; then
  build=$build/stand-in kernel_tests=KernelTests runtime_tests=CudaTests
  options=(-DSERRATE_ENABLE_CUDA=OFF -DSERRATE_ENABLE_SHIM=ON)
  preload=LD_PRELOAD=$build/lib/libserrate_cuda_shim.so
  one_gpu=("$preload" SERRATE_SHIM_GPUS=1) all_gpus=("$preload" SERRATE_SHIM_GPUS=8) repeats=1
  note "on the stand-in for a GPU"
else
  build=$build/serrate kernel_tests=GpuKernelTests runtime_tests=GpuTests
  gpus=$(ask nvidia-smi --query-gpu=compute_cap,name,driver_version --format=csv,noheader)
  # Compiling only for the GPUs that are here halves nvcc's time.
  chips=$(sed -nE 's/^([0-9]+)\.([0-9]),.*/\1\2-real/p' <<<"$gpus" | sort -u | paste -sd';')
  chips=${CUDAARCHS:-$chips}
  options=(-DSERRATE_ENABLE_CUDA=ON -DSERRATE_ENABLE_SHIM=OFF
    -DCMAKE_CUDA_COMPILER="$(command -v nvcc)" ${chips:+"-DCMAKE_CUDA_ARCHITECTURES=$chips"})
  visible=${CUDA_VISIBLE_DEVICES:-0}
  one_gpu=("CUDA_VISIBLE_DEVICES=${visible%%,*}") all_gpus=("NCCL_DEBUG=${NCCL_DEBUG:-WARN}")
  repeats=20
  # Without this the tests are skipped where there is no GPU.
  export SERRATE_REQUIRE_GPU=1
  # pip puts cuBLAS and NCCL where the loader doesn't look.
  while read -r package; do
    for library in "$package"/*/lib/lib{cublas,nccl}.so.*; do
      export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${library%/*}
    done
  done < <(ask python3 -c 'import nvidia; print(*nvidia.__path__, sep="\n")')
  note "GPUs (compute capability, name, driver): $(paste -sd';' <<<"${gpus:-none found}")"
  note "nvcc: $(ask nvcc --version | grep -o 'release.*')"
fi
note "steps, within $deadline s: ${steps[*]}"
bin=$build/test/bin

configure() {
  ! command -v ninja >/dev/null || export CMAKE_GENERATOR=Ninja
  export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  run_until "$deadline" cmake -S "$bundle/serrate" -B "$build" "${options[@]}" \
    -DCMAKE_PROJECT_Serrate_INCLUDE="$bundle/serrate/tools/gpu/Bundle.cmake" >>build.log 2>&1
}

# Each step builds only what it needs, so the first results come early, and a benchmark that doesn't
# compile costs no test.
build_step() {
  local targets
  case $1 in
    kernels | all-kernels) targets=("$kernel_tests") ;;
    graphs) return 0 ;;
    benchmark) targets=(serrate_runtime CubScan) ;;
    corpus | programs | all-gpus) targets=(serrate-gpu-corpus) ;;
    runtime) targets=("$runtime_tests") ;;
    *) targets=("$kernel_tests" serrate-gpu-corpus) ;;
  esac
  ! $stands_in || targets+=(serrate_cuda_shim)
  run_until "$deadline" cmake --build "$build" --target "${targets[@]}" >>build.log 2>&1
}

# Each of the next four runs until `step_end`, and describes what it has found in `outcome`.

# run_tests LOG COMMAND...
run_tests() {
  local log=$1 lines status=0
  shift
  echo "=== $*" >>"$log"
  lines=$(wc -l <"$log")
  run_until "$step_end" "$@" >>"$log" 2>&1 || status=1
  count() { tail -n "+$lines" "$log" | grep -c "^\[ *$1 *\] .* ms)$" || true; }
  outcome="$(count OK) tests passed, $(count FAILED) failed, $(count SKIPPED) skipped"
  ((status == 0)) || outcome+="; $problem"
  outcome+=" ($log)"
  # GoogleTest also succeeds if its filter matches nothing.
  ((status == 0 && $(count OK) > 0))
}

# run_corpus LOG SECONDS_EACH REPEATS PREFIX...: the prefix comes before each program's command.
run_corpus() {
  local log=$1 seconds=$2 calls=$3 folder cells matched=0 failed=0 left_out=0
  shift 3
  printf '%s\n' "## $step" "" \
    "| Program | Check | Devices | Bytes sent | First call, ms | Median, ms |" \
    "| --- | --- | ---: | ---: | ---: | ---: |" >>"$log"
  for folder in "$bundle"/corpus/*; do
    if ((SECONDS >= step_end)); then
      cells="not run: no time was left | | | |" left_out=$((left_out + 1))
    else
      echo "=== $step: ${folder##*/}" >>errors.log
      : >"$scratch"
      if run_until "$(earlier $((SECONDS + seconds)) "$step_end")" \
        "$@" "$bin/serrate-gpu-corpus" "$calls" "$folder" "$scratch" >>errors.log 2>&1; then
        cells=$(<"$scratch") matched=$((matched + 1))
      else
        cells="FAILED: $problem | | | |" failed=$((failed + 1))
        [[ $(<"$scratch") != FAILED* ]] || cells=$(<"$scratch")
      fi
    fi
    echo "| \`${folder##*/}\` | $cells |" >>"$log"
  done
  echo >>"$log"
  outcome="$matched programs match, $failed failed, $left_out not run ($log)"
  ((matched > 0 && failed + left_out == 0))
}

# run_script LOG PATTERN NOUN SCRIPT ARG...: the outcome counts the lines that match the pattern.
run_script() {
  local log=$1 pattern=$2 noun=$3 status=0
  shift 3
  echo "=== $step" >>errors.log
  run_until "$step_end" env "${one_gpu[@]}" python3 -u "$@" >>"$log" 2>>errors.log || status=1
  outcome="$(grep -c "$pattern" "$log" || true) $noun ($log)"
  ((status == 0)) || outcome+="; $problem (errors.log)"
  return $status
}

run_step() {
  case $step in
    kernels) run_tests tests.log "$bin/$kernel_tests" "--gtest_filter=$FIRST_KERNELS-$HUGE" ;;
    all-kernels) run_tests tests.log "$bin/$kernel_tests" ;;
    runtime) run_tests tests.log "$bin/$runtime_tests" ;;
    corpus) run_corpus corpus.md "$program_seconds" $repeats env "${one_gpu[@]}" ;;
    all-gpus) run_corpus corpus.md "$program_seconds" $repeats env "${all_gpus[@]}" ;;
    graphs)
      run_script corpus.md '| its graphs match |' "programs match" "$bundle/graphs/run_graphs.py" cuda \
        "$bundle/graphs"
      ;;
    benchmark) run_script benchmark.md '^| \(pad\|unpad\|cumsum\) ' rows "$bundle/benchmark/gpu.py" "$build" ;;
    programs)
      run_script benchmark.md 'x |$' "programs match" "$bundle/serrate/benchmarks/gpu_programs.py" \
        time "$bin/serrate-gpu-corpus" "$bundle/programs"
      ;;
    *)
      local sanitize=(env "${one_gpu[@]}" compute-sanitizer --tool "$step" --error-exitcode 1)
      # Where streams overlap, initcheck takes some data that has been written for unwritten.
      [[ $step != initcheck ]] || sanitize+=(--force-synchronization-limit 1)
      local status=0 end=$step_end of_tests
      step_end=$(((SECONDS + end) / 2))
      run_tests sanitizer.log "${sanitize[@]}" "$bin/$kernel_tests" "--gtest_filter=-$HUGE" ||
        status=1
      step_end=$end of_tests=$outcome
      run_corpus sanitizer.log $((5 * program_seconds)) 1 "${sanitize[@]}" || status=1
      outcome="$of_tests; $outcome"
      return $status
      ;;
  esac
}

if ! configure; then
  note "FAILED   configuring the build: $problem (build.log)"
  exit 1
fi
failures=0 steps_left=${#steps[@]}
for step in "${steps[@]}"; do
  if $stands_in && [[ $step == benchmark || $step == graphs || $step == programs || $step == *check ]]; then
    note "skipped  $step: it needs a real GPU"
  elif ! build_step "$step"; then
    note "FAILED   $step: not built: $problem (build.log)"
    failures=$((failures + 1))
  elif $builds_only; then
    note "built    $step"
  else
    # A step that hangs takes only its share of the time, and one that ends early passes it on.
    step_end=$((SECONDS + (deadline - SECONDS) / steps_left))
    note "started  $step, which may run until $step_end s"
    if run_step; then
      note "passed   $step: $outcome"
    else
      note "FAILED   $step: $outcome"
      failures=$((failures + 1))
    fi
  fi
  steps_left=$((steps_left - 1))
  # A failing kernel can print without end, and the results must stay small enough to carry.
  truncate --no-create --size='<8M' "${LOGS[@]}"
done
note "finished: $failures of ${#steps[@]} steps failed"
((failures == 0))
