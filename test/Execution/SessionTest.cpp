#include "Execution/Session.h"
#include "Execution/Executable.h"
#include "Source/Source.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

using namespace serrate;
using llvm::cantFail;

namespace {

/// A view of `memory`, which it does not own.
StridedArray view(std::vector<float> &memory, std::vector<int64_t> shape,
                  std::vector<int64_t> strides, int64_t start = 0) {
  return {{SERRATE_F32, std::move(shape)},
          std::move(strides),
          {std::shared_ptr<void>(), &memory[start]}};
}

float at(const StridedArray &matrix, int64_t row, int64_t column) {
  return static_cast<const float *>(
      matrix.data.get())[row * matrix.strides[0] + column * matrix.strides[1]];
}

std::vector<float> countTo(size_t size) {
  std::vector<float> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::string toString(const ArgumentLayout &stored) {
  std::string text;
  for (auto [dimension, hasGivenStride] : stored)
    text += (text.empty() ? "" : ":") + std::to_string(dimension) +
            (hasGivenStride ? "?" : "");
  return text;
}

std::unique_ptr<Session> start(llvm::StringRef text,
                               Session::Arguments examples) {
  std::unique_ptr<Source> source = Source::load(
      llvm::MemoryBuffer::getMemBufferCopy(text), llvm::errs(), std::nullopt);
  if (!source || failed(partitionModule(source->getModule())))
    return nullptr;
  std::vector<std::string> names(examples.size(), "it");
  CompileOptions options{
      .calls = cantFail(
          Session::fitTo(*describeMain(source->getModule()), names, examples))};
  auto made = compileSharded(source->getModule(), options);
  if (failed(made))
    return nullptr;
  return cantFail(
      Session::create(std::make_shared<Executable>(std::move(*made)), names));
}

TEST(StridedArray, SplitAndTransposedMatricesAreNotCopied) {
  std::vector<float> memory = countTo(48);
  runtime::Port whole{SERRATE_F32, {{}, {}}};
  runtime::Port byColumns{SERRATE_F32, {{}, {.axes = {{1, 2}}}}};
  layout::Box rightHalf{{0, 4}, {3, 6}};

  StridedArray plain = view(memory, {4, 6}, {6, 1});
  EXPECT_EQ(toString(chooseLayout(whole, plain)), "0:1");
  ArgumentLayout stored = chooseLayout(byColumns, plain);
  EXPECT_EQ(toString(stored), "0?:1");
  ShardView shard = viewBox(plain, rightHalf, stored).value_or(ShardView());
  EXPECT_EQ(shard.data, &memory[3]);
  EXPECT_EQ(shard.strides, (llvm::SmallVector<int64_t, 2>{6}));

  StridedArray transposed = view(memory, {4, 6}, {1, 4});
  EXPECT_FALSE(viewBox(transposed, rightHalf, stored));
  stored = chooseLayout(byColumns, transposed);
  EXPECT_EQ(toString(stored), "1:0");
  EXPECT_EQ(viewBox(transposed, rightHalf, stored).value_or(ShardView()).data,
            &memory[12]);

  EXPECT_EQ(toString(chooseLayout(whole, view(memory, {4, 6}, {0, 1}))),
            "0?:1");
  StridedArray spaced = view(memory, {4, 6}, {12, 2});
  EXPECT_FALSE(viewBox(spaced, rightHalf, chooseLayout(byColumns, spaced)));
}

/// Any box of any array, viewed or packed in any layout, has its own elements.
TEST(StridedArray, ViewsAndCopiesHoldTheBox) {
  constexpr size_t rank = 3;
  constexpr int64_t middle = 500;
  std::vector<float> memory = countTo(2 * middle), copy(64);
  std::mt19937 random(1);
  auto draw = [&](int64_t count) { return int64_t(random() % count); };
  int views = 0;
  for (int trial = 0; trial < 5000 && !HasFailure(); ++trial) {
    ArgumentLayout stored = getRowMajorLayout(rank);
    std::ranges::shuffle(stored, random);
    StridedArray whole = view(memory, {0, 0, 0}, {0, 0, 0}, middle);
    layout::Box box(rank);
    int64_t dense = 1;
    for (auto &[dim, hasGivenStride] : llvm::reverse(stored)) {
      hasGivenStride = draw(2) == 0;
      int64_t size = whole.type.shape[dim] = 1 + draw(4);
      whole.strides[dim] = draw(4) == 0 ? draw(7) - 3 : dense;
      dense = whole.strides[dim] * size;
      box[dim] = {draw(2) == 0 ? 0 : draw(size + 1), size};
    }
    std::optional<ShardView> inPlace = viewBox(whole, box, stored);
    views += inPlace && layout::volume(box) > 1;
    for (const ShardView &shard : {packBox(whole, box, stored, copy.data()),
                                   inPlace.value_or(ShardView())})
      for (int64_t i = 0; shard.data && i < layout::volume(box); ++i) {
        int64_t rest = i, stride = 1, own = 0, wanted = middle;
        const int64_t *given = shard.strides.begin();
        for (auto [dim, hasGivenStride] : llvm::reverse(stored)) {
          int64_t size = box[dim].size(), index = rest % size;
          stride = hasGivenStride ? *given++ : stride;
          own += index * stride;
          wanted += (box[dim].begin + index) * whole.strides[dim];
          rest /= size;
          stride *= size;
        }
        ASSERT_EQ(static_cast<const float *>(shard.data)[own], wanted);
      }
  }
  EXPECT_GT(views, 1000);
}

/// The columns are split unevenly, and some shards of the narrow are empty.
TEST(Session, ReadsAnyStridesWhateverItWasCompiledFor) {
  constexpr llvm::StringLiteral text = R"(
    serrate.mesh @mesh <copies = 2, columns = 3>
    func.func @main(%x: tensor<2x4xf32>, %w: tensor<4x?xf32> {
        serrate.sharding = #serrate.sharding<@mesh, [{}, {columns}]>})
        -> (tensor<2x?xf32>, tensor<4x?xf32>) {
      %one = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %n = tensor.dim %w, %one : tensor<4x?xf32>
      %zeros = tensor.splat %zero[%n] : tensor<2x?xf32>
      %y = linalg.matmul ins(%x, %w : tensor<2x4xf32>, tensor<4x?xf32>)
                         outs(%zeros : tensor<2x?xf32>) -> tensor<2x?xf32>
      %negated = arith.negf %w : tensor<4x?xf32>
      return %y, %negated : tensor<2x?xf32>, tensor<4x?xf32>
    })";
  std::vector<float> memory = countTo(64);
  StridedArray x = view(memory, {2, 4}, {1, 2});
  std::vector<StridedArray> weights{
      view(memory, {4, 7}, {7, 1}),      view(memory, {4, 7}, {1, 4}),
      view(memory, {4, 7}, {-7, 1}, 21), view(memory, {4, 7}, {0, 1}),
      view(memory, {4, 7}, {1, 1}),      view(memory, {4, 5}, {16, 3}),
      view(memory, {4, 2}, {2, 1}),      view(memory, {4, 0}, {1, 1})};
  for (const StridedArray &example : llvm::ArrayRef(weights).take_front(2)) {
    std::unique_ptr<Session> session = start(text, {&x, &example});
    ASSERT_TRUE(session);
    for (const StridedArray &w : weights) {
      std::vector<Array> results = cantFail(session->run({&x, &w})).results;
      int64_t columns = w.type.shape[1];
      ASSERT_EQ(results[1].size(), 4 * columns);
      for (int64_t i = 0; i < 4 * columns; ++i)
        EXPECT_EQ(results[1].getNumber(i), -at(w, i / columns, i % columns));
      for (int64_t i = 0; i < 2 * columns; ++i) {
        float sum = 0;
        for (int64_t k = 0; k < 4; ++k)
          sum += at(x, i / columns, k) * at(w, k, i % columns);
        EXPECT_EQ(results[0].getNumber(i), sum);
      }
      EXPECT_EQ(memory, countTo(64));
    }
  }
}

/// Counting up in f32 never gets to infinity. So one device runs for ever in a
/// kernel, and the other waits for it in a collective.
TEST(Session, StopsWhenItIsAskedTo) {
  constexpr llvm::StringLiteral text = R"(
    serrate.mesh @mesh <data = 2>
    func.func @main(%ends: tensor<2xf32> {
        serrate.sharding = #serrate.sharding<@mesh, [{data}]>})
        -> (tensor<2xf32> {serrate.sharding = #serrate.sharding<@mesh, [{}]>}) {
      %empty = tensor.empty() : tensor<2xf32>
      %counts = linalg.map ins(%ends : tensor<2xf32>)
                           outs(%empty : tensor<2xf32>) (%end: f32, %_: f32) {
        %one = arith.constant 1.0 : f32
        %count = scf.while (%i = %one) : (f32) -> f32 {
          %below = arith.cmpf olt, %i, %end : f32
          scf.condition(%below) %i : f32
        } do { ^bb0(%i: f32):
          %next = arith.addf %i, %one : f32
          scf.yield %next : f32
        }
        linalg.yield %count : f32
      }
      return %counts : tensor<2xf32>
    })";
  std::vector<float> memory{3, INFINITY};
  StridedArray ends = view(memory, {2}, {1});
  std::unique_ptr<Session> session = start(text, &ends);
  ASSERT_TRUE(session);
  int asked = 0;
  EXPECT_EQ(
      toString(session->run(&ends, [&] { return ++asked == 2; }).takeError()),
      "the call was interrupted");
  EXPECT_EQ(asked, 2);

  memory[1] = 4.5;
  Array counts = cantFail(session->run(&ends)).results[0];
  EXPECT_EQ(counts.getNumber(0), 3);
  EXPECT_EQ(counts.getNumber(1), 5);
}

} // namespace
