//===- Executable.h - A program compiled to run in this process -*- C++ -*-===//
//
//   FailureOr<Executable> sharded = compileSharded(module);
//   FailureOr<Executable> reference = compileReference(module);
//   auto inputs = makeSeededInputs(module, seed);
//   Expected<Execution> actual = execute(*sharded, **inputs);
//   Expected<Execution> wanted = execute(*reference, **inputs);
//   MemoryArrays expected(wanted->results);
//   Error difference = compareResults(*sharded, actual->results, expected);
//
// Compiling leaves the module as it is, and reports through its diagnostics.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_EXECUTION_EXECUTABLE_H
#define SERRATE_LIB_EXECUTION_EXECUTABLE_H

#include "Arrays/Compare.h"
#include "Execution/Cluster.h"
#include "Execution/EntryFunction.h"
#include "Lowering/Jit.h"

namespace serrate {

struct CompileOptions {
  Target target = Target::Cpu;
  CodegenOptions codegen;
  /// Whether a run fills Execution::profile.
  bool profiles = false;
  /// Only a Session can run an executable that has layouts.
  CallOptions calls;
  /// Whether large results are delivered; see Analysis/Delivery.h. That needs a
  /// Session too.
  bool delivers = false;
  /// Whether a result with `serrate.updates` may overwrite its argument, or
  /// come as some rows for the caller to put there; see `returnRowPatches`.
  bool updatesArguments = false;
};

/// It outlives its module and context, and may run on several threads at once.
struct Executable {
  Interface interface;
  Target target = Target::Cpu;
  /// The least precise float type in which it computes anything.
  SerrateElementType narrowest = SERRATE_F64;
  JitProgram program;
  CallOptions calls;
};

/// That of a partitioned function whose arguments have these layouts.
std::optional<double> findPeak(mlir::func::FuncOp function,
                               llvm::ArrayRef<ArgumentLayout> layouts);

/// Partitions and lowers `module` itself, and describes what its entry then is.
mlir::FailureOr<Interface> lowerSharded(mlir::ModuleOp module,
                                        const CompileOptions &options);

/// Compiles the entry function for every device of its mesh.
mlir::FailureOr<Executable> compileSharded(mlir::ModuleOp module,
                                           const CompileOptions &options = {});

/// Compiles the entry function for one device, with none of the sharding
/// passes.
mlir::FailureOr<Executable>
compileReference(mlir::ModuleOp module, const CompileOptions &options = {});

struct RunOptions {
  int64_t repeat = 1;
  /// 0 shares out the machine's cores.
  int64_t threadsPerDevice = 0;
  runtime::Terms terms = runtime::Terms::Plain;
  /// Whether one execution comes first that is not timed.
  bool warmsUp = false;
  /// Whether the root joins the results.
  bool joinsResults = true;
  /// Null runs each device on a thread.
  Cluster *cluster = nullptr;
};

/// The time that an op takes, with the elementwise ops fused into it.
struct OpTime {
  std::string op, location;
  double seconds;
};

/// What the root knows after a run.
struct Execution {
  std::vector<Array> results;
  /// Each by the device that has the most, in one execution. Bytes are rounded
  /// to the nearest whole number.
  double bytesSent = 0;
  double contractionFlops = 0;
  /// The median time of one execution.
  double seconds = 0;
  /// For each of the interface's jagged dimensions, its size on each device.
  std::vector<std::vector<int64_t>> tokens;
  /// The most memory that any device's arguments and buffers took at once:
  /// under CUDA, that of its GPU.
  int64_t peakBytes = 0;
  /// Per execution, as a mean over the root's devices; the slowest op first.
  std::vector<OpTime> profile;

  /// Takes the figures of the next device off the front of `numbers`.
  void addDevice(const Interface &interface, llvm::ArrayRef<double> &numbers);
};

/// The figures of the call that a device has just made, as numbers that can
/// travel between processes.
std::vector<double> measureCall(const Interface &interface,
                                const SerrateContext &context,
                                llvm::ArrayRef<SerrateTensor> arguments,
                                llvm::ArrayRef<SerrateTensor> results);

/// Splits the inputs, runs the devices, and joins their results.
llvm::Expected<Execution> execute(const Executable &executable,
                                  ArraySource &inputs,
                                  const RunOptions &options = {});

/// One error for each result that differs, or is missing from `expected`.
llvm::Error compareResults(const Executable &executable,
                           llvm::ArrayRef<Array> results, ArraySource &expected,
                           Tolerance tolerance = {});

/// Why nothing can run on the target here, if that is so.
llvm::Error checkTarget(Target target);

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_EXECUTABLE_H
