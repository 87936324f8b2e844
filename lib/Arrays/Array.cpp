//===- Array.cpp - Dense arrays in host memory ----------------------------===//

#include "Arrays/Array.h"

#include "Runtime/Elements.h"
#include "Runtime/Signature.h"
#include "Runtime/StridedCopy.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <charconv>
#include <cstdlib>

using namespace llvm;
using namespace serrate;

std::string serrate::getDtypeName(SerrateElementType element, bool isUnsigned) {
  if (element == SERRATE_I1)
    return "bool";
  if (element == SERRATE_BF16)
    return "bfloat16";
  const char *kind = runtime::isFloat(element) ? "float"
                     : isUnsigned              ? "uint"
                                               : "int";
  return kind + std::to_string(8 * runtime::getElementBytes(element));
}

ArrayRef<Float8Format> Float8Format::getAll() {
  static constexpr Float8Format formats[] = {
      {APFloat::S_Float8E3M4, "float8_e3m4", ""},
      {APFloat::S_Float8E4M3, "float8_e4m3", ""},
      {APFloat::S_Float8E4M3B11FNUZ, "float8_e4m3b11fnuz", ""},
      {APFloat::S_Float8E4M3FN, "float8_e4m3fn", "F8_E4M3"},
      {APFloat::S_Float8E4M3FNUZ, "float8_e4m3fnuz", "F8_E4M3FNUZ"},
      {APFloat::S_Float8E5M2, "float8_e5m2", "F8_E5M2"},
      {APFloat::S_Float8E5M2FNUZ, "float8_e5m2fnuz", "F8_E5M2FNUZ"},
      {APFloat::S_Float8E8M0FNU, "float8_e8m0fnu", "F8_E8M0"}};
  return formats;
}

const Float8Format *Float8Format::of(const fltSemantics &semantics) {
  for (const Float8Format &format : getAll())
    if (format.semantics == APFloat::SemanticsToEnum(semantics))
      return &format;
  return nullptr;
}

const Float8Format *Float8Format::named(StringRef name) {
  for (const Float8Format &format : getAll())
    if (format.name == name)
      return &format;
  return nullptr;
}

std::string ArrayType::getDtypeName() const {
  return float8 ? float8->name.str()
                : serrate::getDtypeName(element, isUnsigned);
}

int64_t ArrayType::getElementBytes() const {
  return runtime::getElementBytes(element);
}

std::optional<int64_t> ArrayType::getBytes() const {
  // As in NumPy, an empty array's other sizes count, since its strides do.
  int64_t bytes = getElementBytes();
  for (int64_t size : shape)
    if (size < 0 || MulOverflow(bytes, std::max<int64_t>(size, 1), bytes))
      return std::nullopt;
  return is_contained(shape, 0) ? 0 : bytes;
}

layout::Box ArrayType::getBox() const {
  layout::Box box;
  for (int64_t size : shape)
    box.push_back({0, size});
  return box;
}

ArrayType ArrayType::withShapeOf(const layout::Box &box) const {
  ArrayType type{element, {}, isUnsigned, float8};
  for (layout::Range range : box)
    type.shape.push_back(range.size());
  return type;
}

std::string ArrayType::toString() const {
  return getDtypeName() + runtime::formatShape(shape);
}

Expected<Array> Array::allocate(ArrayType type) {
  constexpr size_t alignment = 64;
  void *data = nullptr;
  if (std::optional<int64_t> bytes = type.getBytes())
    data =
        std::aligned_alloc(alignment, alignTo(*bytes + size_t{1}, alignment));
  if (!data)
    return makeError("out of memory: cannot allocate an array of {0}",
                     type.toString());
  return Array(std::move(type), std::shared_ptr<void>(data, std::free));
}

Expected<Array> Array::copyOf(ArrayType type, const void *data) {
  Expected<Array> copy = allocate(std::move(type));
  if (copy)
    std::copy_n(static_cast<const char *>(data), copy->getBytes(),
                copy->getData());
  return copy;
}

SerrateTensor Array::getTensor() const {
  SerrateTensor tensor{getData(), std::ssize(type.shape), {}};
  assert(tensor.rank <= SERRATE_MAX_RANK);
  copy(type.shape, tensor.shape);
  return tensor;
}

template <typename Element>
static typename Element::Stored &at(const Array &array, int64_t position) {
  return reinterpret_cast<typename Element::Stored *>(
      array.getData())[position];
}

double Array::getNumber(int64_t position) const {
  if (type.element == SERRATE_I1)
    return getData()[position];
  return runtime::visitElement(type.element, [&]<typename Element>(Element) {
    return static_cast<double>(Element::load(at<Element>(*this, position)));
  });
}

void Array::setNumber(int64_t position, double value) const {
  runtime::visitElement(type.element, [&]<typename Element>(Element) {
    at<Element>(*this, position) =
        Element::store(static_cast<typename Element::Value>(value));
  });
}

static std::string formatShortest(auto value) {
  char text[32];
  return std::string(text, std::to_chars(text, std::end(text), value).ptr);
}

std::string Array::formatElement(int64_t position) const {
  if (type.element == SERRATE_I1)
    return getData()[position] != 0 ? "true" : "false";
  if (type.float8)
    return formatShortest(
        APFloat(APFloat::EnumToSemantics(type.float8->semantics),
                APInt(8, static_cast<uint8_t>(getData()[position])))
            .convertToFloat());
  return runtime::visitElement(type.element, [&]<typename Element>(Element) {
    using Value = typename Element::Value;
    Value value = Element::load(at<Element>(*this, position));
    if constexpr (std::is_integral_v<Value>)
      if (type.isUnsigned)
        return std::to_string(static_cast<std::make_unsigned_t<Value>>(value));
    return formatShortest(value);
  });
}

std::vector<int64_t> Array::getIndex(int64_t position) const {
  std::vector<int64_t> index(type.shape.size());
  for (size_t dim = index.size(); dim-- > 0; position /= type.shape[dim])
    index[dim] = position % type.shape[dim];
  return index;
}

ArraySource::~ArraySource() = default;

Expected<Array> ArraySource::read(size_t index) {
  Expected<ArrayType> type = getType(index);
  if (!type)
    return type.takeError();
  Expected<Array> array = Array::allocate(*type);
  if (array)
    if (Error error = readBox(index, type->getBox(), array->getData()))
      return error;
  return array;
}

std::string ArraySource::getName(size_t index) const {
  return "array " + std::to_string(index);
}

Expected<Array> MemoryArrays::read(size_t index) {
  if (index >= arrays.size())
    return makeError("{0} is missing", getName(index));
  return arrays[index];
}

Expected<ArrayType> MemoryArrays::getType(size_t index) {
  Expected<Array> array = read(index);
  if (!array)
    return array.takeError();
  return array->getType();
}

Error MemoryArrays::readBox(size_t index, const layout::Box &box,
                            void *output) {
  const ArrayType &type = arrays[index].getType();
  runtime::copyBox(box, type.getElementBytes(), output, box,
                   arrays[index].getData(), type.getBox());
  return Error::success();
}
