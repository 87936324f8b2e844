//===- RunReport.cpp - What `serrate run` prints --------------------------===//

#include "Execution/RunReport.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <cmath>
#include <numeric>

using namespace llvm;
using namespace serrate;

static std::string getName(const JaggedDimension &dim) {
  return (dim.isResult ? "result" : "arg") + std::to_string(dim.index);
}

static std::string formatSeconds(double seconds) {
  return seconds < 1 ? formatv("{0:f3} ms", seconds * 1e3).str()
                     : formatv("{0:f3} s", seconds).str();
}

static void writeResult(raw_ostream &os, size_t index, const Array &result) {
  constexpr int64_t shown = 6;
  os << "result" << index << ": " << result.getType().toString();
  for (int64_t position = 0; position < std::min(result.size(), shown);
       ++position) {
    os << (position == 0 ? " = " : ", ");
    if (result.getType().element <= SERRATE_BF16)
      os << format("%.4g", result.getNumber(position));
    else
      os << result.formatElement(position);
  }
  os << (result.size() > shown ? ", ...\n" : "\n");
}

/// One line for each cut, however many tensors share it.
static void writeTokens(raw_ostream &os, ArrayRef<JaggedDimension> dims,
                        ArrayRef<std::vector<int64_t>> tokens) {
  constexpr size_t shown = 32;
  std::vector<std::tuple<StringRef, ArrayRef<int64_t>, std::string>> lines;
  for (auto [dim, sizes] : zip(dims, tokens)) {
    auto line = find_if(lines, [&](const auto &known) {
      return std::get<0>(known) == dim.rows &&
             std::get<1>(known) == ArrayRef(sizes);
    });
    if (line == lines.end())
      lines.emplace_back(dim.rows, sizes, getName(dim));
    else
      std::get<2>(*line) += ", " + getName(dim);
  }
  for (const auto &[rows, sizes, names] : lines) {
    printEscapedString(rows, os << "Tokens of ");
    os << " (" << names << ") per device: ";
    interleave(sizes.take_front(shown), os, " ");
    os << (sizes.size() > shown ? " ..." : "");
    double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
    if (total > 0)
      os << formatv("; the most is {0:f2}x the mean",
                    *max_element(sizes) * (sizes.size() / total));
    os << "\n";
  }
}

static void writeProfile(raw_ostream &os, ArrayRef<OpTime> profile) {
  constexpr size_t shown = 25;
  double total = 0, rest = 0;
  for (auto [rank, time] : enumerate(profile)) {
    total += time.seconds;
    rest += rank < shown ? 0 : time.seconds;
  }
  auto writeRow = [&](double seconds, StringRef op, StringRef location) {
    os << formatv("{0,12} {1,6:P1}  {2,-26} {3}\n", formatSeconds(seconds),
                  total > 0 ? seconds / total : 0, op, location);
  };
  os << "Time by op, with the elementwise ops that are fused into it:\n";
  for (const OpTime &time : profile.take_front(shown))
    writeRow(time.seconds, time.op, time.location);
  if (profile.size() > shown)
    writeRow(rest, std::to_string(profile.size() - shown) + " more",
             "(see --json)");
}

void RunReport::writeText(raw_ostream &os) const {
  int64_t devices = interface.signature.deviceCount;
  os << "Ran " << interface.function << " on " << devices
     << (devices == 1 ? " device" : " devices");
  if (seed && !interface.arguments.empty())
    os << ", with inputs from seed " << *seed;
  os << ".\n";
  for (auto [index, result] : enumerate(execution.results))
    writeResult(os, index, result);
  writeTokens(os, interface.jaggedDimensions, execution.tokens);
  os << "Bytes sent by the busiest device: "
     << format("%.0f", execution.bytesSent) << "\n";
  os << "Time: " << formatSeconds(execution.seconds);
  if (repeat > 1)
    os << " (median of " << repeat << ")";
  os << ", after compiling for " << formatSeconds(compileSeconds) << "\n";
  if (!execution.profile.empty())
    writeProfile(os, execution.profile);
  if (matchesExpected == true)
    os << "The results match the expected ones.\n";
  if (matchesUnsharded == true)
    os << "The results match the unsharded program's.\n";
}

/// A whole number is written without an exponent.
static json::Value toJson(double number) {
  return number == std::floor(number) && number < 0x1p63
             ? json::Value(static_cast<int64_t>(number))
             : json::Value(number);
}

void RunReport::writeJson(raw_ostream &os) const {
  json::OStream json(os, 2);
  json.object([&] {
    json.attribute("version", 1);
    json.attribute("devices", interface.signature.deviceCount);
    json.attribute("bytes_sent", toJson(execution.bytesSent));
    json.attribute("contraction_flops", toJson(execution.contractionFlops));
    json.attribute("seconds", execution.seconds);
    json.attribute("compile_seconds", compileSeconds);
    json.attribute("peak_bytes", execution.peakBytes);
    if (!execution.profile.empty())
      json.attributeArray("profile", [&] {
        for (const OpTime &time : execution.profile)
          json.value(
              json::Object{{"op", time.op},
                           {"location", json::isUTF8(time.location)
                                            ? time.location
                                            : json::fixUTF8(time.location)},
                           {"seconds", time.seconds}});
      });
    json.attribute("repeat", repeat);
    json.attribute("seed", seed);
    json.attribute("matches_expected", matchesExpected);
    json.attribute("matches_unsharded", matchesUnsharded);
    json.attributeArray("tokens", [&] {
      for (auto [dim, sizes] :
           zip(interface.jaggedDimensions, execution.tokens))
        json.value(json::Object{{"name", getName(dim)},
                                {"dimension", dim.dimension},
                                {"rows", json::isUTF8(dim.rows)
                                             ? dim.rows
                                             : json::fixUTF8(dim.rows)},
                                {"per_device", sizes}});
    });
  });
  os << "\n";
}
