//===- Files.h - The files of the commands ----------------------*- C++ -*-===//

#ifndef SERRATE_LIB_SUPPORT_FILES_H
#define SERRATE_LIB_SUPPORT_FILES_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <vector>

namespace serrate {

/// Editors and shells on Windows mark their text, or write UTF-16. Returns such
/// text as plain UTF-8, and any other file as it is.
std::unique_ptr<llvm::MemoryBuffer>
dropByteOrderMark(std::unique_ptr<llvm::MemoryBuffer> file);

/// Whether writing to `output` would replace `other`, by any spelling or link.
/// Neither need exist yet. An `other` of "-" is standard input.
bool wouldOverwrite(llvm::StringRef output, llvm::StringRef other);

llvm::Error flushStandardOutput();

using Writer = llvm::function_ref<llvm::Error(llvm::raw_ostream &)>;

/// Files that appear whole and together, or not at all. A link is followed. A
/// pipe, a device or "-" is written to at once, since it can't be replaced.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  ~OutputFiles();

  /// Writes the contents beside `path`.
  llvm::Error add(llvm::StringRef path, Writer write);
  llvm::Error add(llvm::StringRef path, llvm::StringRef contents);

  /// Gives every file its name.
  llvm::Error commit();

private:
  struct Pending {
    std::string path, target, temporary;
  };

  llvm::Error stage(llvm::StringRef path, Writer write);

  std::vector<Pending> files;
};

} // namespace serrate

#endif // SERRATE_LIB_SUPPORT_FILES_H
