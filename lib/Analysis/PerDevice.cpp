//===- PerDevice.cpp - Integers that differ between devices ---------------===//

#include "Analysis/PerDevice.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

using namespace llvm;

namespace serrate {

std::optional<int64_t> uniformValue(PerDevice value) {
  if (!value || value->isEstimate || value->values.size() != 1)
    return std::nullopt;
  return value->values.front();
}

PerDevice PerDeviceArena::intern(DeviceTable table) {
  if (all_equal(table.values)) {
    table.stride = 1;
    table.values = {table.values.front()};
  }
  table.largest = *max_element(table.values);
  return &*tables.insert(std::move(table)).first;
}

PerDevice PerDeviceArena::constant(int64_t value) {
  return intern({.values = {value}});
}

PerDevice PerDeviceArena::asEstimate(PerDevice value) {
  if (!value || value->isEstimate)
    return value;
  auto [known, isNew] = results.try_emplace({value});
  if (isNew)
    known->second = intern({value->stride, value->values, true});
  return known->second;
}

PerDevice PerDeviceArena::product(ArrayRef<PerDevice> factors) {
  if (any_of(factors, [](PerDevice f) { return uniformValue(f) == 0; }))
    return constant(0);
  static const char identity = 0;
  return map({&identity}, factors, {}, [](int64_t, ArrayRef<int64_t> numbers) {
    std::optional<int64_t> product = 1;
    for (int64_t number : numbers)
      product = product ? checkedMul(*product, number) : std::nullopt;
    return product;
  });
}

PerDevice PerDeviceArena::map(ArrayRef<const void *> identity,
                              ArrayRef<PerDevice> operands,
                              layout::AxesRef axes, Function function) {
  if (is_contained(operands, nullptr))
    return nullptr;
  std::vector<const void *> key(identity.begin(), identity.end());
  key.push_back(nullptr);
  append_range(key, operands);
  auto [known, isNew] = results.try_emplace(std::move(key));
  if (isNew)
    known->second = tabulate(operands, axes, function);
  return known->second;
}

PerDevice PerDeviceArena::tabulate(ArrayRef<PerDevice> operands,
                                   layout::AxesRef axes, Function function) {
  // The result changes every `stride` devices at most, and repeats by `period`.
  int64_t stride = 0, period = 1;
  auto variesAlong = [&](int64_t axisStride, int64_t size) {
    if (size == 1)
      return;
    stride = std::gcd(stride, axisStride);
    period = std::lcm(period, axisStride * size);
  };
  DeviceTable table;
  for (layout::StridedAxis axis : axes)
    variesAlong(axis.stride, axis.size);
  for (PerDevice operand : operands) {
    variesAlong(operand->stride, operand->values.size());
    table.isEstimate |= operand->isEstimate;
  }
  table.stride = std::max<int64_t>(stride, 1);

  SmallVector<int64_t> numbers(operands.size());
  for (int64_t device = 0; device < period; device += table.stride) {
    for (auto [number, operand] : zip_equal(numbers, operands))
      number = operand->on(device);
    std::optional<int64_t> value = function(device, numbers);
    if (!value)
      return nullptr;
    table.values.push_back(*value);
    ++entries;
  }
  return intern(std::move(table));
}

} // namespace serrate
