//===- Fault.cpp - Errors that only the data shows ------------------------===//

#include "Runtime/Kernels/Fault.h"

#include "Runtime/Context.h"

#include <string>

namespace serrate::runtime {

static std::string nameOf(Operand operand) {
  switch (operand) {
  case Operand::Offsets:
    return "the offsets";
  case Operand::SecondOffsets:
    return "the second offsets";
  case Operand::ResultOffsets:
    return "the result's offsets";
  case Operand::SelectedRows:
    return "the selected rows";
  default:
    return "the offsets of level " +
           std::to_string(static_cast<int>(operand) -
                          static_cast<int>(Operand::FirstLevel));
  }
}

static std::string describe(const Fault &fault) {
  std::string index = std::to_string(fault.index);
  std::string value = std::to_string(fault.value);
  std::string other = std::to_string(fault.other);
  std::string entry = "entry " + index + " of " + nameOf(fault.operand);
  switch (fault.kind) {
  case Fault::Kind::Negative:
    return entry + " is negative: " + value;
  case Fault::Kind::Decreasing:
    return entry + " decreases: " + value + " after " + other;
  case Fault::Kind::PastEnd:
    return entry + " passes the end: " + value + " exceeds " + other;
  case Fault::Kind::TooLong:
    return entry + " ends a row of " + value +
           " values, whose positions overflow i32";
  case Fault::Kind::Overflow:
    return "cumsum overflows i" + other + " at entry " + index + " of row " +
           value;
  case Fault::Kind::NoSuchRow:
    return entry + " is " + value + ", but there are " + other + " rows";
  case Fault::Kind::ResultTooSmall:
    return "the joined rows have " + value + " values, but the result has " +
           other;
  case Fault::Kind::None:
    break;
  }
  return {};
}

SerrateStatus report(SerrateContext &context, const Fault &fault) {
  if (!fault)
    return SERRATE_OK;
  return context.fail(SERRATE_INVALID_ARGUMENT, describe(fault));
}

} // namespace serrate::runtime
