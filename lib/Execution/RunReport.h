//===- RunReport.h - What `serrate run` prints ------------------*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_RUNREPORT_H
#define SERRATE_LIB_EXECUTION_RUNREPORT_H

#include "Execution/Executable.h"

namespace serrate {

struct RunReport {
  const Interface &interface;
  const Execution &execution;
  int64_t repeat = 1;
  double compileSeconds = 0;
  /// Set if the inputs were seeded.
  std::optional<uint64_t> seed;
  /// Whether each comparison passed, if it was made.
  std::optional<bool> matchesExpected;
  std::optional<bool> matchesUnsharded;

  void writeText(llvm::raw_ostream &os) const;
  void writeJson(llvm::raw_ostream &os) const;
};

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_RUNREPORT_H
