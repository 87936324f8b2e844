//===- FitMemory.cpp - A peak below the memory limit ----------------------===//

#include "Transforms/FitMemory.h"

#include "IR/Target.h"
#include "Transforms/Gaps.h"
#include "Transforms/Occupancy.h"
#include "Transforms/RewritePass.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace serrate {

#define GEN_PASS_DEF_FITMEMORYPASS
#include "serrate/Passes.h.inc"

/// Takes gaps at the peak until all `usages` are within the limit, or as near
/// as they get. Then it gives back those that the others have made needless.
static std::vector<Gap> chooseGaps(std::vector<Gap> gaps,
                                   std::vector<double> usages, double limit) {
  // A long gap is likely to serve at the next peak too.
  llvm::sort(gaps, [](const Gap &a, const Gap &b) {
    return std::tuple(a.effort, b.to - b.from, a.from, a.remakes[0].maker) <
           std::tuple(b.effort, a.to - a.from, b.from, b.remakes[0].maker);
  });
  auto within = [&](const Gap &gap) {
    return MutableArrayRef(usages).slice(gap.from + 1, gap.to - gap.from - 1);
  };
  auto change = [&](const Gap &gap, double sign) {
    for (double &usage : within(gap))
      usage += sign * gap.bytes;
  };
  std::vector<bool> isTaken(gaps.size());
  for (size_t peak = 0;
       usages[peak = llvm::max_element(usages) - usages.begin()] > limit;) {
    for (size_t at = 0; at < gaps.size() && usages[peak] > limit; ++at)
      if (!isTaken[at] && gaps[at].from < peak && peak < gaps[at].to) {
        isTaken[at] = true;
        change(gaps[at], -1);
      }
    limit = std::max(limit, usages[peak]);
  }
  std::vector<Gap> taken;
  for (size_t at = gaps.size(); at-- > 0;) {
    if (isTaken[at] &&
        *llvm::max_element(within(gaps[at])) + gaps[at].bytes <= limit)
      change(gaps[at], 1);
    else if (isTaken[at])
      taken.push_back(std::move(gaps[at]));
  }
  return taken;
}

static std::string describeExcess(const Occupancy &now, double limit) {
  constexpr size_t maxListed = 3;
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "the program does not fit the memory limit of " << formatBytes(limit)
     << "; the least that was found is " << formatBytes(now.peak.value_or(0))
     << " on a device. Of that, the arguments take "
     << formatBytes(now.argumentBytes);
  auto live = now.trace.liveAtPeak;
  for (size_t at = 0; at < maxListed && !live.empty(); ++at) {
    auto largest = llvm::max_element(live, llvm::less_second());
    auto entry = *largest;
    live.erase(largest);
    os << (at == 0 ? ", and the largest other tensors are " : ", ")
       << formatBytes(entry.second) << " for " << entry.first->getName();
    if (entry.first->getNumResults() == 1)
      os << " of " << entry.first->getResult(0).getType();
    if (auto place = entry.first->getLoc()->findInstanceOf<FileLineColLoc>())
      os << " at " << llvm::sys::path::filename(place.getFilename()) << ':'
         << place.getLine();
  }
  return text;
}

MemoryFit fitMemory(func::FuncOp function, double limit) {
  // A gap's gain is an estimate, and what is made again may have gaps itself.
  constexpr int maxRounds = 12, patience = 2;
  double least = std::numeric_limits<double>::infinity();
  MemoryFit fit;
  for (int round = 0, lastGain = 0;
       round < maxRounds && round - lastGain <= patience; ++round) {
    Occupancy now(function);
    if (!now.peak)
      return {fit.changes,
              "a memory limit needs to know every size, but some depend on "
              "the data, or have no example shape"};
    if (*now.peak <= limit)
      return {fit.changes, {}};
    if (*now.peak < least) {
      std::tie(least, lastGain) = std::pair(*now.peak, round);
      fit.problem = describeExcess(now, limit);
    }
    if (!function.getBody().hasOneBlock())
      break;
    GapRemaker remaker(function.front(), now.storage, now.sizes);
    std::vector<double> usages(remaker.countOps());
    for (auto [op, bytes] : now.trace.steps)
      if (op)
        usages[remaker.numberOf(op)] = now.argumentBytes + bytes;
    std::vector<Gap> gaps =
        chooseGaps(remaker.findGaps(), std::move(usages), limit);
    if (gaps.empty())
      break;
    remaker.remake(gaps);
    fit.changes += gaps.size();
  }
  return fit;
}

namespace {

struct FitMemoryPass : impl::FitMemoryPassBase<FitMemoryPass> {
  LogicalResult rewrite() override {
    auto given = getOption<StringAttr>(getOperation(), "memory_limit");
    if (!given)
      return success();
    llvm::Expected<double> limit = parseMemoryLimit(given);
    if (!limit)
      return emitError(getOperation().getLoc()) << toString(limit.takeError());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!function.isPublic() || function.isExternal())
        continue;
      MemoryFit fit = fitMemory(function, *limit);
      noteChanges(fit.changes);
      if (!fit.problem.empty())
        return emitError(function.getLoc()) << fit.problem;
    }
    return success();
  }
};

} // namespace
} // namespace serrate
