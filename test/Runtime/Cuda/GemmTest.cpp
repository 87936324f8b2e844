//===- GemmTest.cpp - serrate_cuda_gemm -----------------------------------===//

#include "Runtime/Cuda/Blas.h"
#include "Runtime/Cuda/Gpus.h"
#include "Runtime/Elements.h"
#include "Runtime/GemmCase.h"

#include <cstring>

using namespace serrate::runtime;

namespace serrate::test {
namespace {

std::vector<char> convert(const Operand<float> &operand,
                          SerrateElementType type) {
  std::vector<char> bytes(operand.storage.size() * getElementBytes(type));
  visitElement(type, [&]<typename Element>(Element) {
    for (size_t i = 0; i < operand.storage.size(); ++i) {
      auto stored = Element::store(
          static_cast<typename Element::Value>(operand.storage[i]));
      std::memcpy(&bytes[i * sizeof stored], &stored, sizeof stored);
    }
  });
  return bytes;
}

class GpuGemm : public OnGpu {
protected:
  cuda::Blas &getBlas() { return *cuda::Device::of(*context)->blas; }

  void check(GemmCase<float> product, SerrateElementType type,
             SerrateElementType resultType) {
    std::vector<char> a = convert(product.a, type),
                      b = convert(product.b, type),
                      c = convert(product.c, resultType);
    auto at = [](void *data, int64_t origin, SerrateElementType element) {
      return static_cast<char *>(data) + origin * getElementBytes(element);
    };
    serrate_cuda_gemm(context, type, resultType, product.descriptor.data(),
                      at(Placed(context, a), product.a.origin, type),
                      at(Placed(context, b), product.b.origin, type),
                      at(Placed(context, c), product.c.origin, resultType),
                      product.accumulate);
    ASSERT_EQ(context->message, "");
    // The sign of a sum of zeros depends on how it starts, so -0 becomes 0.
    int64_t bytes = getElementBytes(resultType);
    for (auto element = c.begin(); element != c.end(); element += bytes)
      if (element[bytes - 1] == '\x80' &&
          std::count(element, element + bytes, 0) == bytes - 1)
        element[bytes - 1] = 0;
    ASSERT_EQ(c, convert(product.expected, resultType))
        << testing::PrintToString(product.descriptor);
  }

  std::mt19937 random{1};
};

TEST_F(GpuGemm, AnyStridesSizesAndTypes) {
  constexpr std::pair<SerrateElementType, SerrateElementType> kTypes[] = {
      {SERRATE_F32, SERRATE_F32}, {SERRATE_F64, SERRATE_F64},
      {SERRATE_F16, SERRATE_F32}, {SERRATE_BF16, SERRATE_F32},
      {SERRATE_F16, SERRATE_F16}, {SERRATE_BF16, SERRATE_BF16}};
  for (int trial = 0; trial < 600 && !HasFailure(); ++trial) {
    auto [type, resultType] = kTypes[trial % 6];
    // A low limit stands in for sizes and strides past 2^31. Each of its tiles
    // along k would round a narrow result.
    bool isTiled = trial % 6 < 4 && random() % 3 == 0;
    getBlas().limit = isTiled ? 2 + random() % 7 : INT32_MAX / 2;
    getBlas().maxCalls = std::array{1, 2, 32}[random() % 3];
    check({drawSizes(random), random}, type, resultType);
  }
}

TEST_F(GpuGemm, ANarrowResultIsRoundedOnce) {
  // The terms, which lie apart, are 256, 1 and 1.
  std::vector<uint16_t> a{0x4380, 0, 0, 0x3f80, 0, 0, 0x3f80, 0};
  std::vector<uint16_t> b{0x3f80, 0x3f80}, c(1);
  int64_t descriptor[] = {1, 1, 2, 0, 1, 1, 0, 0, 0, 1, 3, 3, 0, 0};
  serrate_cuda_gemm(context, SERRATE_BF16, SERRATE_BF16, descriptor,
                    Placed(context, a), Placed(context, b), Placed(context, c),
                    0);
  EXPECT_EQ(BrainElement::load(c[0]), 258);
}

TEST_F(GpuGemm, F32KeepsItsPrecision) {
  // TF32 would drop the last bit, and is tempting only for a large product.
  constexpr int64_t n = 64;
  std::vector<float> a(n * n, 1 + 0x1p-16F), b(n * n, 1), c(n * n);
  int64_t descriptor[] = {n, n, n, n, 1, n, 1, n, 1, 0};
  serrate_cuda_gemm(context, SERRATE_F32, SERRATE_F32, descriptor,
                    Placed(context, a), Placed(context, b), Placed(context, c),
                    0);
  EXPECT_EQ(std::ranges::count(c, n * a[0]), n * n);
}

TEST_F(GpuGemm, ManyBatchesThatDoNotMerge) {
  check({{35, 1, 2, 2, 2, 35, 1}, random}, SERRATE_F32, SERRATE_F32);
  check({{1, 9, 2, 2, 2, 1, 9}, random}, SERRATE_F32, SERRATE_F32);
}

TEST_F(GpuGemm, ABatchLongerThanAGridsLastDimension) {
  // Product i is [i, 1] times [2, i] or, where b is broadcast, times [2, 0].
  constexpr int64_t n = 65537;
  std::vector<float> a(2 * n, 1), b(2 * n, 2), c(n);
  for (int64_t i = 0; i < n; ++i)
    a[2 * i] = b[2 * i + 1] = static_cast<float>(i);
  for (int64_t bStride : {2, 0}) {
    int64_t descriptor[] = {1, 1, 2, 2, 1, 1, 1, 1, 1, 1, n, 2, bStride, 1};
    serrate_cuda_gemm(context, SERRATE_F32, SERRATE_F32, descriptor,
                      Placed(context, a), Placed(context, b),
                      Placed(context, c), 0);
    ASSERT_EQ(context->message, "");
    for (int64_t i = 0; i < n; ++i)
      ASSERT_EQ(c[i], static_cast<float>((bStride == 0 ? 2 : 3) * i));
  }
}

TEST_F(GpuGemm, RefusesOtherTypes) {
  int64_t descriptor[10] = {};
  for (auto [type, resultType] : {std::pair(SERRATE_I32, SERRATE_I32),
                                  {SERRATE_F32, SERRATE_F64},
                                  {SERRATE_F16, SERRATE_BF16}})
    EXPECT_EQ(serrate_cuda_gemm(context, type, resultType, descriptor, nullptr,
                                nullptr, nullptr, 0),
              SERRATE_UNSUPPORTED);
}

} // namespace
} // namespace serrate::test
