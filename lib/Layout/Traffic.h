//===- Traffic.h - What collectives send ------------------------*- C++ -*-===//

#ifndef SERRATE_LAYOUT_TRAFFIC_H
#define SERRATE_LAYOUT_TRAFFIC_H

#include <cstdint>
#include <numeric>

namespace serrate::layout {

/// Bytes that one device sends. A collective's share may be a fraction, which
/// is kept exact so that a plan and a run agree whatever order they add in.
class Traffic {
public:
  Traffic() = default;

  /// What leaves the device in a permute or an exchange.
  static Traffic pointToPoint(int64_t bytes) { return {bytes, 1}; }
  static Traffic allReduce(int64_t operandBytes, int64_t group) {
    return reduceScatter(operandBytes, group) * 2;
  }
  static Traffic reduceScatter(int64_t operandBytes, int64_t group) {
    return {Wide{operandBytes} * (group - 1), group};
  }
  static Traffic allToAll(int64_t operandBytes, int64_t group) {
    return reduceScatter(operandBytes, group);
  }
  static Traffic allGather(int64_t resultBytes, int64_t group) {
    return reduceScatter(resultBytes, group);
  }

  /// Group sizes divide the device count, which bounds the denominator.
  Traffic &operator+=(Traffic other) {
    int64_t common = std::lcm(denominator, other.denominator);
    numerator = numerator * (common / denominator) +
                other.numerator * (common / other.denominator);
    denominator = common;
    return *this;
  }
  Traffic operator*(int64_t times) const {
    return {numerator * times, denominator};
  }
  bool operator<(Traffic other) const {
    return numerator * other.denominator < other.numerator * denominator;
  }

  double bytes() const {
    Wide whole = numerator / denominator;
    return static_cast<double>(whole) +
           static_cast<double>(numerator % denominator) /
               static_cast<double>(denominator);
  }

private:
  using Wide = __int128;
  Traffic(Wide numerator, int64_t denominator)
      : numerator(numerator), denominator(denominator) {}

  Wide numerator = 0;
  int64_t denominator = 1;
};

} // namespace serrate::layout

#endif // SERRATE_LAYOUT_TRAFFIC_H
