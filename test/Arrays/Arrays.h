//===- Arrays.h - Arrays for tests ------------------------------*- C++ -*-===//

#ifndef SERRATE_TEST_ARRAYS_ARRAYS_H
#define SERRATE_TEST_ARRAYS_ARRAYS_H

#include "Arrays/Array.h"

namespace serrate::test {

inline Array makeArray(ArrayType type, const std::vector<double> &values) {
  Array array = llvm::cantFail(Array::allocate(std::move(type)));
  for (int64_t position = 0; position < array.size(); ++position)
    array.setNumber(position, values[position % values.size()]);
  return array;
}

inline Array makeVector(SerrateElementType element,
                        const std::vector<double> &values) {
  return makeArray({element, {std::ssize(values)}}, values);
}

inline std::vector<double> getNumbers(const Array &array) {
  std::vector<double> numbers(array.size());
  for (size_t position = 0; position < numbers.size(); ++position)
    numbers[position] = array.getNumber(position);
  return numbers;
}

} // namespace serrate::test

#endif // SERRATE_TEST_ARRAYS_ARRAYS_H
