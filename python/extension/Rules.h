//===- Rules.h - A rule's text, as the Python package sees it ---*- C++ -*-===//

#ifndef SERRATE_PYTHON_EXTENSION_RULES_H
#define SERRATE_PYTHON_EXTENSION_RULES_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace serrate::python {

/// What a rule says of the shards of one call. Factors are numbers.
struct RuleOutline {
  /// The factors of each dimension of each operand, and then of each result.
  std::vector<std::vector<std::vector<unsigned>>> factors;
  std::vector<unsigned> reduced;
  /// Of the reduced factors, such as "sum".
  std::string combiner;
  /// The operand that is the initial value of the first result.
  std::optional<size_t> initialValue;
};

/// Fails if the rule does not fit a call of this function type.
llvm::Expected<RuleOutline> readRule(llvm::StringRef text,
                                     llvm::StringRef functionType);

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_RULES_H
