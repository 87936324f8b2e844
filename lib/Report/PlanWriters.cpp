//===- PlanWriters.cpp - The plan as text and as JSON ---------------------===//

#include "Report/Folding.h"
#include "Report/Json.h"
#include "Report/Table.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace llvm;

namespace serrate::report {

/// Longer lists of collectives are followed by their totals by kind.
static constexpr size_t maxCollectivesWithoutSummary = 8;

/// "1,234,567"
static std::string withCommas(Figure figure) {
  if (!figure)
    return "?";
  std::string text = formatv("{0:F0}", *figure);
  for (size_t at = text.size(); at > 3; at -= 3)
    text.insert(at - 3, ",");
  return text;
}

static std::string timeText(Figure seconds) {
  return seconds ? formatSeconds(*seconds) : "?";
}

/// "(1.2 MiB)"; nothing if the number is short enough as it is.
static std::string rounded(Figure figure, double base, StringRef unit) {
  if (!figure)
    return "depends on the inputs";
  StringRef prefixes = "KMGTPE";
  double scaled = *figure / base;
  if (scaled < 1)
    return "";
  for (; scaled >= base && prefixes.size() > 1; scaled /= base)
    prefixes = prefixes.drop_front();
  return formatv("({0:F1} {1}{2})", scaled, prefixes.front(), unit);
}

/// Keeps the user's names on one line, and out of the terminal's controls.
static std::string printable(StringRef text) {
  std::string clean = text.str();
  for (char &c : clean)
    if (isASCII(c) && !isPrint(c))
      c = ' ';
  return clean;
}

static std::string shapeText(const Shape &shape, StringRef elementType) {
  std::string text;
  for (std::optional<int64_t> size : shape)
    text += (size ? itostr(*size) : "?") + "x";
  return text + elementType.str();
}

static std::string axesText(const PlannedCollective &collective) {
  return printable("{" + join(collective.axes, ", ") + "}");
}

static std::string resultText(const PlannedCollective &collective) {
  if (collective.types.size() != 1)
    return formatv("{0} tensors", collective.types.size());
  StringRef type = collective.types.front();
  return printable(type.drop_front(strlen("tensor<")).drop_back());
}

static void addValues(StringRef prefix, ArrayRef<PlannedValue> values,
                      bool folds, Table &table) {
  std::vector<std::vector<std::string>> rows;
  for (auto [index, value] : enumerate(values))
    rows.push_back({value.name.empty() ? (prefix + Twine(index)).str()
                                       : printable(value.name),
                    shapeText(value.shape, value.elementType),
                    printable(value.sharding),
                    shapeText(value.localShape, value.elementType) +
                        (value.isEstimate ? " if evenly filled" : "")});
  auto getKey = [&](size_t row) {
    return maskNumbers(rows[row].front()) + "\n" +
           join(drop_begin(rows[row]), "\n");
  };
  for (ArrayRef<size_t> members : groupRows(rows.size(), folds, getKey)) {
    std::vector<std::string> cells = rows[members.front()];
    cells.front() = foldNumbers(map_to_vector(
        members, [&](size_t row) -> StringRef { return rows[row].front(); }));
    table.addRow(std::move(cells));
  }
}

static void writeSignature(const Plan &plan, raw_ostream &os) {
  Table table({{"value"}, {"type"}, {"sharding"}, {"largest shard"}});
  addValues("arg", plan.arguments, hasNames(plan), table);
  addValues("result", plan.results, hasNames(plan), table);
  table.print(os);
}

static void writeCollectives(const Plan &plan, raw_ostream &os) {
  bool hasModules = any_of(plan.collectives, [](const PlannedCollective &each) {
    return !each.module.empty();
  });
  std::vector<Table::TextColumn> columns = {
      {"#", true},     {"collective"},       {"axes"},    {"result"},
      {"times", true}, {"bytes sent", true}, {"location"}};
  if (hasModules)
    columns.insert(columns.end() - 1, {"module"});
  Table table(std::move(columns));
  std::vector<CollectiveGroup> groups = groupCollectives(plan, hasNames(plan));
  for (auto [index, group] : enumerate(groups)) {
    const PlannedCollective &each = group.total;
    std::vector<std::string> cells = {utostr(index + 1),
                                      each.kind,
                                      axesText(each),
                                      resultText(each),
                                      each.count ? itostr(*each.count) : "?",
                                      withCommas(each.communication.bytesSent),
                                      printable(each.location)};
    if (hasModules)
      cells.insert(cells.end() - 1, printable(each.module));
    table.addRow(std::move(cells), printable(each.reason));
  }
  table.print(os);
}

static void writeRemarks(const Plan &plan, raw_ostream &os) {
  auto getLine = [&](size_t row) {
    const Remark &remark = plan.remarks[row];
    return printable(remark.location) +
           ": remark: " + printable(remark.message);
  };
  for (ArrayRef<size_t> members :
       groupRows(plan.remarks.size(), hasNames(plan), getLine)) {
    os << "\n" << getLine(members.front());
    if (members.size() > 1)
      os << " (" << members.size() << " times)";
  }
  os << (plan.remarks.empty() ? "\n" : "\n\n");
}

static void writePlacements(const Plan &plan, raw_ostream &os) {
  os << "placements = {\n";
  for (const auto &[key, sharding] : listPlacements(plan))
    os << "    " << jsonText(key) << ": " << jsonText(sharding) << ",\n";
  os << "}\n\n";
}

static void writeSummary(const Plan &plan, raw_ostream &os) {
  struct Total {
    size_t ops = 0;
    Communication communication;
  };
  std::map<std::pair<std::string, std::string>, Total> totals;
  for (const PlannedCollective &each : plan.collectives) {
    auto &[ops, communication] = totals[{each.kind, axesText(each)}];
    ++ops;
    communication += each.communication;
  }
  Table table({{"collective"}, {"axes"}, {"ops", true}, {"bytes sent", true}});
  for (const auto &[key, total] : totals)
    table.addRow({key.first, key.second, utostr(total.ops),
                  withCommas(total.communication.bytesSent)});
  table.print(os);
}

static void writeTotals(const Plan &plan, raw_ostream &os) {
  auto [sent, expected, communicating] = plan.communication;
  Table totals({{"On the busiest device:"}, {"", true}, {""}});
  totals.addRow({"  bytes sent", withCommas(sent), rounded(sent, 1024, "iB")});
  if (!sent && expected)
    totals.addRow({"    if evenly filled", withCommas(expected),
                   rounded(expected, 1024, "iB")});
  totals.addRow({"  contraction flops", withCommas(plan.contractionFlops),
                 rounded(plan.contractionFlops, 1000, "flop")});
  if (plan.contractionFlops && plan.paddedFlops > plan.contractionFlops) {
    Figure saved = *plan.paddedFlops - *plan.contractionFlops;
    totals.addRow({"    saved on padding", withCommas(saved),
                   rounded(saved, 1000, "flop")});
  }
  totals.addRow({"  peak bytes", withCommas(plan.peakBytes),
                 rounded(plan.peakBytes, 1024, "iB")});
  if (plan.expectedPeakBytes != plan.peakBytes)
    totals.addRow({"    if evenly filled", withCommas(plan.expectedPeakBytes),
                   rounded(plan.expectedPeakBytes, 1024, "iB")});
  totals.print(os);

  std::string hardware = printable(plan.hardware.name);
  os << "\nEstimated time on " << hardware << ": ";
  if (plan.seconds)
    os << timeText(plan.seconds) << " (" << timeText(plan.computeSeconds)
       << " computing, " << timeText(communicating) << " communicating"
       << (plan.hiddenSeconds > 0
               ? ", " + timeText(plan.hiddenSeconds) + " of them at once"
               : "")
       << ")\n";
  else
    os << "depends on the inputs\n";
  if (plan.peakBytes > plan.hardware.memorySize)
    os << "The peak is more than the " << withCommas(plan.hardware.memorySize)
       << " bytes that a device has on " << hardware << ".\n";
}

void writeText(const Plan &plan, raw_ostream &os) {
  int64_t devices = 1;
  SmallVector<std::string> axes;
  for (auto [name, size] : zip_equal(plan.axisNames, plan.axisSizes)) {
    axes.push_back(printable(name) + " = " + itostr(size));
    devices *= size;
  }
  os << devices << (devices == 1 ? " device" : " devices")
     << (axes.empty() ? "" : ": ") << join(axes, ", ") << "\n";
  if (plan.isAtExampleShapes)
    os << "Sizes are dynamic; this plan is for the example inputs.\n";
  os << "\n";
  writeSignature(plan, os);

  os << "\n";
  if (plan.collectives.empty())
    os << "No collectives.\n";
  else
    writeCollectives(plan, os);
  if (plan.collectives.size() > maxCollectivesWithoutSummary)
    writeSummary(plan, os << "\n");

  writeRemarks(plan, os);
  if (plan.isSearched)
    writePlacements(plan, os);
  writeTotals(plan, os);
}

static json::Value textOrNull(StringRef text) {
  return text.empty() ? nullptr : jsonText(text);
}

static json::Value toJson(ArrayRef<std::string> texts) {
  return json::Array(map_range(texts, jsonText));
}

static void writeValues(StringRef key, ArrayRef<PlannedValue> values,
                        bool haveNames, json::OStream &json) {
  json.attributeArray(key, [&] {
    for (const PlannedValue &value : values)
      json.object([&] {
        json.attribute("element_type", jsonText(value.elementType));
        json.attribute("shape", value.shape);
        json.attribute("sharding", jsonText(value.sharding));
        json.attribute("local_shape", value.localShape);
        if (haveNames)
          json.attribute("name", textOrNull(value.name));
      });
  });
}

static void writeCollective(const PlannedCollective &collective,
                            json::OStream &json) {
  json.object([&] {
    json.attribute("kind", collective.kind);
    json.attribute("axes", toJson(collective.axes));
    json.attribute("group_size", collective.groupSize);
    json.attribute("types", toJson(collective.types));
    json.attribute("count", json::toJSON(collective.count));
    json.attribute("bytes_sent",
                   jsonFigure(collective.communication.bytesSent));
    json.attribute("location", jsonText(collective.location));
    json.attribute("reason", jsonText(collective.reason));
    json.attribute("module", textOrNull(collective.module));
    json.attribute("phase", textOrNull(getPhaseName(collective.phase)));
    json.attribute("expected_bytes_sent",
                   jsonFigure(collective.communication.expectedBytesSent));
    json.attribute("seconds", json::toJSON(collective.communication.seconds));
  });
}

void writeJson(const Plan &plan, raw_ostream &os) {
  json::OStream json(os);
  json.object([&] {
    json.attribute("version", jsonVersion);
    json.attribute("bytes_sent", jsonFigure(plan.communication.bytesSent));
    json.attribute("contraction_flops", jsonFigure(plan.contractionFlops));
    json.attribute("peak_bytes", jsonFigure(plan.peakBytes));
    writeMesh(plan.axisNames, plan.axisSizes, json);
    writeValues("arguments", plan.arguments, /*haveNames=*/true, json);
    writeValues("results", plan.results, /*haveNames=*/false, json);
    json.attributeArray("collectives", [&] {
      for (const PlannedCollective &collective : plan.collectives)
        writeCollective(collective, json);
    });
    json.attributeArray("remarks", [&] {
      for (const Remark &remark : plan.remarks)
        json.value(json::Object{{"location", jsonText(remark.location)},
                                {"message", jsonText(remark.message)}});
    });
    json.attribute("at_example_shapes", plan.isAtExampleShapes);
    json.attribute("expected_bytes_sent",
                   jsonFigure(plan.communication.expectedBytesSent));
    json.attribute("expected_peak_bytes", jsonFigure(plan.expectedPeakBytes));
    json.attribute("seconds", json::toJSON(plan.seconds));
    json.attribute("compute_seconds", json::toJSON(plan.computeSeconds));
    json.attribute("communication_seconds",
                   json::toJSON(plan.communication.seconds));
    json.attribute("hardware", plan.hardware.toJson());
    json.attribute("padded_contraction_flops", jsonFigure(plan.paddedFlops));
    json.attribute("hidden_seconds", json::toJSON(plan.hiddenSeconds));
    json.attributeObject("placements", [&] {
      for (const auto &[key, sharding] : listPlacements(plan))
        json.attribute(json::fixUTF8(key), jsonText(sharding));
    });
  });
  os << "\n";
}

} // namespace serrate::report
