//===- Split.cpp - Cutting a whole argument into shards -------------------===//

#include "Runtime/Context.h"
#include "Runtime/Elements.h"
#include "Runtime/Signature.h"
#include "serrate/Runtime/Kernels.h"

#include <algorithm>
#include <limits>
#include <type_traits>

using namespace serrate;
using namespace serrate::layout;
using namespace serrate::runtime;

/// The offsets that an argument holds or stands for, all within `limit`.
static bool readOffsets(const Port &port, const SerrateTensor &whole,
                        std::optional<int64_t> key, int64_t limit,
                        std::vector<int64_t> &offsets, std::string &error) {
  int64_t count = whole.shape[key ? 1 : 0];
  if (whole.rank != (key ? 2 : 1) || count < 0 || (count > 0 && !whole.data)) {
    error = "the whole of it is needed, to cut other arguments by its rows";
    return false;
  }
  if (key && *key >= whole.shape[0]) {
    error = "there are only " + std::to_string(whole.shape[0]) + " keys";
    return false;
  }
  if (count == 0 && !port.holdsLengths) {
    error = "offsets need at least one entry";
    return false;
  }
  std::vector<int64_t> entries(count);
  int64_t first = key.value_or(0) * count;
  if (port.type == SERRATE_I32)
    std::copy_n(static_cast<const int32_t *>(whole.data) + first, count,
                entries.begin());
  else
    std::copy_n(static_cast<const int64_t *>(whole.data) + first, count,
                entries.begin());

  // The kernels check, so that the message is the one that one device gives.
  SerrateContext checker;
  if (port.holdsLengths) {
    offsets.resize(count + 1);
    serrate_cpu_cumsum(&checker, SERRATE_CUMSUM_COMPLETE, entries.data(), 1,
                       count, 8, nullptr, 0, 0, offsets.data());
  } else {
    offsets = std::move(entries);
  }
  if (checker.status == SERRATE_OK)
    serrate_cpu_check_offsets(&checker, offsets.data(), std::ssize(offsets), 8,
                              0, limit, 0);
  error = checker.message;
  return checker.status == SERRATE_OK;
}

/// Where each piece begins, of `size` values cut by the rows of an argument.
static bool findStarts(const Signature &signature, const SerrateTensor *wholes,
                       int64_t rowsArgument, std::optional<int64_t> key,
                       const Axes &axes, int64_t size,
                       std::vector<int64_t> &starts, std::string &error) {
  const Port &port = signature.arguments[rowsArgument];
  std::vector<int64_t> offsets;
  if (!readOffsets(port, wholes ? wholes[rowsArgument] : SerrateTensor(), key,
                   size, offsets, error)) {
    error = "argument " + std::to_string(rowsArgument) +
            (key ? ", key " + std::to_string(*key) : "") + ": " + error;
    return false;
  }
  int64_t rowCount = std::ssize(offsets) - 1;
  Cut rows{.axes = axes};
  if (port.withinArgument &&
      !findStarts(signature, wholes, *port.withinArgument, port.withinKey, axes,
                  rowCount, rows.starts, error))
    return false;
  starts.assign(groupSize(axes), 0);
  for (int64_t piece = 1; piece < std::ssize(starts); ++piece)
    starts[piece] =
        offsets[rows.rangeOf(rowCount, groupMember(axes, 0, piece)).begin];
  return true;
}

bool runtime::cutArgument(const Signature &signature, int64_t index,
                          std::span<const int64_t> shape,
                          const SerrateTensor *wholes, std::vector<Cut> &cuts,
                          std::string &error) {
  cuts.clear();
  for (const PortDimension &dim : signature.arguments[index].dims) {
    int64_t size = shape[cuts.size()];
    if (dim.fenceposts && size == 0) {
      error = "argument " + std::to_string(index) +
              ": offsets need at least one entry";
      return false;
    }
    Cut &cut = cuts.emplace_back(dim.getCut());
    if (dim.rowsArgument &&
        !findStarts(signature, wholes, *dim.rowsArgument, dim.rowsKey, dim.axes,
                    dim.fenceposts ? size - 1 : size, cut.starts, error))
      return false;
  }
  return true;
}

/// Integers wrap.
template <typename T>
static T add(T a, T b, bool subtract = false) {
  if constexpr (std::is_floating_point_v<T>)
    return subtract ? a - b : a + b;
  else
    return static_cast<T>(subtract ? uint64_t(a) - uint64_t(b)
                                   : uint64_t(a) + uint64_t(b));
}

void runtime::addBases(SerrateElementType type, void *rows, int64_t rowCount,
                       int64_t rowLength, const void *bases, bool subtract) {
  visitElement(type, [&]<typename Element>(Element) {
    using Stored = typename Element::Stored;
    auto *entry = static_cast<Stored *>(rows);
    for (int64_t row = 0; row < rowCount; ++row) {
      auto base = Element::load(static_cast<const Stored *>(bases)[row]);
      for (int64_t i = 0; i < rowLength; ++i, ++entry)
        *entry = Element::store(add(Element::load(*entry), base, subtract));
    }
  });
}

/// The term of `value` for the device that comes `turn` after its owner.
template <typename Element, typename T = typename Element::Value>
static T getTerm(T value, SerrateCombiner combiner, int64_t turn, Terms terms) {
  // Doubling is exact, and far from any overflow, for values that are small.
  bool isMixed = terms == Terms::Mixed && turn < 2 &&
                 std::abs(static_cast<double>(value)) < 64 &&
                 !std::is_same_v<Element, BitElement>;
  if (combiner == SERRATE_AVG)
    return !isMixed ? value : turn == 0 ? add(value, value) : T(0);
  if (combiner == SERRATE_SUM && isMixed)
    return turn == 0 ? add(value, value) : add(T(0), value, true);
  if (combiner == SERRATE_PRODUCT && isMixed)
    return turn == 0 ? add(T(0), value, true) : T(-1);
  if (turn == 0)
    return value;
  switch (combiner) {
  case SERRATE_SUM:
  case SERRATE_XOR:
    // Unlike 0, this leaves a negative zero as it is.
    return static_cast<T>(-0.0);
  case SERRATE_PRODUCT:
    return 1;
  default:
    break;
  }
  // What remains is idempotent, so the value itself serves as an identity.
  if (terms == Terms::Plain || std::is_same_v<Element, BitElement> ||
      std::abs(static_cast<double>(value)) >= 64)
    return value;
  if (combiner == SERRATE_MAX || combiner == SERRATE_MAXNUM)
    return add(value, T(1), true);
  if (combiner == SERRATE_MIN || combiner == SERRATE_MINNUM)
    return add(value, T(1));
  return value;
}

bool runtime::readShard(const Port &port, std::span<const int64_t> shape,
                        std::span<const Cut> cuts, int64_t device, Terms terms,
                        const BoxReader &read, void *output) {
  Box box = boxOf(shape, cuts, device);
  int64_t elements = volume(box);
  if (elements == 0)
    return true;
  if (!read(box, output))
    return false;

  if (port.isLocal && indexInGroup(cuts.back().axes, device) > 0) {
    // The earlier pieces' last entries add up to the last one's true value.
    Range own = box.back();
    int64_t last = cuts.back().fenceposts ? own.begin : own.begin - 1;
    box.back() = {last, last + 1};
    std::vector<int64_t> bases(volume(box));
    if (last >= 0 && !read(box, bases.data()))
      return false;
    addBases(port.type, output, volume(box), own.size(), bases.data(), true);
  }

  int64_t members = groupSize(port.partial);
  int64_t member = indexInGroup(port.partial, device);
  if (members > 1)
    visitElement(port.type, [&]<typename Element>(Element) {
      auto *data = static_cast<typename Element::Stored *>(output);
      for (int64_t i = 0; i < elements; ++i) {
        int64_t turn = terms == Terms::Mixed ? (member + i) % members : member;
        data[i] = Element::store(getTerm<Element>(Element::load(data[i]),
                                                  port.combiner, turn, terms));
      }
    });
  return true;
}
