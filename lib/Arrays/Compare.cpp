//===- Compare.cpp - Whether two results are the same ---------------------===//

#include "Arrays/Compare.h"

#include "Runtime/Elements.h"
#include "Runtime/Signature.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <cstring>

using namespace llvm;
using namespace serrate;

namespace {

struct Tolerances {
  double relative;
  double absolute;
};

/// Room for what reassociation does over the layers of a model.
Tolerances getDefaultTolerances(SerrateElementType type) {
  switch (type) {
  case SERRATE_F64:
    return {1e-10, 1e-12};
  case SERRATE_F32:
    return {1e-4, 1e-6};
  case SERRATE_F16:
    return {1e-2, 1e-4};
  default:
    return {5e-2, 1e-4};
  }
}

/// Each magnitude counts once, so that padding and masks, which may be huge,
/// don't set the scale.
double getTypicalMagnitude(const Array &array) {
  constexpr uint64_t samples = 1024, scatter = 0x9e3779b97f4a7c15;
  auto size = static_cast<uint64_t>(array.size());
  std::vector<double> magnitudes;
  for (uint64_t sample = 0; sample < std::min(size, samples); ++sample) {
    uint64_t position =
        size <= samples ? sample : (sample * scatter >> 1) % size;
    double magnitude = std::abs(array.getNumber(position));
    if (std::isfinite(magnitude))
      magnitudes.push_back(magnitude);
  }
  sort(magnitudes);
  magnitudes.erase(unique(magnitudes), magnitudes.end());
  return magnitudes.empty() ? 0 : magnitudes[(magnitudes.size() - 1) / 2];
}

bool hasSameBits(const Array &a, const Array &b, int64_t position) {
  int64_t bytes = a.getType().getElementBytes();
  return std::memcmp(a.getData() + position * bytes,
                     b.getData() + position * bytes, bytes) == 0;
}

bool hasSameBits(const Array &a, const Array &b) {
  return a.getBytes() == 0 ||
         std::memcmp(a.getData(), b.getData(), a.getBytes()) == 0;
}

} // namespace

SerrateElementType serrate::getLessPrecise(SerrateElementType a,
                                           SerrateElementType b) {
  static_assert(SERRATE_F64 < SERRATE_F32 && SERRATE_F32 < SERRATE_F16 &&
                SERRATE_F16 < SERRATE_BF16);
  return std::max(a, b);
}

Error serrate::compareArrays(const Array &actual, const Array &expected,
                             const Tolerance &tolerance) {
  const ArrayType &type = actual.getType();
  if (!expected.getType().hasElementsOf(type) ||
      type.shape != expected.getType().shape)
    return makeError("is {0}, but {1} was expected", type.toString(),
                     expected.getType().toString());
  if (hasSameBits(actual, expected))
    return Error::success();

  bool isFloat = runtime::isFloat(type.element);
  Tolerances bounds =
      getDefaultTolerances(getLessPrecise(type.element, tolerance.narrowest));
  double relative = tolerance.relative.value_or(bounds.relative);
  double floor = tolerance.absolute.value_or(bounds.absolute) +
                 (isFloat ? relative * getTypicalMagnitude(expected) : 0);

  int64_t wrong = 0, worst = 0;
  double worstExcess = -1, worstAllowed = 0;
  for (int64_t position = 0, end = actual.size(); position < end; ++position) {
    if (hasSameBits(actual, expected, position))
      continue;
    double got = actual.getNumber(position),
           want = expected.getNumber(position);
    double excess = std::abs(got - want), allowed = 0;
    if (isFloat && std::isfinite(got) && std::isfinite(want)) {
      allowed = floor + relative * std::abs(want);
      if (excess <= allowed)
        continue;
      excess -= allowed;
    } else if (isFloat) {
      if (std::isnan(got) && std::isnan(want))
        continue;
      excess = INFINITY;
    }
    ++wrong;
    if (excess > worstExcess)
      std::tie(worst, worstExcess, worstAllowed) = {position, excess, allowed};
  }
  if (wrong == 0)
    return Error::success();

  std::string values =
      formatv("{0}, but {1} was expected", actual.formatElement(worst),
              expected.formatElement(worst));
  if (worstAllowed > 0)
    values += formatv(", within {0:e1}", worstAllowed);
  if (type.shape.empty())
    return makeError("is {0}", values);
  return makeError("differs in {0} of {1} elements; the worst, at {2}, is {3}",
                   wrong, actual.size(),
                   runtime::formatShape(actual.getIndex(worst)), values);
}

std::optional<int64_t> serrate::findDifference(const Array &a, const Array &b) {
  if (hasSameBits(a, b))
    return std::nullopt;
  bool isFloat = runtime::isFloat(a.getType().element);
  for (int64_t position = 0, end = a.size(); position < end; ++position) {
    double x = a.getNumber(position), y = b.getNumber(position);
    if (isFloat ? x != y && !(std::isnan(x) && std::isnan(y))
                : !hasSameBits(a, b, position))
      return position;
  }
  return std::nullopt;
}

double serrate::getNonFiniteShare(const Array &array) {
  int64_t count = 0, size = array.size();
  if (size == 0 || !runtime::isFloat(array.getType().element))
    return 0;
  for (int64_t position = 0; position < size; ++position)
    count += std::isfinite(array.getNumber(position)) ? 0 : 1;
  return static_cast<double>(count) / static_cast<double>(size);
}
