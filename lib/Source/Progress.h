//===- Progress.h - A line that shows a long compile is alive ---*- C++ -*-===//

#ifndef SERRATE_LIB_SOURCE_PROGRESS_H
#define SERRATE_LIB_SOURCE_PROGRESS_H

#include "llvm/Support/raw_ostream.h"

#include <memory>

namespace serrate {

/// While one of these lives, and once a second has passed, standard error shows
/// the stage and the time so far, if it is a terminal. The line is erased at
/// the end. Several, on any threads, share one line.
class Progress {
public:
  explicit Progress(bool isWanted = true);
  ~Progress();

  /// Names what is being done, as in "Partitioning".
  static void setStage(llvm::StringRef stage);

  /// Standard error, for text that must not land in the middle of the line.
  static llvm::raw_ostream &errs();

private:
  class Ticker;
  std::shared_ptr<Ticker> ticker;
};

} // namespace serrate

#endif // SERRATE_LIB_SOURCE_PROGRESS_H
