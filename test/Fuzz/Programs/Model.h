//===- Model.h - Tensors with a letter for each dimension -------*- C++ -*-===//

#ifndef SERRATE_TEST_FUZZ_PROGRAMS_MODEL_H
#define SERRATE_TEST_FUZZ_PROGRAMS_MODEL_H

#include "Fuzz/Programs/Builder.h"

#include <map>

namespace serrate::fuzz {

struct Spelled {
  Tensor tensor;
  string letters;
};

/// Writes a small model in f64, whose results are compared with a tolerance.
class ModelWriter {
public:
  explicit ModelWriter(uint64_t seed) : b(seed) {
    b.state.program.isExact = false;
  }

protected:
  Shape shapeOf(const string &letters) const;
  /// Numbers from -1 to 1.
  Spelled argument(const string &letters);

  /// The body has the entries as %a0, %a1 and so on, and each letter's position
  /// as an i64 of its name. It defines %r. With a `combiner`, such as "addf",
  /// that is combined over the letters that the result lacks.
  Spelled compute(const string &letters, const std::vector<Spelled> &inputs,
                  const string &body, const string &element = "f64",
                  const string &combiner = "");
  Spelled apply(const string &op, const Spelled &x, const Spelled &y);
  Spelled multiply(const string &letters, const Spelled &x, const Spelled &y);
  Spelled reduce(const string &letters, const Spelled &x,
                 const string &combiner);
  /// `x` where the mask holds, and else the number.
  Spelled where(const Spelled &mask, const Spelled &x, const string &number);

  static inline const string minusInfinity = "0xFFF0000000000000";

  Builder b;
  std::map<char, Dim> sizes;
};

} // namespace serrate::fuzz

#endif // SERRATE_TEST_FUZZ_PROGRAMS_MODEL_H
