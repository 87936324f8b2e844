//===- SharedLibrary.h - A program compiled ahead of time -------*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_SHAREDLIBRARY_H
#define SERRATE_LIB_EXECUTION_SHAREDLIBRARY_H

#include "Execution/EntryFunction.h"
#include "Support/Files.h"

namespace serrate {

struct LibraryOptions {
  std::string libraryPath;
  std::string headerPath;
  /// The C identifier that the library's one symbol begins with.
  std::string name;
  /// The C compiler that links it.
  std::string compiler = "cc";
};

/// "out/libmy-model.so" has the header "out/my-model.h" and the name
/// "my_model".
std::string getDefaultHeaderPath(llvm::StringRef libraryPath);
std::string getDefaultName(llvm::StringRef libraryPath);
bool isValidName(llvm::StringRef name);

/// Links `object`, which defines `serrate_entry_main`, and adds the library and
/// its header to `files`.
llvm::Error writeLibrary(const Interface &interface, llvm::StringRef object,
                         const LibraryOptions &options, OutputFiles &files);

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_SHAREDLIBRARY_H
