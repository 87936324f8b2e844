//===- Generate.h - Random annotated programs, with inputs ------*- C++ -*-===//

#ifndef SERRATE_TEST_FUZZ_PROGRAMS_GENERATE_H
#define SERRATE_TEST_FUZZ_PROGRAMS_GENERATE_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace serrate::fuzz {

struct Input {
  std::string element;
  std::vector<int64_t> shape;
  std::vector<double> values;
};

struct Program {
  std::string text;
  std::vector<Input> inputs;
  /// Every float is a small whole number, so no order of summing rounds.
  bool isExact = true;
  /// Upstream's canonicalization takes a loop to keep the sizes it starts with.
  bool growsInLoop = false;
  /// Whether a plan can count the products that a run does not skip.
  bool hasKnownFlops = true;
  /// The values of the only result, if the generator has worked them out, and
  /// the relative error that they allow.
  std::optional<std::vector<double>> answer;
  double tolerance = 0;
};

Program generate(uint64_t seed);
/// A short program with awkward numbers, and its answer.
Program generateNumbers(uint64_t seed);
/// A padded model. Some of its masks are wrong, and some ops read the padding.
Program generatePadded(uint64_t seed);
/// One attention or its gradient, mostly on a split sequence.
Program generateAttention(uint64_t seed);
/// Lookups in split tables, their updates, and rows that are dealt out.
Program generateTables(uint64_t seed);

} // namespace serrate::fuzz

#endif // SERRATE_TEST_FUZZ_PROGRAMS_GENERATE_H
