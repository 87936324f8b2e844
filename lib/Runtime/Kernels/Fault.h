//===- Fault.h - Errors that only the data shows ----------------*- C++ -*-===//
//
// Both targets find faults with these functions, so they word them alike.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_KERNELS_FAULT_H
#define SERRATE_LIB_RUNTIME_KERNELS_FAULT_H

#include "Runtime/Kernels/Problems.h"

#include <type_traits>

namespace serrate::runtime {

struct Fault {
  enum class Kind : uint8_t {
    None,
    Negative,
    /// `other` is the entry before.
    Decreasing,
    /// `other` is the limit.
    PastEnd,
    /// `value` is the row's length, and `other` the longest allowed.
    TooLong,
    /// `value` is the row, and `other` the number of bits.
    Overflow,
    /// `other` is the number of rows.
    NoSuchRow,
    /// `value` is the size needed, and `other` the size given.
    ResultTooSmall,
  };

  Kind kind = Kind::None;
  Operand operand = Operand::Offsets;
  int64_t index = 0;
  int64_t value = 0;
  int64_t other = 0;

  SERRATE_SHARED explicit operator bool() const { return kind != Kind::None; }
};

/// Fails the context with the message of `fault`, if it is one.
SerrateStatus report(SerrateContext &context, const Fault &fault);

/// What is wrong with entry `i`, given that the entries before it are right.
SERRATE_SHARED Fault findFault(const OffsetCheck &check, int64_t i) {
  int64_t value = addSaturating(check.offsets[i], check.base);
  int64_t before =
      i == 0 ? value : addSaturating(check.offsets[i - 1], check.base);
  int64_t index = addSaturating(check.firstIndex, i);
  if (value < 0)
    return {Fault::Kind::Negative, check.operand, index, value};
  if (value < before)
    return {Fault::Kind::Decreasing, check.operand, index, value, before};
  if (value > check.limit)
    return {Fault::Kind::PastEnd, check.operand, index, value, check.limit};
  if (before >= 0 && value - before > check.maxLength)
    return {Fault::Kind::TooLong, check.operand, index, value - before,
            check.maxLength};
  return {};
}

/// What is wrong with selected row `i`.
SERRATE_SHARED Fault findFault(const JaggedSelect &select, int64_t i) {
  int64_t row = select.rows[i];
  if (row >= 0 && row < select.source.rows())
    return {};
  return {Fault::Kind::NoSuchRow, Operand::SelectedRows, i, row,
          select.source.rows()};
}

/// Whether the joined rows overfill the result, given that both offsets are
/// right.
SERRATE_SHARED Fault findOverfill(const JaggedConcat &concat) {
  int64_t needed = concat.joined()[concat.first.rows()];
  if (needed <= concat.resultTotal)
    return {};
  return {Fault::Kind::ResultTooSmall, Operand::Offsets, 0, needed,
          concat.resultTotal};
}

/// Whether the sum of two signed numbers, held as unsigned, overflows.
template <typename U>
SERRATE_SHARED bool sumOverflows(U a, U b) {
  U sum = a + b;
  return static_cast<std::make_signed_t<U>>((a ^ sum) & (b ^ sum)) < 0;
}

template <typename U>
SERRATE_SHARED bool fitsSigned(int64_t value) {
  return value == static_cast<std::make_signed_t<U>>(value);
}

SERRATE_SHARED Fault overflowAt(const Cumsum &scan, int64_t row,
                                int64_t resultColumn) {
  return {Fault::Kind::Overflow, Operand::Offsets,
          addSaturating(scan.originColumn, resultColumn),
          addSaturating(scan.originRow, row), scan.isWide ? 64 : 32};
}

/// Whether adding `value`, at `column`, to the wrapping local `prefix` of the
/// row overflows a stored entry. Wrapping arithmetic is exact up to a row's
/// first overflow, which is the only one that is reported.
template <typename U>
SERRATE_SHARED Fault findOverflow(const Cumsum &scan, int64_t row,
                                  int64_t column, U prefix, U value) {
  int64_t base = scan.base(row);
  if (column == 0 && !fitsSigned<U>(base)) {
    int64_t first = static_cast<std::make_signed_t<U>>(value);
    if (scan.storesZero || !fitsSigned<U>(addSaturating(base, first)))
      return overflowAt(scan, row, 0);
    return {};
  }
  bool isStored = scan.storesTotal || column + 1 < scan.columns;
  if (isStored && sumOverflows<U>(static_cast<U>(base) + prefix, value))
    return overflowAt(scan, row, column + (scan.storesZero ? 1 : 0));
  return {};
}

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_KERNELS_FAULT_H
