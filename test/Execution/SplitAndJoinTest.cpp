#include "Arrays/Arrays.h"
#include "Execution/Join.h"
#include "Runtime/Comm/Combine.h"

#include <gtest/gtest.h>

using namespace serrate;
using namespace serrate::runtime;
using namespace serrate::test;
using Numbers = std::vector<std::vector<double>>;

namespace {

constexpr layout::StridedAxis x{3, 2}, y{1, 3}, only{1, 2};

/// Splits the last argument, with a signature that has been stored and read.
llvm::Expected<std::vector<Array>> split(const Signature &original,
                                         const std::vector<Array> &arguments,
                                         Terms terms = Terms::Plain) {
  Signature signature = Signature::decode(original.encode().data());
  std::vector<SerrateTensor> wholes;
  for (const Array &argument : arguments)
    wholes.push_back(argument.getTensor());
  size_t index = arguments.size() - 1;
  const ArrayType &type = arguments[index].getType();
  std::vector<layout::Cut> cuts;
  std::string error;
  if (!cutArgument(signature, index, type.shape, wholes.data(), cuts, error))
    return llvm::createStringError(error);
  MemoryArrays source(arguments);
  std::vector<Array> shards;
  for (int64_t device = 0; device < signature.deviceCount; ++device) {
    shards.push_back(cantFail(Array::allocate(
        type.withShapeOf(layout::boxOf(type.shape, cuts, device)))));
    readShard(
        signature.arguments[index], type.shape, cuts, device, terms,
        [&](const layout::Box &box, void *output) {
          return !source.readBox(index, box, output);
        },
        shards.back().getData());
  }
  return shards;
}

llvm::Expected<Array> join(const Port &port, const std::vector<Array> &shards) {
  Joiner joiner(port);
  for (size_t device = 0; device < shards.size(); ++device)
    if (llvm::Error error = joiner.add(device, shards[device]))
      return error;
  return joiner.join();
}

Numbers getAll(llvm::Expected<std::vector<Array>> shards) {
  Numbers numbers;
  for (const Array &shard : cantFail(std::move(shards)))
    numbers.push_back(getNumbers(shard));
  return numbers;
}

Array integers(const std::vector<double> &values) {
  return makeVector(SERRATE_I32, values);
}

TEST(Split, LocalFenceposts) {
  Port port{SERRATE_I32, {{.axes = {only}, .fenceposts = true}}};
  port.isLocal = true;
  EXPECT_EQ(getAll(split({2, {port}}, {integers({1, 3, 3, 5, 9})})),
            (Numbers{{1, 3, 3}, {0, 2, 6}}));
}

TEST(Split, ByRowsTheEndsGoToTheOuterDevices) {
  Port rows{SERRATE_I32, {{}}};
  Port values{SERRATE_I32, {{.axes = {only}, .rowsArgument = 0}}};
  Array data = integers({0, 1, 2, 3, 4, 5});
  EXPECT_EQ(getAll(split({2, {rows, values}}, {integers({1, 2, 2, 5}), data})),
            (Numbers{{0, 1}, {2, 3, 4, 5}}));
  rows.holdsLengths = true;
  EXPECT_EQ(getAll(split({2, {rows, values}}, {integers({4, 1, 0}), data})),
            (Numbers{{0, 1, 2, 3, 4}, {5}}));
}

TEST(Split, LevelsChain) {
  Port outer{SERRATE_I32, {{}}}, inner = outer;
  inner.holdsLengths = true;
  inner.withinArgument = 0;
  Port values{SERRATE_I32, {{.axes = {only}, .rowsArgument = 1}}};
  EXPECT_EQ(getAll(split({2, {outer, inner, values}},
                         {integers({0, 3, 4}), integers({1, 0, 2, 2}),
                          integers({0, 1, 2, 3, 4})})),
            (Numbers{{0, 1, 2}, {3, 4}}));
}

TEST(Split, BadOffsetsAreNamed) {
  Signature signature{2,
                      {{SERRATE_I32, {{}}},
                       {SERRATE_I32, {{.axes = {only}, .rowsArgument = 0}}}}};
  auto getError = [&](const std::vector<double> &offsets) {
    return toString(
        split(signature, {integers(offsets), integers({1, 2, 3})}).takeError());
  };
  EXPECT_EQ(getError({0, 1, 3, 2}),
            "argument 0: entry 3 of the offsets decreases: 2 after 3");
  EXPECT_EQ(getError({0, 4}),
            "argument 0: entry 1 of the offsets passes the end: 4 exceeds 3");
  EXPECT_EQ(getError({}), "argument 0: offsets need at least one entry");
}

void expectRoundTrip(const Port &port, const std::vector<int64_t> &shape,
                     Terms terms) {
  Array whole = makeArray({port.type, shape}, {3, -2, 0, 7, 1, -5, 9});
  std::vector<Array> shards = cantFail(split({6, {port}}, {whole}, terms));
  Array joined = cantFail(join(port, shards));
  EXPECT_EQ(joined.getType().shape, shape);
  EXPECT_EQ(getNumbers(joined), getNumbers(whole));
}

TEST(Join, UndoesEverySplit) {
  std::pair<layout::Axes, layout::Axes> layouts[] = {
      {{}, {}}, {{x}, {y}}, {{y}, {x}}, {{}, {y, x}}, {{x, y}, {}}, {{}, {y}}};
  for (const auto &[rows, columns] : layouts)
    for (const auto &shape :
         {std::vector<int64_t>{6, 7}, {1, 2}, {0, 1}, {5, 4}})
      for (int state = 0; state < 4; ++state) {
        Port port{SERRATE_I16, {{.axes = rows}, {.axes = columns}}};
        port.dims[1].fenceposts = state % 2 != 0;
        port.isLocal = state >= 2;
        expectRoundTrip(port, shape, Terms::Plain);
      }
}

TEST(Join, UndoesEveryPartialValue) {
  for (SerrateElementType type = 0; type <= SERRATE_I64; ++type)
    for (SerrateCombiner combiner = 0; combiner <= SERRATE_XOR; ++combiner)
      for (Terms terms : {Terms::Plain, Terms::Mixed})
        if (canCombine(type, combiner))
          expectRoundTrip({type, {{.axes = {x}}}, {y}, combiner}, {9}, terms);
}

TEST(Split, MixedTermsAreUnlikeTheValue) {
  Port port{SERRATE_F32, {{}}, {only}};
  EXPECT_EQ(getAll(split({2, {port}}, {makeVector(SERRATE_F32, {1, 2})},
                         Terms::Mixed)),
            (Numbers{{2, -2}, {-1, 4}}));
}

TEST(Join, RefusesShardsThatContradictEachOther) {
  auto getError = [](PortDimension dim, const Array &a, const Array &b) {
    return toString(join({SERRATE_I32, {std::move(dim)}}, {a, b}).takeError());
  };
  EXPECT_EQ(getError({}, integers({1, 2}), integers({1, 3})),
            "should be the same on devices 0 and 1, but their shards hold 2 "
            "and 3 at [1]");
  EXPECT_EQ(getError({4, {only}}, integers({1, 2}), integers({3})),
            "has shards that join to [3], not [4]");
  EXPECT_EQ(getError({3, {only}, true}, integers({1, 2}), integers({0, 3})),
            "has 0 at fencepost 1 on device 1, but 2 on the device before it");
}

} // namespace
