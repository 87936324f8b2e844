//===- NotationOption.h - The --notation flag -------------------*- C++ -*-===//

#ifndef SERRATE_TOOLS_SERRATE_NOTATIONOPTION_H
#define SERRATE_TOOLS_SERRATE_NOTATIONOPTION_H

#include "Command.h"
#include "serrate/IR/Notation.h"

namespace serrate::cli {

inline llvm::cl::opt<Notation> makeNotationOption(Command &command) {
  namespace cl = llvm::cl;
  return cl::opt<Notation>(
      "notation", cl::sub(command), cl::desc("How to write shardings"),
      cl::init(Notation::DTensor),
      cl::values(
          clEnumValN(Notation::DTensor, "dtensor",
                     "[Shard(dim=0), Replicate()] (the default)"),
          clEnumValN(Notation::Serrate, "serrate", "[{data}, {}]"),
          clEnumValN(Notation::Paddle, "paddle", "dims_mapping=[0, -1]"),
          clEnumValN(Notation::Jax, "jax", "PartitionSpec('data', None)")));
}

} // namespace serrate::cli

#endif // SERRATE_TOOLS_SERRATE_NOTATIONOPTION_H
