//===- Archive.h - The formats of files with named arrays -------*- C++ -*-===//

#ifndef SERRATE_LIB_ARRAYS_ARCHIVE_H
#define SERRATE_LIB_ARRAYS_ARCHIVE_H

#include "Arrays/Npy.h"

namespace serrate {

/// Arrays by name. One that is damaged is an error only when it is visited.
class Archive {
public:
  using Visitor =
      llvm::function_ref<llvm::Error(ByteReader, const NpyHeader &)>;

  virtual ~Archive() = default;

  /// A name may come more than once.
  llvm::ArrayRef<std::string> getNames() const { return names; }

  /// `entry` counts the names. `verifies` asks for a check of all its bytes, if
  /// the format has a checksum.
  virtual llvm::Error visit(size_t entry, bool verifies, Visitor visitor) = 0;

protected:
  std::vector<std::string> names;
};

// `bytes` are the file's, and must outlive the result. An array that is written
// is called `prefix` and its number.

llvm::Expected<std::unique_ptr<Archive>> openNpz(const std::string &path,
                                                 llvm::StringRef bytes);
llvm::Error writeNpz(llvm::raw_ostream &os, llvm::StringRef prefix,
                     llvm::ArrayRef<Array> arrays);

bool looksLikeSafetensors(llvm::StringRef bytes);
llvm::Expected<std::unique_ptr<Archive>> openSafetensors(llvm::StringRef bytes);
void writeSafetensors(llvm::raw_ostream &os, llvm::StringRef prefix,
                      llvm::ArrayRef<Array> arrays);

} // namespace serrate

#endif // SERRATE_LIB_ARRAYS_ARCHIVE_H
