//===- ArrayFile.h - .npz and .npy files ------------------------*- C++ -*-===//

#ifndef SERRATE_LIB_DRIVER_ARRAYFILE_H
#define SERRATE_LIB_DRIVER_ARRAYFILE_H

#include "Driver/Array.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace serrate {

/// The arrays named `prefix` followed by 0, 1, ... of an .npz file, or the one
/// array of an .npy file. Other arrays are never looked at.
llvm::Expected<std::unique_ptr<ArraySource>>
openArrayFile(llvm::StringRef path, llvm::StringRef prefix);

/// Writes an .npz file, or an .npy file if `path` ends in that.
llvm::Error writeArrayFile(llvm::StringRef path, llvm::StringRef prefix,
                           llvm::ArrayRef<Array> arrays);

/// A regular file appears whole or not at all. A link is followed, and a pipe
/// or a device is written to as it is.
llvm::Error
writeAtomically(llvm::StringRef path,
                llvm::function_ref<llvm::Error(llvm::raw_ostream &)> write);

} // namespace serrate

#endif // SERRATE_LIB_DRIVER_ARRAYFILE_H
