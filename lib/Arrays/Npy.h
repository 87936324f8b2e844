//===- Npy.h - NumPy's format for one array ---------------------*- C++ -*-===//
//
// Nothing here touches a file.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_ARRAYS_NPY_H
#define SERRATE_LIB_ARRAYS_NPY_H

#include "Arrays/Array.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace serrate {

inline constexpr llvm::StringLiteral npyMagic = "\x93NUMPY";

/// The start of some text from a file, made safe to show in a message.
std::string escape(llvm::StringRef text);

/// How the elements of an array lie in a file.
struct NpyHeader {
  ArrayType type;
  bool isFortranOrder = false;
  bool isByteSwapped = false;
  int64_t dataOffset = 0;
};

/// Fills `output` with the bytes of a file from `offset` on. The offsets of
/// successive calls never go back.
using ByteReader = llvm::function_ref<llvm::Error(
    int64_t offset, llvm::MutableArrayRef<char> output)>;

/// Also checks that a file of `fileBytes` holds all that the header promises.
llvm::Expected<NpyHeader> readNpyHeader(ByteReader read, int64_t fileBytes);

/// Reads a box of the array, in row-major order and this machine's byte order.
llvm::Error readNpyBox(ByteReader read, const NpyHeader &header,
                       const layout::Box &box, void *output);

llvm::Expected<Array> readNpyArray(ByteReader read, const NpyHeader &header);

/// Reads from `bytes`, which must outlive the result.
inline auto readFromMemory(llvm::StringRef bytes) {
  return [bytes](int64_t offset, llvm::MutableArrayRef<char> output) {
    std::copy_n(bytes.data() + offset, output.size(), output.data());
    return llvm::Error(llvm::Error::success());
  };
}

llvm::Expected<Array> parseNpy(llvm::StringRef bytes);

/// What comes before the elements in a file.
std::string formatNpyHeader(const ArrayType &type);

} // namespace serrate

#endif // SERRATE_LIB_ARRAYS_NPY_H
