//===- Combine.cpp - Elementwise reduction of several buffers -------------===//

#include "Runtime/Comm/Combine.h"

#include "Runtime/Elements.h"

#include <algorithm>
#include <functional>
#include <type_traits>

using namespace serrate::runtime;

namespace {

struct Operands {
  std::span<const void *const> sources;
  int64_t first;
  int64_t count;
  void *output;
};

/// Works through blocks that stay in the cache while every source passes by.
template <typename Element, typename Accumulator = typename Element::Value,
          typename Step, typename Finish = std::identity>
void fold(const Operands &operands, Step step, Finish finish = {}) {
  using Stored = typename Element::Stored;
  using Value = typename Element::Value;
  constexpr int64_t blockSize = 512;
  Accumulator block[blockSize];
  for (int64_t start = 0; start < operands.count; start += blockSize) {
    int64_t size = std::min(blockSize, operands.count - start);
    auto locate = [&](const void *source) {
      return static_cast<const Stored *>(source) + operands.first + start;
    };
    const Stored *head = locate(operands.sources.front());
    for (int64_t i = 0; i < size; ++i)
      block[i] = Accumulator{Element::load(head[i])};
    for (const void *source : operands.sources.subspan(1)) {
      const Stored *next = locate(source);
      for (int64_t i = 0; i < size; ++i)
        block[i] = static_cast<Accumulator>(
            step(block[i], Accumulator{Element::load(next[i])}));
    }
    Stored *output = static_cast<Stored *>(operands.output) + start;
    for (int64_t i = 0; i < size; ++i)
      output[i] = Element::store(static_cast<Value>(finish(block[i])));
  }
}

/// These two order -0 below +0, and return `a` if either is a NaN.
template <typename T>
T larger(T a, T b) {
  return b > a || (b == a && std::signbit(a)) ? b : a;
}
template <typename T>
T smaller(T a, T b) {
  return b < a || (b == a && std::signbit(b)) ? b : a;
}

template <typename Element>
void combineFloats(SerrateCombiner combiner, const Operands &operands) {
  using T = typename Element::Value;
  auto count = static_cast<double>(operands.sources.size());
  switch (combiner) {
  case SERRATE_SUM:
    return fold<Element>(operands, std::plus<>());
  case SERRATE_AVG:
    return fold<Element, double>(operands, std::plus<>(),
                                 [&](double sum) { return sum / count; });
  case SERRATE_PRODUCT:
    return fold<Element>(operands, std::multiplies<>());
  case SERRATE_MAX:
    return fold<Element>(
        operands, [](T a, T b) { return std::isnan(b) ? b : larger(a, b); });
  case SERRATE_MIN:
    return fold<Element>(
        operands, [](T a, T b) { return std::isnan(b) ? b : smaller(a, b); });
  case SERRATE_MAXNUM:
    return fold<Element>(
        operands, [](T a, T b) { return std::isnan(a) ? b : larger(a, b); });
  default:
    return fold<Element>(
        operands, [](T a, T b) { return std::isnan(a) ? b : smaller(a, b); });
  }
}

template <typename Element>
void combineIntegers(SerrateCombiner combiner, const Operands &operands) {
  using T = typename Element::Value;
  using Unsigned = std::make_unsigned_t<T>;
  // Sums and products wrap, which only unsigned types do in C++.
  using Wrapping = std::common_type_t<Unsigned, unsigned>;
  __extension__ using Wide = __int128;
  auto count = static_cast<Wide>(operands.sources.size());
  switch (combiner) {
  case SERRATE_SUM:
    return fold<Element>(operands,
                         [](T a, T b) { return Wrapping(a) + Wrapping(b); });
  case SERRATE_AVG:
    return fold<Element, Wide>(operands, std::plus<>(),
                               [&](Wide sum) { return sum / count; });
  case SERRATE_PRODUCT:
    return fold<Element>(operands,
                         [](T a, T b) { return Wrapping(a) * Wrapping(b); });
  case SERRATE_MAX:
    return fold<Element>(operands, [](T a, T b) { return std::max(a, b); });
  case SERRATE_MIN:
    return fold<Element>(operands, [](T a, T b) { return std::min(a, b); });
  case SERRATE_UMAX:
    return fold<Element>(
        operands, [](T a, T b) { return Unsigned(a) < Unsigned(b) ? b : a; });
  case SERRATE_UMIN:
    return fold<Element>(
        operands, [](T a, T b) { return Unsigned(b) < Unsigned(a) ? b : a; });
  case SERRATE_AND:
    return fold<Element>(operands, std::bit_and<>());
  case SERRATE_OR:
    return fold<Element>(operands, std::bit_or<>());
  default:
    return fold<Element>(operands, std::bit_xor<>());
  }
}

} // namespace

bool serrate::runtime::canCombine(int64_t type, int64_t combiner) {
  if (!isElementType(type) || combiner < SERRATE_SUM || combiner > SERRATE_XOR)
    return false;
  if (combiner <= SERRATE_PRODUCT)
    return true;
  return isFloat(static_cast<SerrateElementType>(type)) ==
         (combiner == SERRATE_MAXNUM || combiner == SERRATE_MINNUM);
}

void serrate::runtime::combine(SerrateElementType type,
                               SerrateCombiner combiner,
                               std::span<const void *const> sources,
                               int64_t first, int64_t count, void *output) {
  Operands operands{sources, first, count, output};
  visitElement(type, [&]<typename Element>(Element) {
    if constexpr (std::is_floating_point_v<typename Element::Value>)
      combineFloats<Element>(combiner, operands);
    else
      combineIntegers<Element>(combiner, operands);
  });
}
