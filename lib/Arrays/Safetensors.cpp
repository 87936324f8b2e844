//===- Safetensors.cpp - Hugging Face's format for arrays -----------------===//
//
// A file is the length of its header in eight bytes, the header, and then the
// elements of all arrays, row-major and little-endian. The header is JSON:
//
//   {"x": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}
//
//===----------------------------------------------------------------------===//

#include "Arrays/Archive.h"
#include "Support/Nesting.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace serrate;

static_assert(endianness::native == endianness::little,
              "elements are read and written as they lie in memory");

namespace {

constexpr size_t lengthBytes = 8;
/// The limit that the format sets.
constexpr uint64_t maxHeaderBytes = 100'000'000;

struct SafetensorsDtype {
  StringLiteral name;
  SerrateElementType element;
  bool isUnsigned = false;
};

constexpr SafetensorsDtype dtypes[] = {
    {"F64", SERRATE_F64},       {"F32", SERRATE_F32},
    {"F16", SERRATE_F16},       {"BF16", SERRATE_BF16},
    {"BOOL", SERRATE_I1},       {"I8", SERRATE_I8},
    {"I16", SERRATE_I16},       {"I32", SERRATE_I32},
    {"I64", SERRATE_I64},       {"U8", SERRATE_I8, true},
    {"U16", SERRATE_I16, true}, {"U32", SERRATE_I32, true},
    {"U64", SERRATE_I64, true}};

std::optional<ArrayType> parseDtype(StringRef name) {
  for (const SafetensorsDtype &dtype : dtypes)
    if (dtype.name == name)
      return ArrayType{dtype.element, {}, dtype.isUnsigned};
  for (const Float8Format &format : Float8Format::getAll())
    if (!name.empty() && format.safetensorsName == name)
      return ArrayType{.element = SERRATE_I8, .float8 = &format};
  return std::nullopt;
}

StringRef formatDtype(const ArrayType &type) {
  if (type.float8 && !type.float8->safetensorsName.empty())
    return type.float8->safetensorsName;
  return find_if(dtypes,
                 [&](const SafetensorsDtype &dtype) {
                   return dtype.element == type.element &&
                          dtype.isUnsigned == type.isUnsigned;
                 })
      ->name;
}

struct Entry {
  std::string name, dtype;
  std::vector<int64_t> shape;
  /// Where its bytes begin and end, counted from the end of the header.
  std::vector<int64_t> offsets;
};

Expected<Entry> parseEntry(StringRef name, const json::Value &value) {
  Entry entry{name.str()};
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  auto isNegative = [](int64_t number) { return number < 0; };
  if (!fields || !fields.map("dtype", entry.dtype) ||
      !fields.map("shape", entry.shape) ||
      !fields.map("data_offsets", entry.offsets) ||
      any_of(entry.shape, isNegative) || entry.offsets.size() != 2 ||
      entry.offsets[0] < 0 || entry.offsets[0] > entry.offsets[1])
    return makeError("in its header, '{0}' needs a dtype, a shape of sizes, "
                     "and two data_offsets in order",
                     escape(name));
  return entry;
}

/// The arrays must cover the data exactly. That also finds a name that the
/// header repeats, of which JSON's parser keeps only the last.
Error checkCoverage(ArrayRef<Entry> sorted, int64_t dataBytes) {
  int64_t end = 0;
  for (const Entry &entry : sorted) {
    if (entry.offsets[0] != end)
      return makeError("'{0}' starts at byte {1} of the data, not at {2}: the "
                       "arrays overlap, leave a gap or share a name",
                       escape(entry.name), entry.offsets[0], end);
    end = entry.offsets[1];
  }
  if (end != dataBytes)
    return makeError(
        "its header describes {0} bytes of data, but it holds {1}{2}", end,
        dataBytes, end > dataBytes ? "; it is cut short" : "");
  return Error::success();
}

Expected<std::vector<Entry>> parseHeader(StringRef text) {
  if (findDeepBracket(text))
    return makeError("its header nests more than {0} deep", maxNesting);
  Expected<json::Value> header = json::parse(text);
  if (!header)
    return makeError("its header is not JSON: {0}",
                     toString(header.takeError()));
  if (!header->getAsObject())
    return makeError("its header is not a JSON object");
  std::vector<Entry> entries;
  for (const auto &[name, value] : *header->getAsObject())
    if (StringRef(name) != "__metadata__")
      if (Error error =
              parseEntry(name, value).moveInto(entries.emplace_back()))
        return error;
  sort(entries, [](const Entry &a, const Entry &b) {
    return std::tie(a.offsets, a.name) < std::tie(b.offsets, b.name);
  });
  return entries;
}

class Safetensors final : public Archive {
public:
  Safetensors(std::vector<Entry> parsed, StringRef data)
      : entries(std::move(parsed)), data(data) {
    for (const Entry &entry : entries)
      names.push_back(entry.name);
  }

  Error visit(size_t index, bool, Visitor visitor) override {
    const Entry &entry = entries[index];
    std::optional<ArrayType> type = parseDtype(entry.dtype);
    if (!type)
      return makeError("its dtype '{0}' is not bool, an integer, or a float of "
                       "8 to 64 bits",
                       escape(entry.dtype));
    if (entry.shape.size() > SERRATE_MAX_RANK)
      return makeError("it has more than {0} dimensions", SERRATE_MAX_RANK);
    type->shape = entry.shape;
    int64_t bytes = entry.offsets[1] - entry.offsets[0];
    if (type->getBytes() != bytes)
      return makeError("it is {0}, which does not take its {1} bytes",
                       type->toString(), bytes);
    return visitor(readFromMemory(data),
                   {.type = *type, .dataOffset = entry.offsets[0]});
  }

private:
  std::vector<Entry> entries;
  StringRef data;
};

} // namespace

bool serrate::looksLikeSafetensors(StringRef bytes) {
  // A header is far shorter than 2^32 bytes.
  return bytes.substr(4).starts_with(StringRef("\0\0\0\0{", 5));
}

Expected<std::unique_ptr<Archive>> serrate::openSafetensors(StringRef bytes) {
  if (bytes.size() < lengthBytes)
    return makeError("it is too short for a .safetensors file");
  uint64_t headerBytes = support::endian::read64le(bytes.data());
  bytes = bytes.drop_front(lengthBytes);
  if (headerBytes > maxHeaderBytes)
    return makeError("it is not a .safetensors file, whose header has at most "
                     "{0} bytes",
                     maxHeaderBytes);
  if (headerBytes > bytes.size())
    return makeError("it ends within its header");
  Expected<std::vector<Entry>> entries =
      parseHeader(bytes.take_front(headerBytes));
  if (!entries)
    return entries.takeError();
  StringRef data = bytes.drop_front(headerBytes);
  if (Error error = checkCoverage(*entries, std::ssize(data)))
    return error;
  return std::make_unique<Safetensors>(std::move(*entries), data);
}

void serrate::writeSafetensors(raw_ostream &os, StringRef prefix,
                               ArrayRef<Array> arrays) {
  // With the widest elements first, every array is aligned.
  SmallVector<size_t> order = to_vector(seq(arrays.size()));
  auto getPlace = [&](size_t index) {
    return std::pair(-arrays[index].getType().getElementBytes(), index);
  };
  std::ranges::sort(order, {}, getPlace);
  json::Object entries;
  int64_t end = 0;
  for (size_t index : order) {
    const Array &array = arrays[index];
    int64_t begin = std::exchange(end, end + array.getBytes());
    entries[(prefix + Twine(index)).str()] =
        json::Object{{"dtype", formatDtype(array.getType())},
                     {"shape", array.getType().shape},
                     {"data_offsets", json::Array{begin, end}}};
  }
  std::string header = formatv("{0}", json::Value(std::move(entries)));
  header.resize(alignTo(header.size(), lengthBytes), ' ');
  support::endian::write<uint64_t>(os, header.size(), endianness::little);
  os << header;
  for (size_t index : order)
    os.write(arrays[index].getData(), arrays[index].getBytes());
}
