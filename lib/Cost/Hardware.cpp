//===- Hardware.cpp - How fast the devices and their network are ----------===//

#include "Cost/Hardware.h"

#include "Support/Files.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ScopedPrinter.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/YAMLParser.h"

#include <fstream>

using namespace llvm;

namespace serrate {

/// docs/hardware.md says where these figures come from.
static constexpr std::pair<StringLiteral, StringLiteral> builtIns[] = {
    {defaultHardwareName, R"({
      "flops": {"f64": 47e12, "f32": 47e12, "f16": 692e12, "bf16": 692e12,
                "f8": 1385e12, "i8": 1385e12},
      "elementwise_flops": 23e12, "launch_overhead": 7e-6,
      "memory": {"size": 85899345920, "bandwidth": 2.345e12},
      "network": [{"size": 8, "bandwidth": 320e9, "latency": 30e-6},
                  {"bandwidth": 50e9, "latency": 100e-6}]})"},
    {"a100", R"({
      "flops": {"f64": 13.7e12, "f32": 13.7e12, "f16": 218e12, "bf16": 218e12,
                "f8": 218e12, "i8": 437e12},
      "elementwise_flops": 6.8e12, "launch_overhead": 7e-6,
      "memory": {"size": 85899345920, "bandwidth": 1.427e12},
      "network": [{"size": 8, "bandwidth": 213e9, "latency": 30e-6},
                  {"bandwidth": 25e9, "latency": 100e-6}]})"},
    {hostHardwareName, R"({
      "flops": {"f64": 35e9, "f32": 70e9},
      "elementwise_flops": 7e9, "launch_overhead": 1e-6,
      "memory": {"size": 17179869184, "bandwidth": 8e9},
      "network": [{"bandwidth": 2.7e9, "latency": 10e-6}]})"}};

static constexpr size_t maxFileBytes = 1 << 16;

namespace {

/// LLVM's parser of JSON keeps the last of two equal keys, and forgets where a
/// value stood. Its parser of YAML, of which JSON is a part, does neither.
class HardwareReader {
public:
  explicit HardwareReader(StringRef text)
      : stream(text, sources, /*ShowColors=*/false) {
    sources.setDiagHandler(
        [](const SMDiagnostic &diagnostic, void *first) {
          if (auto &error = *static_cast<std::string *>(first); error.empty())
            error = formatv("line {0}: {1}", diagnostic.getLineNo(),
                            diagnostic.getMessage());
        },
        &error);
  }

  Expected<Hardware> read() {
    yaml::document_iterator document = stream.begin();
    readObject(
        document->getRoot(), "",
        {{"name", [&](JsonField at) { hardware.name = readText(at); }, false},
         {"flops", [&](JsonField at) { readFlops(at); }},
         {"elementwise_flops", into(hardware.elementwiseFlops), false},
         {"memory", [&](JsonField at) { readMemory(at); }},
         {"launch_overhead", into(hardware.launchOverhead)},
         {"network", [&](JsonField at) { readNetwork(at); }}});
    if (error.empty() && ++document != stream.end())
      error = "there is more text after the object";
    if (!error.empty())
      return createStringError(error);
    if (hardware.elementwiseFlops == 0)
      hardware.elementwiseFlops = hardware.flops.at("f32");
    return hardware;
  }

private:
  /// A value, and the way to it, such as `network[0].size`.
  struct JsonField {
    yaml::Node *node;
    std::string path;
  };
  struct Field {
    StringRef name;
    std::function<void(JsonField)> read;
    bool isRequired = true;
  };

  /// Only the first error counts, and reading stops at it.
  void fail(const JsonField &at, const Twine &problem) {
    std::string subject = at.path.empty() ? "it" : "'" + at.path + "'";
    if (error.empty())
      stream.printError(at.node, subject + " " + problem);
  }

  static StringRef getSpelling(yaml::Node *node) {
    if (auto *scalar = dyn_cast<yaml::ScalarNode>(node))
      return scalar->getRawValue().take_front(40).split('\n').first.rtrim();
    if (isa<yaml::MappingNode>(node))
      return "an object";
    return isa<yaml::SequenceNode>(node) ? "a list" : "empty";
  }

  std::string readText(const JsonField &at) {
    SmallString<32> storage;
    if (auto *scalar = dyn_cast<yaml::ScalarNode>(at.node))
      return json::fixUTF8(scalar->getValue(storage));
    fail(at, "must be a string, but is " + getSpelling(at.node));
    return "";
  }

  /// The bounds keep every estimate finite.
  double readNumber(const JsonField &at) {
    double number = 0;
    auto *scalar = dyn_cast<yaml::ScalarNode>(at.node);
    if (!scalar || !to_float(scalar->getRawValue().rtrim(), number) ||
        !(number >= 1e-30 && number <= 1e30))
      fail(at, "must be a positive number, from 1e-30 to 1e30, but is " +
                   getSpelling(at.node));
    return number;
  }

  std::function<void(JsonField)> into(double &number) {
    return [this, &number](const JsonField &at) { number = readNumber(at); };
  }

  void readObject(yaml::Node *node, const std::string &path,
                  ArrayRef<Field> fields) {
    auto names = map_range(fields, [](const Field &f) { return f.name; });
    auto *object = dyn_cast_if_present<yaml::MappingNode>(node);
    if (!object)
      return fail({node, path},
                  "must be an object with the fields " + join(names, ", "));
    std::string prefix = path.empty() ? "" : path + ".";
    StringSet<> seen;
    for (yaml::KeyValueNode &entry : *object) {
      if (!entry.getKey())
        return;
      std::string name = readText({entry.getKey(), prefix + "<name>"});
      JsonField at{entry.getKey(), prefix + name};
      const auto *field =
          find_if(fields, [&](const Field &f) { return f.name == name; });
      if (field == fields.end())
        fail(at, "is not a field; there are " + join(names, ", "));
      else if (!seen.insert(name).second)
        fail(at, "is given twice");
      else if (yaml::Node *value = entry.getValue(); value && error.empty())
        field->read({value, at.path});
      if (!error.empty())
        return;
    }
    for (const Field &field : fields)
      if (field.isRequired && !seen.contains(field.name))
        fail({node, prefix + field.name.str()}, "is missing");
  }

  void readFlops(const JsonField &at) {
    SmallVector<Field> fields;
    for (StringRef type :
         {"f64", "f32", "f16", "bf16", "f8", "i64", "i32", "i16", "i8"})
      fields.push_back({type,
                        [this, type](const JsonField &rate) {
                          hardware.flops[type.str()] = readNumber(rate);
                        },
                        type == "f32"});
    readObject(at.node, at.path, fields);
  }

  void readMemory(const JsonField &at) {
    readObject(at.node, at.path,
               {{"size", into(hardware.memorySize)},
                {"bandwidth", into(hardware.memoryBandwidth)}});
  }

  void readLevel(const JsonField &at) {
    std::vector<NetworkLevel> &levels = hardware.network;
    if (!levels.empty() && !levels.back().size)
      return fail({at.node, formatv("network[{0}].size", levels.size() - 1)},
                  "is missing; only the last level may leave it out");
    int64_t below = levels.empty() ? 0 : *levels.back().size;
    NetworkLevel &level = levels.emplace_back();
    auto readSize = [&](const JsonField &size) {
      double devices = readNumber(size);
      if (devices != std::floor(devices) || devices > 0x1p53 ||
          devices <= static_cast<double>(below))
        fail(size, formatv("must be a whole number of devices, more than {0}, "
                           "but is {1}",
                           below, getSpelling(size.node)));
      level.size = error.empty() ? static_cast<int64_t>(devices) : 0;
    };
    readObject(at.node, at.path,
               {{"size", readSize, false},
                {"bandwidth", into(level.bandwidth)},
                {"latency", into(level.latency)}});
  }

  void readNetwork(const JsonField &at) {
    if (auto *list = dyn_cast<yaml::SequenceNode>(at.node))
      for (yaml::Node &level : *list) {
        readLevel({&level, formatv("network[{0}]", hardware.network.size())});
        if (!error.empty())
          return;
      }
    if (hardware.network.empty())
      fail(at, "must be a list of one or more levels");
  }

  SourceMgr sources;
  yaml::Stream stream;
  std::string error;
  Hardware hardware;
};

} // namespace

static bool isObject(StringRef text) { return text.ltrim().starts_with("{"); }

static const std::pair<StringLiteral, StringLiteral> *
findBuiltIn(StringRef name) {
  const auto *found = find_if(
      builtIns, [&](auto each) { return name.equals_insensitive(each.first); });
  return found == std::end(builtIns) ? nullptr : found;
}

static Error refuseName(StringRef name) {
  return createStringError(
      formatv("there is no hardware '{0}'; name {1}, or a JSON file", name,
              join(make_first_range(builtIns), ", ")));
}

Expected<Hardware> Hardware::parse(StringRef text) {
  if (const auto *builtIn = findBuiltIn(text)) {
    Hardware hardware = cantFail(HardwareReader(builtIn->second).read());
    hardware.name = builtIn->first;
    return hardware;
  }
  if (!isObject(text))
    return refuseName(text);
  Expected<Hardware> hardware = HardwareReader(text).read();
  if (!hardware)
    return createStringError("in the hardware, " +
                             toString(hardware.takeError()));
  if (hardware->name.empty())
    hardware->name = "the given hardware";
  return hardware;
}

static Expected<Hardware> readFile(StringRef path) {
  // A pipe or a device has no size, and may have no end.
  std::string text(maxFileBytes + 1, '\0');
  errno = 0;
  std::ifstream file(path.str(), std::ios::binary);
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad())
    return errorCodeToError(errnoAsErrorCode());
  text.resize(file.gcount());
  if (text.size() > maxFileBytes)
    return createStringError("it is larger than 64 KiB");
  Expected<Hardware> hardware =
      HardwareReader(
          dropByteOrderMark(MemoryBuffer::getMemBufferCopy(text))->getBuffer())
          .read();
  if (hardware && hardware->name.empty())
    hardware->name = json::fixUTF8(sys::path::filename(path));
  return hardware;
}

Expected<std::string> Hardware::resolve(StringRef choice) {
  if (const auto *builtIn = findBuiltIn(choice))
    return builtIn->first.str();
  bool isFile = choice.ends_with_insensitive(".json") ||
                (choice.contains('/') && !isObject(choice)) ||
                sys::fs::exists(choice);
  Expected<Hardware> hardware = isFile ? readFile(choice) : parse(choice);
  if (hardware)
    return to_string(formatv("{0}", hardware->toJson()));
  if (!isFile)
    return hardware.takeError();
  return createStringError(formatv("in the hardware file '{0}': {1}", choice,
                                   toString(hardware.takeError())));
}

json::Value Hardware::toJson() const {
  json::Object rates;
  for (const auto &[type, rate] : flops)
    rates[type] = rate;
  json::Array levels;
  for (auto [size, bandwidth, latency] : network) {
    json::Object level{{"bandwidth", bandwidth}, {"latency", latency}};
    if (size)
      level["size"] = *size;
    levels.push_back(std::move(level));
  }
  return json::Object{{"name", name},
                      {"flops", std::move(rates)},
                      {"elementwise_flops", elementwiseFlops},
                      {"memory", json::Object{{"size", memorySize},
                                              {"bandwidth", memoryBandwidth}}},
                      {"launch_overhead", launchOverhead},
                      {"network", std::move(levels)}};
}

double Hardware::getContractionRate(mlir::Type element) const {
  std::string type = "bf16";
  if (element.isIntOrFloat() && !element.isBF16())
    type = (element.isInteger() ? "i" : "f") +
           utostr(element.getIntOrFloatBitWidth());
  auto found = element.isIntOrFloat() ? flops.find(type) : flops.end();
  return found == flops.end() ? flops.at("f32") : found->second;
}

} // namespace serrate
