//===- Array.h - Dense arrays in host memory --------------------*- C++ -*-===//

#ifndef SERRATE_LIB_ARRAYS_ARRAY_H
#define SERRATE_LIB_ARRAYS_ARRAY_H

#include "Layout/Cut.h"
#include "serrate/Runtime/Runtime.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

#include <memory>

namespace serrate {

template <typename... Values>
llvm::Error makeError(const char *format, Values &&...values) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Values>(values)...).str());
}

/// NumPy's name, such as "float32".
std::string getDtypeName(SerrateElementType element, bool isUnsigned = false);

/// A format of 8-bit floats. Programs only move these, so they travel as i8.
struct Float8Format {
  static llvm::ArrayRef<Float8Format> getAll();
  /// These give null for any other type.
  static const Float8Format *of(const llvm::fltSemantics &semantics);
  static const Float8Format *named(llvm::StringRef name);

  llvm::APFloat::Semantics semantics;
  /// As NumPy's ml_dtypes, PyTorch and JAX call it.
  llvm::StringLiteral name;
  /// Empty if that format has no such type.
  llvm::StringLiteral safetensorsName;
};

struct ArrayType {
  SerrateElementType element = SERRATE_F32;
  std::vector<int64_t> shape;
  /// Affects only how integers are printed and saved.
  bool isUnsigned = false;
  /// Set if bytes are known to hold floats.
  const Float8Format *float8 = nullptr;

  /// Whether the elements can stand for those of `declared`. Plain bytes can
  /// for any 8-bit floats, as their bits.
  bool hasElementsOf(const ArrayType &declared) const {
    return element == declared.element &&
           (!float8 || float8 == declared.float8);
  }

  std::string getDtypeName() const;
  int64_t getElementBytes() const;
  /// None if it doesn't fit in 63 bits.
  std::optional<int64_t> getBytes() const;
  layout::Box getBox() const;
  ArrayType withShapeOf(const layout::Box &box) const;
  /// "float32[4, 8]"
  std::string toString() const;
};

/// Row-major elements, which copies of an array share.
class Array {
public:
  Array() = default;
  /// Keeps `data` alive, as far as the pointer owns it.
  Array(ArrayType type, std::shared_ptr<void> data)
      : type(std::move(type)), data(std::move(data)) {}

  /// Its elements are not initialised.
  static llvm::Expected<Array> allocate(ArrayType type);
  static llvm::Expected<Array> copyOf(ArrayType type, const void *data);

  const ArrayType &getType() const { return type; }
  llvm::ArrayRef<int64_t> getShape() const { return type.shape; }
  int64_t getBytes() const { return *type.getBytes(); }
  int64_t size() const { return getBytes() / type.getElementBytes(); }
  char *getData() const { return static_cast<char *>(data.get()); }
  SerrateTensor getTensor() const;

  /// These take row-major positions.
  double getNumber(int64_t position) const;
  void setNumber(int64_t position, double value) const;
  std::string formatElement(int64_t position) const;
  std::vector<int64_t> getIndex(int64_t position) const;

private:
  ArrayType type;
  std::shared_ptr<void> data;
};

/// Numbered arrays, of which a caller may want only a part.
class ArraySource {
public:
  virtual ~ArraySource();

  virtual llvm::Expected<ArrayType> getType(size_t index) = 0;
  /// `box` lies within the array.
  virtual llvm::Error readBox(size_t index, const layout::Box &box,
                              void *output) = 0;
  virtual llvm::Expected<Array> read(size_t index);
  /// What messages call the array.
  virtual std::string getName(size_t index) const;
};

class MemoryArrays final : public ArraySource {
public:
  explicit MemoryArrays(std::vector<Array> arrays)
      : arrays(std::move(arrays)) {}

  llvm::Expected<ArrayType> getType(size_t index) override;
  llvm::Error readBox(size_t index, const layout::Box &box,
                      void *output) override;
  llvm::Expected<Array> read(size_t index) override;

private:
  std::vector<Array> arrays;
};

} // namespace serrate

#endif // SERRATE_LIB_ARRAYS_ARRAY_H
