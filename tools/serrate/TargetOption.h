//===- TargetOption.h - The --target option ---------------------*- C++ -*-===//

#ifndef SERRATE_TOOLS_SERRATE_TARGETOPTION_H
#define SERRATE_TOOLS_SERRATE_TARGETOPTION_H

#include "Command.h"
#include "serrate/Lowering/Passes.h"

namespace serrate::cli {

inline llvm::cl::opt<Target> makeTargetOption(Command &command) {
  namespace cl = llvm::cl;
  return cl::opt<Target>(
      "target", cl::sub(command), cl::desc("What a device is"),
      cl::init(Target::Cpu),
      cl::values(clEnumValN(Target::Cpu, "cpu", "Processor cores (default)"),
                 clEnumValN(Target::Cuda, "cuda", "A CUDA GPU")));
}

} // namespace serrate::cli

#endif // SERRATE_TOOLS_SERRATE_TARGETOPTION_H
