//===- Nesting.h - Input that would overflow the stack ----------*- C++ -*-===//

#ifndef SERRATE_LIB_SUPPORT_NESTING_H
#define SERRATE_LIB_SUPPORT_NESTING_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace serrate {

/// How deep a program's regions, and the brackets of its text, may nest.
inline constexpr unsigned maxNesting = 1000;

/// MLIR's parser recurses on every bracket. Returns the one that is too deep.
inline const char *findDeepBracket(llvm::StringRef text) {
  std::string open;
  for (size_t at = 0; at < text.size(); ++at) {
    char character = text[at];
    if (character == '"') {
      while (++at < text.size() && text[at] != '"' && text[at] != '\n')
        at += text[at] == '\\' ? 1 : 0;
    } else if (character == '/' && text.substr(at).starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (character == '-' && text.substr(at).starts_with("->")) {
      ++at;
    } else if (llvm::is_contained({'(', '[', '{', '<'}, character)) {
      if (open.size() == maxNesting)
        return text.data() + at;
      open.push_back(character);
    } else if (character == '>' && open.ends_with('<')) {
      open.pop_back();
    } else if (llvm::is_contained({')', ']', '}'}, character)) {
      // A '<' that is still open was a comparison.
      size_t match = open.find_last_not_of('<');
      open.resize(match == std::string::npos ? 0 : match);
    }
  }
  return nullptr;
}

} // namespace serrate

#endif // SERRATE_LIB_SUPPORT_NESTING_H
