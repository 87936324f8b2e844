//===- PlanWriters.cpp - The plan as text and as JSON ---------------------===//

#include "Report/Json.h"
#include "Report/Plan.h"
#include "Report/Table.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <map>

using namespace llvm;

namespace serrate::report {

/// Longer lists of collectives are followed by their totals by kind.
static constexpr size_t maxCollectivesWithoutSummary = 8;

static bool isWhole(double number) {
  return number == std::floor(number) && number < 0x1p63;
}

/// "1,234,567", with two decimals if it is not whole.
static std::string withCommas(Figure figure) {
  if (!figure)
    return "?";
  std::string text = formatv(isWhole(*figure) ? "{0:F0}" : "{0:F2}", *figure);
  for (size_t at = std::min(text.find('.'), text.size()); at > 3; at -= 3)
    text.insert(at - 3, ",");
  return text;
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

static void writeSignature(const Plan &plan, raw_ostream &os) {
  Table table({{"value"}, {"type"}, {"sharding"}, {"largest shard"}});
  auto addRows = [&](StringRef prefix, ArrayRef<PlannedValue> values) {
    for (auto [index, value] : enumerate(values))
      table.addRow({(prefix + Twine(index)).str(),
                    shapeText(value.shape, value.elementType),
                    printable(value.sharding),
                    shapeText(value.localShape, value.elementType) +
                        (value.isEstimate ? " if evenly filled" : "")});
  };
  addRows("arg", plan.arguments);
  addRows("result", plan.results);
  table.print(os);
}

static void writeCollectives(const Plan &plan, raw_ostream &os) {
  Table table({{"#", true},
               {"collective"},
               {"axes"},
               {"result"},
               {"times", true},
               {"bytes sent", true},
               {"location"}});
  for (auto [index, each] : enumerate(plan.collectives))
    table.addRow({utostr(index + 1), each.kind, axesText(each),
                  resultText(each), each.count ? itostr(*each.count) : "?",
                  withCommas(each.bytesSent), printable(each.location)},
                 printable(each.reason));
  table.print(os);
}

static void writeSummary(const Plan &plan, raw_ostream &os) {
  struct Total {
    size_t ops = 0;
    Figure bytes = 0;
  };
  std::map<std::pair<std::string, std::string>, Total> totals;
  for (const PlannedCollective &each : plan.collectives) {
    auto &[ops, bytes] = totals[{each.kind, axesText(each)}];
    ++ops;
    bytes = bytes && each.bytesSent ? Figure(*bytes + *each.bytesSent)
                                    : std::nullopt;
  }
  Table table({{"collective"}, {"axes"}, {"ops", true}, {"bytes sent", true}});
  for (const auto &[key, total] : totals)
    table.addRow(
        {key.first, key.second, utostr(total.ops), withCommas(total.bytes)});
  table.print(os);
}

void writeText(const Plan &plan, raw_ostream &os) {
  int64_t devices = 1;
  SmallVector<std::string> axes;
  for (auto [name, size] : zip_equal(plan.axisNames, plan.axisSizes)) {
    axes.push_back(printable(name) + " = " + itostr(size));
    devices *= size;
  }
  os << devices << (devices == 1 ? " device" : " devices")
     << (axes.empty() ? "" : ": ") << join(axes, ", ") << "\n\n";
  writeSignature(plan, os);

  os << "\n";
  if (plan.collectives.empty())
    os << "No collectives.\n";
  else
    writeCollectives(plan, os);
  if (plan.collectives.size() > maxCollectivesWithoutSummary)
    writeSummary(plan, os << "\n");

  for (const Remark &remark : plan.remarks)
    os << "\n"
       << printable(remark.location)
       << ": remark: " << printable(remark.message);
  os << (plan.remarks.empty() ? "\n" : "\n\n");

  Table totals({{"On the busiest device:"}, {"", true}, {""}});
  totals.addRow({"  bytes sent", withCommas(plan.bytesSent),
                 rounded(plan.bytesSent, 1024, "iB")});
  totals.addRow({"  contraction flops", withCommas(plan.contractionFlops),
                 rounded(plan.contractionFlops, 1000, "flop")});
  totals.addRow({"  peak bytes", withCommas(plan.peakBytes),
                 rounded(plan.peakBytes, 1024, "iB")});
  totals.print(os);
}

static json::Value toJson(Figure figure) {
  if (figure && isWhole(*figure))
    return static_cast<int64_t>(*figure);
  return figure && std::isfinite(*figure) ? json::Value(*figure) : nullptr;
}

static json::Value toJson(ArrayRef<std::string> texts) {
  return json::Array(map_range(texts, jsonText));
}

static void writeValues(StringRef key, ArrayRef<PlannedValue> values,
                        json::OStream &json) {
  json.attributeArray(key, [&] {
    for (const PlannedValue &value : values)
      json.object([&] {
        json.attribute("element_type", jsonText(value.elementType));
        json.attribute("shape", value.shape);
        json.attribute("sharding", jsonText(value.sharding));
        json.attribute("local_shape", value.localShape);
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
    json.attribute("bytes_sent", toJson(collective.bytesSent));
    json.attribute("location", jsonText(collective.location));
    json.attribute("reason", jsonText(collective.reason));
  });
}

void writeJson(const Plan &plan, raw_ostream &os) {
  json::OStream json(os);
  json.object([&] {
    json.attribute("version", jsonVersion);
    json.attribute("bytes_sent", toJson(plan.bytesSent));
    json.attribute("contraction_flops", toJson(plan.contractionFlops));
    json.attribute("peak_bytes", toJson(plan.peakBytes));
    writeMesh(plan.axisNames, plan.axisSizes, json);
    writeValues("arguments", plan.arguments, json);
    writeValues("results", plan.results, json);
    json.attributeArray("collectives", [&] {
      for (const PlannedCollective &collective : plan.collectives)
        writeCollective(collective, json);
    });
    json.attributeArray("remarks", [&] {
      for (const Remark &remark : plan.remarks)
        json.value(json::Object{{"location", jsonText(remark.location)},
                                {"message", jsonText(remark.message)}});
    });
  });
  os << "\n";
}

} // namespace serrate::report
