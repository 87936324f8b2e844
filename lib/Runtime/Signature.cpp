//===- Signature.cpp - What a compiled program takes and gives ------------===//

#include "Runtime/Signature.h"

#include <algorithm>
#include <type_traits>

using namespace serrate;
using namespace serrate::runtime;

namespace {

/// Lists the stored fields once, for both directions.
template <typename Archive, typename T>
void transfer(Archive &archive, T &value) {
  auto fields = [&](auto &...each) { (transfer(archive, each), ...); };
  if constexpr (std::is_integral_v<T>) {
    archive(value);
  } else if constexpr (std::is_same_v<T, std::optional<int64_t>>) {
    int64_t word = value.value_or(-1);
    archive(word);
    value = word < 0 ? std::nullopt : std::optional(word);
  } else if constexpr (std::is_same_v<T, layout::StridedAxis>) {
    fields(value.stride, value.size);
  } else if constexpr (std::is_same_v<T, PortDimension>) {
    int64_t flags = (value.fenceposts ? SERRATE_CUT_IS_FENCEPOSTS : 0) +
                    (value.owners.empty() ? 0 : SERRATE_CUT_HAS_OWNERS);
    fields(value.size, value.axes, flags, value.rowsArgument, value.rowsKey);
    value.fenceposts = (flags & SERRATE_CUT_IS_FENCEPOSTS) != 0;
    if ((flags & SERRATE_CUT_HAS_OWNERS) != 0)
      fields(value.owners);
  } else if constexpr (std::is_same_v<T, Port>) {
    fields(value.type, value.dims, value.partial, value.combiner, value.isLocal,
           value.holdsLengths, value.withinArgument, value.withinKey);
  } else if constexpr (std::is_same_v<T, Signature::Size>) {
    fields(value.argument, value.dimension);
  } else if constexpr (std::is_same_v<T, Signature>) {
    fields(value.deviceCount, value.arguments, value.results, value.sizes);
  } else {
    size_t size = value.size();
    archive(size);
    value.resize(size);
    for (auto &element : value)
      transfer(archive, element);
  }
}

} // namespace

std::vector<int64_t> Signature::encode() const {
  std::vector<int64_t> words;
  auto write = [&](auto value) {
    words.push_back(static_cast<int64_t>(value));
  };
  Signature copy = *this;
  transfer(write, copy);
  return words;
}

Signature Signature::decode(const int64_t *words) {
  auto read = [&]<typename T>(T &value) { value = static_cast<T>(*words++); };
  Signature signature;
  transfer(read, signature);
  return signature;
}

bool Port::accepts(std::span<const int64_t> shape) const {
  return std::ranges::equal(
      dims, shape, [](const PortDimension &dim, int64_t size) {
        return size >= 0 && dim.size.value_or(size) == size;
      });
}

int64_t Port::getFirstReplica(int64_t device) const {
  int64_t first = 0;
  auto keep = [&](const layout::Axes &axes) {
    for (layout::StridedAxis axis : axes)
      first += axis.coordinate(device) * axis.stride;
  };
  keep(partial);
  for (const PortDimension &dim : dims)
    keep(dim.axes);
  return first;
}

template <typename Sizes, typename Format>
static std::string formatList(const Sizes &sizes, Format format) {
  std::string text;
  for (const auto &size : sizes)
    text += (text.empty() ? "" : ", ") + format(size);
  return "[" + text + "]";
}

std::string runtime::formatShape(std::span<const int64_t> shape) {
  return formatList(shape, [](int64_t size) { return std::to_string(size); });
}

std::string runtime::formatShape(const Port &port) {
  return formatList(port.dims, [](const PortDimension &dim) {
    return dim.size ? std::to_string(*dim.size) : "?";
  });
}

std::vector<layout::Range> runtime::joinPieces(std::span<const int64_t> sizes,
                                               bool fenceposts) {
  std::vector<layout::Range> ranges;
  int64_t begin = 0;
  for (int64_t size : sizes) {
    ranges.push_back({begin, begin + size});
    begin += fenceposts && size > 0 ? size - 1 : size;
  }
  return ranges;
}
