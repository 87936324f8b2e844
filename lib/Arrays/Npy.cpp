//===- Npy.cpp - NumPy's format for one array -----------------------------===//

#include "Arrays/Npy.h"

#include "Runtime/StridedCopy.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace serrate;

namespace {

struct NpyDtype {
  StringLiteral code;
  SerrateElementType element;
  bool isUnsigned = false;
};

/// NumPy knows ml_dtypes' bfloat16 only as two bytes of no type.
constexpr NpyDtype dtypes[] = {
    {"f8", SERRATE_F64},       {"f4", SERRATE_F32},
    {"f2", SERRATE_F16},       {"V2", SERRATE_BF16},
    {"b1", SERRATE_I1},        {"i1", SERRATE_I8},
    {"i2", SERRATE_I16},       {"i4", SERRATE_I32},
    {"i8", SERRATE_I64},       {"u1", SERRATE_I8, true},
    {"u2", SERRATE_I16, true}, {"u4", SERRATE_I32, true},
    {"u8", SERRATE_I64, true}};

constexpr char nativeOrder =
    endianness::native == endianness::little ? '<' : '>';
constexpr int64_t maxHeaderBytes = 1 << 20;

/// Reads the Python literal `{'descr': '<f4', 'fortran_order': False, 'shape':
/// (2, 3), }`.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : rest(text) {}

  Expected<NpyHeader> parse() {
    if (!consume("{"))
      return expected("'{'");
    StringSet<> keys;
    while (!consume("}")) {
      std::optional<StringRef> key = parseString();
      if (!key || !consume(":"))
        return expected("a key");
      if (!keys.insert(*key).second)
        return makeError("its header repeats '{0}'", escape(*key));
      if (Error error = parseValue(*key))
        return error;
      if (!consume(",") && !rest.starts_with("}"))
        return expected("',' or '}'");
    }
    if (!rest.trim().empty())
      return expected("the end");
    for (StringRef key : {"descr", "fortran_order", "shape"})
      if (!keys.contains(key))
        return makeError("its header has no '{0}'", key);
    return header;
  }

private:
  Error parseValue(StringRef key) {
    if (key == "descr")
      return parseDtype();
    if (key == "shape")
      return parseShape();
    if (key != "fortran_order")
      return makeError("its header has the unknown key '{0}'", escape(key));
    header.isFortranOrder = consume("True");
    if (!header.isFortranOrder && !consume("False"))
      return expected("True or False");
    return Error::success();
  }

  Error parseDtype() {
    if (consume("["))
      return makeError("it is a structured array; save each field by itself");
    std::optional<StringRef> descr = parseString();
    if (!descr)
      return expected("a dtype");
    StringRef code = *descr;
    if (!code.empty() && StringRef("<>|=").contains(code.front())) {
      header.isByteSwapped = code.front() == (nativeOrder == '<' ? '>' : '<');
      code = code.drop_front();
    }
    for (const NpyDtype &dtype : dtypes) {
      if (dtype.code != code)
        continue;
      header.type.element = dtype.element;
      header.type.isUnsigned = dtype.isUnsigned;
      return Error::success();
    }
    if (code == "V1" || code == "f1")
      return makeError("NumPy does not save which format 8-bit floats have; "
                       "save their bits with .view('uint8'), or use a "
                       ".safetensors file");
    if (code == "O")
      return makeError("it holds pickled Python objects, not numbers");
    return makeError("its dtype '{0}' is not bool, an integer, or a float of "
                     "16, 32 or 64 bits",
                     escape(*descr));
  }

  Error parseShape() {
    if (!consume("("))
      return expected("a shape");
    std::vector<int64_t> &shape = header.type.shape;
    while (!consume(")")) {
      if (shape.size() == SERRATE_MAX_RANK)
        return makeError("it has more than {0} dimensions", SERRATE_MAX_RANK);
      if (rest.starts_with("-") ||
          rest.consumeInteger(10, shape.emplace_back()))
        return expected("a size");
      // Python 2 marked long integers.
      consume("L");
      if (!consume(",") && !rest.starts_with(")"))
        return expected("',' or ')'");
    }
    return Error::success();
  }

  std::optional<StringRef> parseString() {
    for (StringRef quote : {"'", "\""}) {
      if (!consume(quote) || !rest.contains(quote))
        continue;
      StringRef text;
      std::tie(text, rest) = rest.split(quote);
      return text;
    }
    return std::nullopt;
  }

  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  Error expected(StringRef what) const {
    return makeError("its header is damaged: expected {0} at \"{1}\"", what,
                     escape(rest.trim()));
  }

  StringRef rest;
  NpyHeader header;
};

/// Reads a box of row-major elements, one contiguous run after another.
Error readRuns(ByteReader read, int64_t offset, int64_t stride,
               ArrayRef<int64_t> shape, ArrayRef<layout::Range> box,
               char *&output) {
  layout::Range rows{0, 1};
  if (!shape.empty()) {
    stride /= shape.front();
    rows = box.consume_front();
    shape = shape.drop_front();
  }
  if (equal(box, shape, [](layout::Range range, int64_t size) {
        return range.size() == size;
      })) {
    MutableArrayRef<char> run(output, rows.size() * stride);
    output = run.end();
    return read(offset + rows.begin * stride, run);
  }
  for (int64_t row = rows.begin; row < rows.end; ++row)
    if (Error error =
            readRuns(read, offset + row * stride, stride, shape, box, output))
      return error;
  return Error::success();
}

Error readRowMajor(ByteReader read, const NpyHeader &header,
                   const layout::Box &box, char *output) {
  char *end = output;
  if (Error error = readRuns(read, header.dataOffset, *header.type.getBytes(),
                             header.type.shape, box, end))
    return error;
  int64_t elementBytes = header.type.getElementBytes();
  if (header.isByteSwapped)
    for (char *element = output; element != end; element += elementBytes)
      std::reverse(element, element + elementBytes);
  // A view of bytes as bool keeps them as they are, and any but 0 is true.
  if (header.type.element == SERRATE_I1)
    std::transform(output, end, output, [](char byte) { return byte != 0; });
  return Error::success();
}

} // namespace

std::string serrate::escape(StringRef text) {
  std::string escaped;
  raw_string_ostream os(escaped);
  printEscapedString(text.take_front(60), os);
  return escaped;
}

Expected<NpyHeader> serrate::readNpyHeader(ByteReader read, int64_t fileBytes) {
  int64_t offset = 0;
  std::string bytes;
  auto take = [&](int64_t count) -> Error {
    if (count > fileBytes - offset)
      return makeError("it ends within its header");
    bytes.resize(count);
    offset += count;
    return read(offset - count, {bytes.data(), bytes.size()});
  };
  if (Error error = take(std::min<int64_t>(npyMagic.size(), fileBytes)))
    return error;
  if (bytes != npyMagic)
    return makeError("it is not in NumPy's .npy format");
  if (Error error = take(2))
    return error;
  unsigned major = uint8_t(bytes[0]), minor = uint8_t(bytes[1]);
  if (major < 1 || major > 3 || minor != 0)
    return makeError("it has version {0}.{1} of the .npy format, and only 1.0, "
                     "2.0 and 3.0 are known",
                     major, minor);
  if (Error error = take(major == 1 ? 2 : 4))
    return error;
  bytes.resize(4);
  int64_t headerBytes = support::endian::read32le(bytes.data());
  if (headerBytes > maxHeaderBytes)
    return makeError("its header is longer than {0} bytes", maxHeaderBytes);
  if (Error error = take(headerBytes))
    return error;

  Expected<NpyHeader> header = HeaderParser(bytes).parse();
  if (!header)
    return header;
  header->dataOffset = offset;
  std::optional<int64_t> dataBytes = header->type.getBytes();
  if (!dataBytes)
    return makeError("{0} is too large for any array", header->type.toString());
  if (*dataBytes != fileBytes - offset)
    return makeError("{0} takes {1} bytes, but it holds {2}",
                     header->type.toString(), *dataBytes, fileBytes - offset);
  return header;
}

Error serrate::readNpyBox(ByteReader read, const NpyHeader &header,
                          const layout::Box &box, void *output) {
  if (layout::volume(box) == 0)
    return Error::success();
  if (!header.isFortranOrder)
    return readRowMajor(read, header, box, static_cast<char *>(output));

  NpyHeader transposed = header;
  std::ranges::reverse(transposed.type.shape);
  layout::Box transposedBox(box.rbegin(), box.rend());
  Expected<Array> stored =
      Array::allocate(header.type.withShapeOf(transposedBox));
  if (!stored)
    return stored.takeError();
  if (Error error =
          readRowMajor(read, transposed, transposedBox, stored->getData()))
    return error;
  std::vector<runtime::CopyDimension> loops;
  int64_t toStride = stored->size(), fromStride = 1;
  for (layout::Range range : box) {
    toStride /= range.size();
    loops.push_back({range.size(), toStride, fromStride});
    fromStride *= range.size();
  }
  runtime::copyStrided(output, stored->getData(), header.type.getElementBytes(),
                       loops);
  return Error::success();
}

Expected<Array> serrate::readNpyArray(ByteReader read,
                                      const NpyHeader &header) {
  Expected<Array> array = Array::allocate(header.type);
  if (array)
    if (Error error =
            readNpyBox(read, header, header.type.getBox(), array->getData()))
      return error;
  return array;
}

Expected<Array> serrate::parseNpy(StringRef bytes) {
  auto read = readFromMemory(bytes);
  Expected<NpyHeader> header = readNpyHeader(read, std::ssize(bytes));
  if (!header)
    return header.takeError();
  return readNpyArray(read, *header);
}

std::string serrate::formatNpyHeader(const ArrayType &type) {
  const NpyDtype *dtype = find_if(dtypes, [&](const NpyDtype &known) {
    return known.element == type.element && known.isUnsigned == type.isUnsigned;
  });
  assert(dtype != std::end(dtypes) && "only integers can be unsigned");
  std::string text;
  raw_string_ostream os(text);
  os << "{'descr': '" << (type.getElementBytes() == 1 ? '|' : nativeOrder)
     << dtype->code << "', 'fortran_order': False, 'shape': (";
  interleaveComma(type.shape, os);
  os << (type.shape.size() == 1 ? ",), }" : "), }");

  // The elements start at a multiple of 64 bytes.
  std::string prefix = npyMagic.str() + std::string("\x01\0\0\0", 4);
  text.resize(alignTo(prefix.size() + text.size() + 1, 64) - prefix.size(),
              ' ');
  text.back() = '\n';
  support::endian::write16le(&prefix[prefix.size() - 2], text.size());
  return prefix + text;
}
