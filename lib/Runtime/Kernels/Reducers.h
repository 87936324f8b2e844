//===- Reducers.h - The arithmetic of segment reductions --------*- C++ -*-===//
//
// A reducer lifts elements into an accumulator, whose `combine` has no branch
// and may be applied in any order. A float accumulator would lose the terms of
// a long row, so it takes only a block of them, and the blocks are combined in
// a wider `Total`.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_LIB_RUNTIME_KERNELS_REDUCERS_H
#define SERRATE_LIB_RUNTIME_KERNELS_REDUCERS_H

#include "Runtime/Elements.h"
#include "Runtime/Kernels/Problems.h"

#include <limits>
#include <type_traits>

namespace serrate::runtime {

/// The most terms that one float accumulator takes.
constexpr int64_t kBlockTerms = 32;

/// A sum or a mean. `Sum` is a float, uint64_t or __int128_t.
template <typename Element, typename Sum>
struct Adder {
  using Stored = typename Element::Stored;
  using Accumulator = Sum;
  using Total = std::conditional_t<std::is_floating_point_v<Sum>, double, Sum>;

  SERRATE_SHARED static Sum identity() { return 0; }
  template <typename T>
  SERRATE_SHARED static T combine(T a, std::type_identity_t<T> b) {
    return a + b;
  }
  SERRATE_SHARED Sum lift(Stored stored) const {
    return static_cast<Sum>(Element::load(stored));
  }
  SERRATE_SHARED Stored finish(Sum sum, int64_t count) const {
    using Signed =
        std::conditional_t<std::is_same_v<Sum, uint64_t>, int64_t, Sum>;
    auto value = static_cast<Signed>(sum);
    if (isMean && count > 0)
      value /= static_cast<Signed>(count);
    return Element::store(static_cast<typename Element::Value>(value));
  }

  bool isMean;
};

/// A maximum or a minimum, as the largest of integer keys. A float's key puts
/// -0 below +0 and NaN on top, and a minimum's keys are complemented.
template <typename Element>
struct Maximizer {
  using Stored = typename Element::Stored;
  using Value = typename Element::Value;
  static constexpr bool kIsFloat = std::is_floating_point_v<Value>;
  using Accumulator = std::conditional_t<
      kIsFloat, std::conditional_t<sizeof(Value) == 8, int64_t, int32_t>,
      Value>;
  using Total = Accumulator;
  static constexpr Accumulator kTop = std::numeric_limits<Accumulator>::max();

  /// From a float's bits to its order, and back.
  SERRATE_SHARED static Accumulator reorder(Accumulator bits) {
    return bits ^ (bits >> (8 * sizeof bits - 1) & kTop);
  }

  SERRATE_SHARED static Accumulator identity() {
    if constexpr (kIsFloat)
      return ~std::bit_cast<Accumulator>(
          std::numeric_limits<Value>::infinity());
    else
      return std::is_same_v<Element, BitElement> ? -1 : ~kTop;
  }
  SERRATE_SHARED static Accumulator combine(Accumulator a, Accumulator b) {
    return greater(a, b);
  }
  SERRATE_SHARED Accumulator lift(Stored stored) const {
    Value value = Element::load(stored);
    if constexpr (kIsFloat)
      return std::isnan(value)
                 ? kTop
                 : reorder(std::bit_cast<Accumulator>(value)) ^ complement;
    else
      return value ^ complement;
  }
  SERRATE_SHARED Stored finish(Accumulator key, int64_t) const {
    if constexpr (kIsFloat)
      return Element::store(std::bit_cast<Value>(reorder(key ^ complement)));
    else
      return Element::store(key ^ complement);
  }

  /// 0 for a maximum, and all ones for a minimum.
  Accumulator complement;
};

/// Calls `visit` with the reducer that `problem` asks for.
template <typename Visitor>
auto visitReducer(const SegmentReduce &problem, const Visitor &visit) {
  return visitElement(problem.type, [&]<typename Element>(Element) {
    using Value = typename Element::Value;
    using Key = typename Maximizer<Element>::Accumulator;
    if (problem.combiner == SERRATE_MAX || problem.combiner == SERRATE_MIN)
      return visit(Maximizer<Element>{
          static_cast<Key>(problem.combiner == SERRATE_MIN ? -1 : 0)});
    bool isMean = problem.combiner == SERRATE_AVG;
    if constexpr (std::is_same_v<Value, int64_t>)
      if (isMean)
        return visit(Adder<Element, __int128_t>{true});
    using Sum =
        std::conditional_t<std::is_floating_point_v<Value>, Value, uint64_t>;
    return visit(Adder<Element, Sum>{isMean});
  });
}

} // namespace serrate::runtime

#endif // SERRATE_LIB_RUNTIME_KERNELS_REDUCERS_H
