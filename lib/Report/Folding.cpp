//===- Folding.cpp - One row for the layers of a model --------------------===//

#include "Report/Folding.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace serrate::report {

/// A longer list of runs shows its first ones and its last.
static constexpr size_t maxRuns = 4;

bool hasNames(const Plan &plan) {
  return any_of(plan.arguments,
                [](const PlannedValue &each) { return !each.name.empty(); }) ||
         any_of(plan.collectives, [](const PlannedCollective &each) {
           return !each.module.empty();
         });
}

static StringRef takeWords(StringRef &text) {
  StringRef words = text.take_until(isDigit);
  text = text.drop_front(words.size());
  return words;
}

static StringRef takeNumber(StringRef &text) {
  StringRef number = text.take_while(isDigit);
  text = text.drop_front(number.size());
  return number;
}

std::string maskNumbers(StringRef text) {
  std::string mask;
  while (!text.empty()) {
    mask += takeWords(text);
    mask += takeNumber(text).empty() ? "" : "0";
  }
  return mask;
}

static bool follows(StringRef previous, StringRef next) {
  uint64_t first = 0, second = 0;
  return to_integer(previous, first, 10) && to_integer(next, second, 10) &&
         first + 1 == second;
}

/// `7`, `{0..79}` or `{1,4..6}`.
static std::string listNumbers(SmallVector<StringRef> numbers) {
  sort(numbers, [](StringRef a, StringRef b) {
    return std::pair(a.size(), a) < std::pair(b.size(), b);
  });
  numbers.erase(llvm::unique(numbers), numbers.end());
  if (numbers.size() == 1)
    return numbers.front().str();

  SmallVector<std::string> runs;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() &&
           follows(numbers[last], numbers[last + 1]))
      ++last;
    runs.push_back(numbers[first].str());
    if (last > first)
      runs.back() += (last == first + 1 ? "," : "..") + numbers[last].str();
  }
  if (runs.size() > maxRuns) {
    runs.erase(runs.begin() + maxRuns, runs.end() - 1);
    runs[maxRuns - 1] = "...";
  }
  return "{" + join(runs, ",") + "}";
}

std::string foldNumbers(ArrayRef<StringRef> texts) {
  SmallVector<StringRef> rests(texts);
  std::string folded;
  while (!rests.front().empty()) {
    StringRef words;
    SmallVector<StringRef> numbers;
    for (StringRef &rest : rests) {
      words = takeWords(rest);
      numbers.push_back(takeNumber(rest));
    }
    folded += words;
    folded += listNumbers(std::move(numbers));
  }
  return folded;
}

std::vector<std::vector<size_t>>
groupRows(size_t count, bool folds, function_ref<std::string(size_t)> getKey) {
  std::vector<std::vector<size_t>> groups;
  StringMap<size_t> positions;
  for (size_t row : seq(count)) {
    size_t position = groups.size();
    if (folds && count > maxUnfoldedRows)
      position = positions.try_emplace(getKey(row), position).first->second;
    if (position == groups.size())
      groups.emplace_back();
    groups[position].push_back(row);
  }
  return groups;
}

static PlannedCollective addUp(const Plan &plan, ArrayRef<size_t> members) {
  PlannedCollective total = plan.collectives[members.front()];
  SmallVector<StringRef> modules, reasons;
  for (size_t member : members) {
    const PlannedCollective &each = plan.collectives[member];
    modules.push_back(each.module);
    reasons.push_back(each.reason);
  }
  total.module = foldNumbers(modules);
  total.reason = foldNumbers(reasons);
  auto times = static_cast<int64_t>(members.size());
  if (total.count)
    total.count = checkedMul(*total.count, times);
  for (size_t member : members.drop_front())
    total.communication += plan.collectives[member].communication;
  return total;
}

std::vector<CollectiveGroup> groupCollectives(const Plan &plan, bool folds,
                                              bool keepsPhases) {
  bool isNamed = hasNames(plan);
  auto getKey = [&](size_t row) -> std::string {
    const PlannedCollective &each = plan.collectives[row];
    return formatv(
        "{0}\n{1}\n{2}\n{3}\n{4:F6}\n{5}\n{6}\n{7}\n{8}", each.kind,
        join(each.axes, "\n"), join(each.types, ","), each.count.value_or(-1),
        each.communication.expectedBytesSent.value_or(-1),
        isNamed ? each.location : "", maskNumbers(each.module),
        maskNumbers(each.reason), keepsPhases ? getPhaseName(each.phase) : "");
  };
  std::vector<CollectiveGroup> groups;
  for (auto &members : groupRows(plan.collectives.size(), folds, getKey))
    groups.push_back({addUp(plan, members), std::move(members)});
  return groups;
}

/// `layers.*.weight` for `layers.7.weight`.
static std::string toGlob(StringRef name) {
  if (name.find_first_of("*?[") != StringRef::npos)
    return name.str();
  SmallVector<StringRef> parts;
  name.split(parts, '.');
  for (StringRef &part : drop_begin(parts))
    if (!part.empty() && all_of(part, isDigit))
      part = "*";
  return join(parts, ".");
}

std::vector<std::pair<std::string, std::string>>
listPlacements(const Plan &plan) {
  std::vector<std::pair<std::string, std::string>> each, keys;
  // The importers' own arguments have no name that a key could match, and a
  // jagged cut follows from the placement of its lengths.
  for (auto [index, value] : enumerate(plan.arguments))
    if (!value.shape.empty() && value.name != "constant" &&
        !StringRef(value.sharding).contains(" by "))
      each.emplace_back(value.name.empty() ? "arg" + utostr(index) : value.name,
                        value.sharding);
  for (ArrayRef<size_t> members :
       groupRows(each.size(), /*folds=*/true,
                 [&](size_t row) { return toGlob(each[row].first); })) {
    // The most common sharding gets the glob, and the others their names.
    StringMap<size_t> counts;
    const auto *common = &each[members.front()];
    for (size_t row : members)
      if (size_t count = ++counts[each[row].second];
          count > counts[common->second])
        common = &each[row];
    bool hasGlob = counts[common->second] > 1;
    if (hasGlob)
      keys.emplace_back(toGlob(common->first), common->second);
    for (size_t row : members)
      if (!hasGlob || each[row].second != common->second)
        keys.push_back(each[row]);
  }
  return keys;
}

} // namespace serrate::report
