//===- Harness.cpp - One test for every form of a kernel ------------------===//

#include "Runtime/Kernels/Harness.h"

#include "Runtime/Cpu/Machine.h"

namespace serrate::test {

static constexpr int64_t kGuardBytes = 128;
static constexpr uint8_t kUnwritten = 0xff;

void PrintTo(const Backend &backend, std::ostream *out) { // NOLINT
  *out << backend.name;
}

std::vector<Backend> cpuBackends() {
  const std::string names[] = {"CpuBaseline", "CpuAvx2", "CpuAvx512"};
  std::vector<Backend> result;
  for (int isa = 0; isa <= static_cast<int>(runtime::cpu::detectIsa()); ++isa) {
    result.push_back({names[isa], false, isa, false});
    result.push_back({names[isa] + "Threaded", false, isa, true});
  }
  return result;
}

Bytes packed(const Numbers &numbers, int64_t bytes) {
  Bytes result(numbers.size() * bytes);
  for (size_t i = 0; i < numbers.size(); ++i)
    std::memcpy(&result[i * bytes], &numbers[i], bytes);
  return result;
}

Runner::Runner(const Backend &backend) : isCuda(backend.isCuda) {
  auto &machine = runtime::cpu::Machine::of(context);
  machine.isa = static_cast<runtime::cpu::IsaKind>(backend.isa);
  if (!backend.isEager)
    return;
  context.threadCount = 3;
  machine.bytesPerThread = 16;
  machine.streamingBytes = 1;
  if (isCuda)
    makeCudaEager(context);
}

Runner::~Runner() { freeAll(); }

char *Runner::allocate(int64_t bytes) {
  void *memory = nullptr;
  if (isCuda)
    EXPECT_EQ(serrate_cuda_allocate(&context, bytes, &memory), SERRATE_OK);
  else
    EXPECT_EQ(posix_memalign(&memory, 64, bytes), 0);
  return allocations.emplace_back(static_cast<char *>(memory));
}

void Runner::freeAll() {
  for (char *memory : allocations) {
    if (isCuda)
      serrate_cuda_free(&context, memory);
    else
      std::free(memory);
  }
  allocations.clear();
  result = nullptr;
}

void Runner::write(void *to, const Bytes &bytes) {
  if (isCuda)
    serrate_cuda_copy_to_device(&context, to, bytes.data(), std::ssize(bytes));
  else
    std::memcpy(to, bytes.data(), bytes.size());
}

Bytes Runner::read(const void *from, int64_t bytes) {
  Bytes copy(bytes);
  if (isCuda)
    serrate_cuda_copy_to_host(&context, copy.data(), from, bytes);
  else
    std::memcpy(copy.data(), from, bytes);
  return copy;
}

const void *Runner::input(const Bytes &bytes, int64_t shift) {
  if (bytes.empty())
    return nullptr;
  char *memory = allocate(shift + std::ssize(bytes)) + shift;
  write(memory, bytes);
  return memory;
}

void *Runner::output(int64_t bytes, int64_t shift) {
  if (bytes == 0)
    return nullptr;
  resultBytes = bytes;
  resultShift = kGuardBytes + shift;
  result = allocate(resultShift + bytes + kGuardBytes);
  write(result, Bytes(resultShift + bytes + kGuardBytes, kUnwritten));
  return result + resultShift;
}

Outcome Runner::finish(SerrateStatus status) {
  if (status == SERRATE_OK && isCuda)
    status = serrate_cuda_synchronize(&context);
  EXPECT_EQ(status, context.status);
  Outcome outcome{std::exchange(context.message, {}), {}};
  context.status = SERRATE_OK;
  if (result) {
    Bytes all = read(result, resultShift + resultBytes + kGuardBytes);
    auto begin = all.begin() + resultShift;
    auto end = begin + resultBytes;
    EXPECT_EQ(std::count(all.begin(), begin, kUnwritten) +
                  std::count(end, all.end(), kUnwritten),
              resultShift + kGuardBytes)
        << "the kernel wrote outside its result";
    if (status == SERRATE_OK)
      outcome.result.assign(begin, end);
  }
  freeAll();
  return outcome;
}

testing::AssertionResult gives(const Outcome &outcome, const Bytes &expected) {
  if (!outcome.error.empty())
    return testing::AssertionFailure() << outcome.error;
  if (outcome.result == expected)
    return testing::AssertionSuccess();
  auto first = std::ranges::mismatch(outcome.result, expected).in2;
  return testing::AssertionFailure()
         << outcome.result.size() << " bytes differ from the "
         << expected.size() << " expected, first at byte "
         << first - expected.begin();
}

void Kernels::SetUp() {
  if (!runner.isCuda || serrate_cuda_initialize(&runner.context) == SERRATE_OK)
    return;
  if (std::getenv("SERRATE_REQUIRE_GPU"))
    FAIL() << runner.context.message;
  GTEST_SKIP();
}

Bytes Kernels::randomBytes(int64_t count) {
  Bytes bytes(count + 8);
  for (int64_t i = 0; i < count; i += 8) {
    uint64_t word = random();
    std::memcpy(&bytes[i], &word, 8);
  }
  bytes.resize(count);
  return bytes;
}

Numbers Kernels::randomOffsets(int64_t rows, int64_t typicalLength) {
  Numbers offsets{oneOf({0, 0, 0, 3})};
  int64_t style = between(0, 2);
  for (int64_t row = 0; row < rows; ++row) {
    int64_t length = between(0, 2 * typicalLength);
    if (style == 1 && between(0, 4) != 0)
      length = 0;
    if (style == 2)
      length = between(0, rows) == 0 ? length * rows / 2 : length / 3;
    offsets.push_back(offsets.back() + length);
  }
  return offsets;
}

void Kernels::corrupt(Numbers &entries, int64_t bytes) {
  int64_t largest = bytes == 8 ? INT64_MAX : INT32_MAX;
  for (int64_t i = oneOf({1, 2, 50}); i > 0 && !entries.empty(); --i) {
    int64_t &entry = entries[random() % entries.size()];
    entry = oneOf({-1, largest, -largest - 1, entry / 2, between(0, 1000)});
  }
}

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

} // namespace serrate::test
