//===- HostHardware.cpp - How fast this machine is ------------------------===//

#include "Execution/HostHardware.h"

#include "Execution/ThreadTeam.h"
#include "Runtime/Context.h"

#include <cstring>
#include <ctime>

#include <unistd.h>

// A runtime that is built without BLAS lacks it.
#pragma weak serrate_cpu_gemm

using namespace serrate;

namespace {

/// What one core does in a second while the others are busy too, since cores
/// share arithmetic units, caches and power.
struct CoreRates {
  double flops = 0;
  double elementwiseFlops = 0;
  double bytes = 0;
};

/// Each timed core needs 20 MB, and this many show how a machine scales.
constexpr int64_t maxTimedCores = 16;

/// The fastest of many runs, in processor time. Other programs can only slow a
/// run down, by taking the caches or the core's other thread.
double timeOnCore(llvm::function_ref<void()> work) {
  auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) +
           static_cast<double>(time.tv_nsec) * 1e-9;
  };
  constexpr double secondsOfRuns = 0.08;
  double fastest = HUGE_VAL, begin = now();
  for (double start = begin; start - begin < secondsOfRuns; start = now()) {
    work();
    fastest = std::min(fastest, now() - start);
  }
  return fastest;
}

/// A rate that can't be measured is 0.
CoreRates timeCore() {
  if (&serrate_cpu_gemm == nullptr)
    return {};
  constexpr int64_t edge = 512, copiedFloats = 2 << 20;
  std::vector<float> from(copiedFloats, 1), to(copiedFloats);
  double copying = timeOnCore(
      [&] { std::memcpy(to.data(), from.data(), sizeof(float) * to.size()); });

  // An operation of a vectorised loop takes about as long as copying an element
  // that is in the cache. The C library has a copy for each vector width.
  constexpr int64_t cachedFloats = 32 << 10, passes = 64;
  double perElement = timeOnCore([&] {
                        for (int64_t pass = 0; pass < passes; ++pass)
                          std::memcpy(to.data(), &from[pass % 2 * 16],
                                      sizeof(float) * cachedFloats);
                      }) /
                      (passes * cachedFloats);

  SerrateContext context;
  const int64_t square[] = {edge, edge, edge, edge, 1, edge, 1, edge, 1, 0};
  double multiplying = timeOnCore([&] {
    serrate_cpu_gemm(&context, SERRATE_F32, square, from.data(),
                     &from[edge * edge], to.data(), /*accumulate=*/0);
  });
  if (context.status != SERRATE_OK ||
      std::min({copying, perElement, multiplying}) <= 0)
    return {};
  // The cost model adds the packing by itself.
  multiplying -= std::min(multiplying / 2,
                          3.0 * edge * edge * hostPackingFlops * perElement);
  return {2.0 * edge * edge * edge / multiplying, 1 / perElement,
          2.0 * sizeof(float) * copiedFloats / copying};
}

CoreRates timeCores(int64_t count) {
  std::vector<CoreRates> rates(count);
  auto team = ThreadTeam::start(count);
  if (!team) {
    llvm::consumeError(team.takeError());
    return timeCore();
  }
  (*team)->run([&](size_t core) { rates[core] = timeCore(); });
  CoreRates mean;
  for (CoreRates each : rates) {
    mean.flops += each.flops / static_cast<double>(count);
    mean.elementwiseFlops += each.elementwiseFlops / static_cast<double>(count);
    mean.bytes += each.bytes / static_cast<double>(count);
  }
  return mean;
}

} // namespace

Hardware serrate::measureHost(Hardware host, int64_t devices) {
  int64_t cores = runtime::getThreadsPerDevice(1);
  int64_t timed = std::min(cores, maxTimedCores);
  static const CoreRates core = timeCores(timed);
  if (core.flops == 0) {
    host.name = "a typical host, since this one could not be measured";
    return host;
  }

  // A device has whole cores, or else takes turns on them.
  double share =
      devices <= cores
          ? static_cast<double>(runtime::getThreadsPerDevice(devices))
          : static_cast<double>(cores) / static_cast<double>(devices);
  double flops = core.flops * share;
  double bandwidth =
      core.bytes * std::min(share, static_cast<double>(timed) /
                                       static_cast<double>(devices));

  // The other rates keep the proportions that they have in the fixed figures.
  double arithmeticScale = flops / host.flops.at("f32");
  for (double &rate : llvm::make_second_range(host.flops))
    rate *= arithmeticScale;
  host.elementwiseFlops = core.elementwiseFlops * share;
  host.network.front().bandwidth *= bandwidth / host.memoryBandwidth;
  host.memoryBandwidth = bandwidth;
  host.memorySize = std::floor(static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
                               static_cast<double>(sysconf(_SC_PAGESIZE)) /
                               static_cast<double>(devices));
  return host;
}
