//===- CpuBenchmark.cpp - The CPU kernels against FBGEMM's and a copy -----===//
//
// cpu.sh builds this against PyTorch, and runs it. Every contender is called
// from C++, and takes its result from the same allocator inside the timing.
//
//===----------------------------------------------------------------------===//

#include "serrate/Runtime/Kernels.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randperm.h>
#include <ATen/ops/zeros.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

using at::Tensor;

namespace {

SerrateContext *context;

[[noreturn]] void die(const std::string &why) {
  std::fprintf(stderr, "kernel-benchmark: %s\n", why.c_str());
  std::exit(1);
}

void check(SerrateStatus status) {
  if (status != SERRATE_OK)
    die(serrate_error_message(context));
}

/// Large blocks are on huge pages, as in Serrate's pool. They are either kept
/// for reuse, or returned to the system so that the next ones are fresh.
class Allocator : public c10::Allocator {
public:
  static inline bool reuses = false;

  static void releaseKept() {
    for (auto [bytes, block] : kept)
      release(block);
    kept.clear();
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes < kLargeBytes) {
      void *data = std::aligned_alloc(64, (bytes + 64) / 64 * 64);
      return {data, data, std::free, at::kCPU};
    }
    Block *block = nullptr;
    if (auto found = kept.find(bytes); found != kept.end()) {
      block = kept.extract(found).mapped();
    } else {
      block = new Block{mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                        bytes};
      if (block->mapping == MAP_FAILED)
        die("out of memory");
      madvise(block->mapping, bytes + kHugePage, MADV_HUGEPAGE);
    }
    auto *start = static_cast<char *>(block->mapping);
    return {start + -reinterpret_cast<uintptr_t>(start) % kHugePage, block,
            giveBack, at::kCPU};
  }

  void copy_data(void *to, const void *from, size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }

private:
  static constexpr size_t kLargeBytes = 64 << 10;
  static constexpr size_t kHugePage = 2 << 20;
  struct Block {
    void *mapping;
    size_t bytes;
  };
  static inline std::multimap<size_t, Block *> kept;

  static void release(Block *block) {
    munmap(block->mapping, block->bytes + kHugePage);
    delete block;
  }
  static void giveBack(void *erased) {
    auto *block = static_cast<Block *>(erased);
    if (reuses)
      kept.emplace(block->bytes, block);
    else
      release(block);
  }
};

using Call = std::function<Tensor()>;
struct Contest {
  Call serrate;
  Call fbgemm;
};

c10::OperatorHandle findOperator(const std::string &name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(
      ("fbgemm::" + name).c_str(), "");
}

Call fbgemm(const std::string &name, std::vector<c10::IValue> arguments) {
  return [op = findOperator(name), arguments] {
    std::vector<c10::IValue> stack = arguments;
    op.callBoxed(stack);
    return stack[0].toTensor();
  };
}

Tensor offsetsOf(const Tensor &lengths) {
  return at::cat({at::zeros({1}, at::kLong), lengths.cumsum(0)});
}

/// Offsets of rows whose lengths are uniform up to `width`, or else mostly
/// tiny.
Tensor randomOffsets(int64_t rows, int64_t width, bool isSkewed = false) {
  return offsetsOf(
      (at::rand({rows}).pow(isSkewed ? 8 : 1).mul(width + 1)).to(at::kLong));
}

int64_t totalOf(const Tensor &offsets) { return offsets[-1].item<int64_t>(); }

Contest padding(bool unpads, int64_t rows, std::vector<int64_t> widths,
                int64_t innerSize, at::ScalarType type, bool isSkewed = false) {
  std::vector<Tensor> offsets;
  std::vector<const void *> levels;
  std::vector<int64_t> counts;
  std::vector<int64_t> shape{rows};
  int64_t total = rows;
  for (int64_t width : widths) {
    offsets.push_back(randomOffsets(total, width, isSkewed));
    levels.push_back(offsets.back().data_ptr());
    counts.push_back(total + 1);
    shape.push_back(width);
    total = totalOf(offsets.back());
  }
  shape.push_back(innerSize);
  std::vector<int64_t> valuesShape{total, innerSize};
  Tensor input = at::rand(unpads ? shape : valuesShape).to(type);
  Call serrate = [=] {
    Tensor result = at::empty(unpads ? valuesShape : shape, type);
    check(unpads ? serrate_cpu_padded_to_jagged(
                       context, input.data_ptr(), total, innerSize,
                       input.element_size(), std::ssize(levels), levels.data(),
                       counts.data(), widths.data(), 8, result.data_ptr())
                 : serrate_cpu_jagged_to_padded(
                       context, input.data_ptr(), total, innerSize,
                       input.element_size(), std::ssize(levels), levels.data(),
                       counts.data(), widths.data(), 8, 0, result.data_ptr()));
    return result;
  };
  return {serrate,
          unpads ? fbgemm("dense_to_jagged_forward", {input, offsets, total})
                 : fbgemm("jagged_to_padded_dense_forward",
                          {input, offsets, widths, 0.0})};
}

Contest cumsum(std::vector<int64_t> shape, at::ScalarType type) {
  Tensor input = at::randint(100, shape, type);
  int64_t columns = shape.back()++;
  int64_t rows = input.numel() / columns;
  // Small scans would show the cost of a boxed call.
  auto op = findOperator("asynchronous_complete_cumsum")
                .typed<Tensor(const Tensor &)>();
  return {[=] {
            Tensor result = at::empty(shape, type);
            check(serrate_cpu_cumsum(context, SERRATE_CUMSUM_COMPLETE,
                                     input.data_ptr(), rows, columns,
                                     input.element_size(), nullptr, 0, 0,
                                     result.data_ptr()));
            return result;
          },
          [=] { return op.call(input); }};
}

Contest segmentSum(int64_t rows, int64_t width) {
  Tensor offsets = randomOffsets(rows, width).to(at::kInt);
  Tensor values = at::randint(100, {totalOf(offsets)}, at::kFloat);
  return {[=] {
            Tensor result = at::empty({rows}, at::kFloat);
            check(serrate_cpu_segment_reduce(
                context, SERRATE_SUM, SERRATE_F32, values.data_ptr(),
                values.numel(), 1, offsets.data_ptr(), rows + 1, 4,
                SERRATE_UNLIMITED, result.data_ptr()));
            return result;
          },
          fbgemm("segment_sum_csr", {1, offsets, values})};
}

Contest positions(int64_t rows, int64_t width) {
  Tensor offsets = randomOffsets(rows, width).to(at::kInt);
  int64_t total = totalOf(offsets);
  return {[=] {
            Tensor result = at::empty({total}, at::kInt);
            check(serrate_cpu_positions(context, offsets.data_ptr(), rows + 1,
                                        4, total, 4, result.data_ptr()));
            return result;
          },
          fbgemm("offsets_range", {offsets.slice(0, 0, rows), total})};
}

Contest selection(int64_t rows, int64_t width, int64_t innerSize) {
  Tensor offsets = randomOffsets(rows, width);
  Tensor selected = at::randperm(rows, at::kLong);
  Tensor into = offsetsOf(offsets.diff().index_select(0, selected));
  int64_t total = totalOf(into);
  Tensor values = at::rand({total, innerSize});
  return {
      [=] {
        Tensor result = at::empty({total, innerSize}, at::kFloat);
        check(serrate_cpu_jagged_select(
            context, values.data_ptr(), total, innerSize, 4, offsets.data_ptr(),
            rows + 1, 8, selected.data_ptr(), 8, nullptr, 8, SERRATE_UNLIMITED,
            into.data_ptr(), rows + 1, 8, total, result.data_ptr()));
        return result;
      },
      fbgemm("jagged_index_select_2d_forward",
             {values, selected, offsets.slice(0, 1), into.slice(0, 1), total})};
}

struct Case {
  std::string name;
  std::function<Contest()> make;
};

std::vector<Case> cases() {
  std::vector<Case> all;
  for (bool unpads : {false, true}) {
    auto add = [&](const char *name, auto... arguments) {
      all.push_back({std::string(unpads ? "unpad " : "pad ") + name,
                     [=] { return padding(unpads, arguments...); }});
    };
    using Widths = std::vector<int64_t>;
    add("wide, 1024 x 128 x 256 f32", 1024, Widths{128}, 256, at::kFloat);
    add("narrow, 65536 x 32 x 1 f32", 65536, Widths{32}, 1, at::kFloat);
    add("skewed, 2048 x 256 x 64 f32", 2048, Widths{256}, 64, at::kFloat, true);
    add("small, 128 x 128 x 128 f16", 128, Widths{128}, 128, at::kHalf);
    add("nested, 1024 x 16 x 16 x 8 f32", 1024, Widths{16, 16}, 8, at::kFloat);
  }
  all.insert(
      all.end(),
      {{"cumsum 1e3 i32", [] { return cumsum({1000}, at::kInt); }},
       {"cumsum 1e5 i32", [] { return cumsum({100000}, at::kInt); }},
       {"cumsum 1e6 i64", [] { return cumsum({1000000}, at::kLong); }},
       {"cumsum 1e7 i32", [] { return cumsum({10000000}, at::kInt); }},
       {"cumsum 2048 x 1024 i32",
        [] { return cumsum({2048, 1024}, at::kInt); }},
       {"cumsum 4 x 2^20 i32", [] { return cumsum({4, 1 << 20}, at::kInt); }},
       {"segment sum, 65536 x 32 f32", [] { return segmentSum(65536, 32); }},
       {"positions, 65536 x 32 i32", [] { return positions(65536, 32); }},
       {"select, 4096 x 64 x 64 f32", [] { return selection(4096, 64, 64); }}});
  return all;
}

/// Copies as many bytes as `result` has.
Call plainCopy(const Tensor &result) {
  return [source = result.clone()] {
    Tensor copy = at::empty(source.sizes(), source.scalar_type());
    std::memcpy(copy.data_ptr(), source.data_ptr(), source.nbytes());
    return copy;
  };
}

/// The least time of each call in microseconds, over three turns each.
std::vector<double> race(const std::vector<Call> &calls) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> best(calls.size(), INFINITY);
  for (int turn = 0; turn < 3; ++turn) {
    for (size_t i = 0; i < calls.size(); ++i) {
      auto deadline = Clock::now() + std::chrono::milliseconds(60);
      for (int runs = 0; runs < 2 || Clock::now() < deadline; ++runs) {
        auto start = Clock::now();
        Tensor result = calls[i]();
        std::chrono::duration<double, std::micro> taken = Clock::now() - start;
        best[i] = std::min(best[i], taken.count());
      }
    }
  }
  return best;
}

} // namespace

int main(int argc, char **argv) {
  if (argc < 2)
    die("expected FBGEMM's folder");
  for (const char *library : {"sparse_async_cumsum", "py"})
    if (!dlopen(
            (std::string(argv[1]) + "/fbgemm_gpu_" + library + ".so").c_str(),
            RTLD_LAZY | RTLD_GLOBAL))
      die(dlerror());
  c10::SetCPUAllocator(new Allocator, 1);
  c10::InferenceMode inference;
  check(serrate_create_contexts(1, 0, &context));
  int cores = static_cast<int>(serrate_thread_count(context));

  std::printf("| Case | Time (µs) | Time / copy | Reused, 1 thread | Reused, "
              "%d threads | Fresh, 1 thread | Fresh, %d threads |\n"
              "| --- | --: | --: | --: | --: | --: | --: |\n",
              cores, cores);
  double logSums[4] = {};
  int count = 0;
  for (const Case &one : cases()) {
    if (argc > 2 && one.name.find(argv[2]) == std::string::npos)
      continue;
    at::manual_seed(1);
    Contest contest = one.make();
    if (!contest.serrate().equal(contest.fbgemm()))
      die("the results differ on " + one.name);
    std::printf("| %s |", one.name.c_str());
    for (int column = 0; column < 4; ++column) {
      Allocator::reuses = column < 2;
      int threads = column % 2 == 0 ? 1 : cores;
      at::set_num_threads(threads);
      serrate_set_thread_count(context, threads);
      std::vector<Call> calls{contest.serrate, contest.fbgemm};
      if (column == 0)
        calls.push_back(plainCopy(contest.serrate()));
      std::vector<double> times = race(calls);
      if (column == 0)
        std::printf(" %.*f | %.2f |", times[0] < 10 ? 2 : 0, times[0],
                    times[0] / times[2]);
      std::printf(" %.1f |", times[1] / times[0]);
      logSums[column] += std::log(times[1] / times[0]);
      calls.clear();
      Allocator::releaseKept();
    }
    std::printf("\n");
    std::fflush(stdout);
    ++count;
  }
  if (count == 0)
    die("no case has that name");
  std::printf("| **Geometric mean** | | |");
  for (double logSum : logSums)
    std::printf(" **%.1f** |", std::exp(logSum / count));
  std::printf("\n");
  serrate_destroy_context(context);
}
