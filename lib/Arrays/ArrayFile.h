//===- ArrayFile.h - The arrays of a program, in a file ---------*- C++ -*-===//

#ifndef SERRATE_LIB_ARRAYS_ARRAYFILE_H
#define SERRATE_LIB_ARRAYS_ARRAYFILE_H

#include "Arrays/Array.h"

namespace serrate {

/// What a file may call the arguments, or the results, of a program.
struct ArrayNames {
  /// Whose are the arrays that NumPy has numbered `arr_0`, `arr_1`, ...
  enum class Unnamed : uint8_t {
    AreThese,
    /// They count only in a file with no array of `prefix`.
    MayBeOthers,
    AreOthers
  };

  /// "arg" for `arg0`, `arg1`, ...
  std::string prefix;
  /// One for each array: its own name, or an empty one.
  std::vector<std::string> own;
  Unnamed unnamed = Unnamed::AreThese;
};

/// Those arrays of an .npz or .safetensors file, or the one array of an .npy
/// file. Other arrays are never looked at.
llvm::Expected<std::unique_ptr<ArraySource>>
openArrayFile(llvm::StringRef path, const ArrayNames &names);

/// Writes an .npy or a .safetensors file if `path` ends in that, and otherwise
/// an .npz file. It appears whole or not at all.
llvm::Error writeArrayFile(llvm::StringRef path, llvm::StringRef prefix,
                           llvm::ArrayRef<Array> arrays);

} // namespace serrate

#endif // SERRATE_LIB_ARRAYS_ARRAYFILE_H
