//===- PageData.cpp - What the page's script is given ---------------------===//
//
// Every range and every device's piece is worked out here, by Layout; the
// script only looks them up. Texts, cuts and tables are written once each and
// referred to by number, so that a page grows with neither the mesh nor the
// length of names for each further tensor.
//
//===----------------------------------------------------------------------===//

#include "Report/PageData.h"

#include "Analysis/PerDevice.h"
#include "Report/Folding.h"
#include "Report/Json.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace serrate::report {

static constexpr size_t maxTimelineSteps = 400;
static constexpr size_t maxLargestTensors = 6;

/// JavaScript's numbers would round a large one.
static json::Value exact(int64_t number) {
  return number < int64_t{1} << 53 ? json::Value(number) : itostr(number);
}

/// The pieces' ranges as runs of `[count, first begin, step, length]`.
static json::Array listRanges(const layout::Cut &cut, int64_t size) {
  auto rangeOf = [&](int64_t piece) {
    return cut.rangeOf(size, layout::groupMember(cut.axes, 0, piece));
  };
  json::Array runs;
  int64_t pieces = layout::groupSize(cut.axes);
  for (int64_t first = 0, end = 0; first < pieces; first = end) {
    layout::Range range = rangeOf(first);
    auto stepAt = [&](int64_t piece) {
      return rangeOf(piece).begin - rangeOf(piece - 1).begin;
    };
    int64_t step = first + 1 < pieces ? stepAt(first + 1) : 0;
    for (end = first + 1; end < pieces; ++end)
      if (rangeOf(end).size() != range.size() || stepAt(end) != step)
        break;
    runs.push_back(json::Array{end - first, exact(range.begin), exact(step),
                               exact(range.size())});
  }
  return runs;
}

namespace {

/// A list in which each entry is made once.
class Pool {
public:
  size_t add(StringRef key, function_ref<json::Value()> make) {
    auto [number, isNew] = numbers.try_emplace(key, entries.size());
    if (isNew)
      entries.push_back(make());
    return number->second;
  }

  json::Value take() { return std::move(entries); }

private:
  StringMap<size_t> numbers;
  json::Array entries;
};

class PageData {
public:
  PageData(const Plan &plan, raw_ostream &os)
      : plan(plan), details(plan.details), json(os),
        meshAxes(layout::meshAxes(plan.axisSizes)),
        isPictured(layout::groupSize(meshAxes) <= maxPicturedDevices) {}

  void write(StringRef title) {
    json.object([&] {
      json.attribute("title", jsonText(title));
      auto [sent, expected, communicating] = plan.communication;
      json.attribute("bytesSent", jsonFigure(sent));
      json.attribute("expectedBytesSent", jsonFigure(expected));
      json.attribute("hardware", plan.hardware.name);
      json.attribute("seconds", jsonFigure(plan.seconds));
      json.attribute("computeSeconds", jsonFigure(plan.computeSeconds));
      json.attribute("communicationSeconds", jsonFigure(communicating));
      json.attribute("contractionFlops", jsonFigure(plan.contractionFlops));
      json.attribute("peakBytes", jsonFigure(plan.peakBytes));
      json.attribute("isAtExampleShapes", plan.isAtExampleShapes);
      json.attribute("devices", layout::groupSize(meshAxes));
      json.attribute("maxPicturedDevices", maxPicturedDevices);
      json.attributeArray("mesh", [&] { writeMesh(); });
      json.attributeArray("collectives", [&] { writeCollectives(); });
      json.attributeArray("remarks", [&] { writeRemarks(); });
      json.attributeObject("memory", [&] { writeMemory(); });
      json.attribute("layouts",
                     json::Array(map_range(details.layouts, [&](auto &layout) {
                       return describe(layout);
                     })));
      json.attributeObject("tensors", [&] { writeTensors(); });
      json.attribute("cuts", cuts.take());
      json.attribute("tables", tables.take());
      json.attribute("texts", texts.take());
    });
  }

private:
  size_t addText(StringRef text) {
    return texts.add(text, [&] { return jsonText(text); });
  }

  /// Each device's position in its group over `axes`.
  json::Value addTable(layout::AxesRef axes) {
    if (!isPictured)
      return nullptr;
    std::string key;
    for (layout::StridedAxis axis : axes)
      key += itostr(axis.stride) + ":" + itostr(axis.size) + ",";
    return tables.add(key, [&] {
      PerDeviceArena arena;
      PerDevice table =
          arena.map({}, {}, axes, [&](int64_t device, ArrayRef<int64_t>) {
            return layout::indexInGroup(axes, device);
          });
      return json::Object{{"stride", table->stride}, {"values", table->values}};
    });
  }

  size_t addCut(const PlannedDimension &dimension) {
    const auto &[size, axes, cut, rows] = dimension;
    std::string key = join_items('\n', itostr(size.value_or(-1)), axes, rows,
                                 itostr(cut.fenceposts));
    for (int64_t owner : cut.owners)
      key += '\n' + itostr(owner);
    return cuts.add(key, [&] {
      return json::Object{{"size", size ? exact(*size) : nullptr},
                          {"axes", jsonText(axes)},
                          {"rows", jsonText(rows)},
                          {"fenceposts", cut.fenceposts},
                          {"pieces", layout::groupSize(cut.axes)},
                          {"table", addTable(cut.axes)},
                          {"runs", size && isPictured
                                       ? json::Value(listRanges(cut, *size))
                                       : nullptr}};
    });
  }

  json::Value describe(const PlannedLayout &planned) {
    json::Object object{{"element", jsonText(planned.elementType)},
                        {"elementBytes", planned.elementBytes},
                        {"sharding", addText(planned.sharding)},
                        {"cuts", json::Array(map_range(
                                     planned.dimensions, [&](auto &dimension) {
                                       return addCut(dimension);
                                     }))}};
    if (!planned.partial.empty())
      object["partial"] =
          json::Object{{"combiner", planned.combiner},
                       {"axes", jsonText(planned.partialAxes)},
                       {"terms", layout::groupSize(planned.partial)},
                       {"table", addTable(planned.partial)}};
    if (planned.isLocal)
      object["isLocal"] = true;
    return object;
  }

  void writeMesh() {
    for (auto [name, axis] : zip_equal(plan.axisNames, meshAxes))
      json.value(json::Object{{"name", jsonText(name)},
                              {"size", axis.size},
                              {"table", addTable({&axis, 1})}});
  }

  json::Value describeMember(size_t index) {
    const PlannedCollective &member = plan.collectives[index];
    json::Array subjects;
    for (Subject subject : details.collectives[index].subjects)
      subjects.push_back(json::Array{subject.before, subject.after});
    return json::Array{addText(member.module), addText(member.location),
                       addText(member.reason), std::move(subjects)};
  }

  void writeCollectives() {
    for (const auto &[total, members] :
         groupCollectives(plan, /*folds=*/true, /*keepsPhases=*/true))
      json.value(json::Object{
          {"kind", total.kind},
          {"axes", jsonText(join(total.axes, ", "))},
          {"meshAxes", details.collectives[members.front()].meshAxes},
          {"groupSize", total.groupSize},
          {"types", json::Array(map_range(total.types, jsonText))},
          {"count", json::toJSON(total.count)},
          {"bytes", jsonFigure(total.communication.bytesSent)},
          {"seconds", jsonFigure(total.communication.seconds)},
          {"module", jsonText(total.module)},
          {"phase", getPhaseName(total.phase)},
          {"members", json::Array(map_range(members, [&](size_t member) {
             return describeMember(member);
           }))}});
  }

  void writeRemarks() {
    auto getKey = [&](size_t row) {
      return plan.remarks[row].location + "\n" + plan.remarks[row].message;
    };
    for (ArrayRef<size_t> same :
         groupRows(plan.remarks.size(), /*folds=*/true, getKey))
      json.value(json::Object{
          {"location", jsonText(plan.remarks[same.front()].location)},
          {"message", jsonText(plan.remarks[same.front()].message)},
          {"count", same.size()}});
  }

  /// The tensors that take most, with those of a model's layers as one.
  json::Array listLargest(ArrayRef<TensorBytes> list) {
    auto getKey = [&](size_t row) -> std::string {
      if (list[row].tensor == noTensor)
        return "";
      const PlannedTensor &tensor = details.tensors[list[row].tensor];
      return join_items('\n', maskNumbers(tensor.name), tensor.op,
                        utostr(tensor.layout));
    };
    std::multimap<double, json::Value, std::greater<>> rows;
    for (ArrayRef<size_t> members :
         groupRows(list.size(), /*folds=*/true, getKey)) {
      double bytes = 0;
      SmallVector<StringRef> names;
      for (size_t member : members) {
        int tensor = list[member].tensor;
        bytes += list[member].bytes;
        names.push_back(tensor == noTensor
                            ? StringRef()
                            : StringRef(details.tensors[tensor].name));
      }
      if (bytes > 0)
        rows.emplace(bytes,
                     json::Object{{"tensor", list[members.front()].tensor},
                                  {"name", jsonText(foldNumbers(names))},
                                  {"count", members.size()},
                                  {"bytes", jsonFigure(bytes)}});
    }
    while (rows.size() > maxLargestTensors)
      rows.erase(std::prev(rows.end()));
    return json::Array(make_second_range(rows));
  }

  /// A long one keeps the highest step of each stretch.
  json::Array listTimeline() const {
    ArrayRef<TensorBytes> rest = details.memory.timeline;
    size_t stretch = divideCeil(rest.size(), maxTimelineSteps);
    json::Array steps;
    for (; !rest.empty();
         rest = rest.drop_front(std::min(stretch, rest.size()))) {
      TensorBytes highest = *max_element(
          rest.take_front(stretch),
          [](TensorBytes a, TensorBytes b) { return a.bytes < b.bytes; });
      steps.push_back(json::Array{highest.tensor, jsonFigure(highest.bytes)});
    }
    return steps;
  }

  void writeMemory() {
    const MemoryDetails &memory = details.memory;
    std::vector<TensorBytes> arguments;
    double total = 0;
    for (auto [index, bytes] : enumerate(memory.argumentBytes)) {
      if (bytes)
        arguments.push_back({static_cast<int>(index), *bytes});
      total += bytes.value_or(0);
    }
    json.attribute("argumentBytes", jsonFigure(total));
    json.attribute("unknownArguments",
                   memory.argumentBytes.size() - arguments.size());
    json.attribute("largestArguments", listLargest(arguments));
    json.attribute("liveAtPeak", listLargest(memory.liveAtPeak));
    json.attribute("timeline", listTimeline());
    json.attribute("kindOfDevice", memory.kindOfDevice);
    json.attributeArray("kinds", [&] {
      for (const DeviceMemory &kind : memory.kinds)
        json.value(
            json::Object{{"argumentBytes", jsonFigure(kind.argumentBytes)},
                         {"peakBytes", jsonFigure(kind.peakBytes)}});
    });
  }

  /// Writes each tensor's number as its difference from the last one's, which
  /// is short.
  void writeColumn(function_ref<int64_t(const PlannedTensor &)> get) {
    int64_t last = 0;
    for (const PlannedTensor &tensor : details.tensors) {
      int64_t number = get(tensor);
      json.value(number - std::exchange(last, number));
    }
  }

  /// A location has at least its line, and may have a column.
  static std::tuple<StringRef, int64_t, int64_t> splitPlace(StringRef place) {
    auto [rest, last] = place.rsplit(':');
    auto [file, middle] = rest.rsplit(':');
    int64_t line = 0, column = 0;
    if (to_integer(middle, line, 10) && to_integer(last, column, 10))
      return {file, line, column};
    return {rest, to_integer(last, line, 10) ? line : 0, 0};
  }

  void writeTensors() {
    auto column = [&](StringRef key, auto get) {
      json.attributeArray(key, [&] { writeColumn(get); });
    };
    using TensorRef = const PlannedTensor &;
    column("role", [](TensorRef each) { return static_cast<int>(each.role); });
    column("name", [&](TensorRef each) { return addText(each.name); });
    column("op", [&](TensorRef each) { return addText(each.op); });
    column("phase",
           [&](TensorRef each) { return addText(getPhaseName(each.phase)); });
    column("layout", [](TensorRef each) { return each.layout; });
    column("annotated", [](TensorRef each) { return each.annotated; });
    column("file", [&](TensorRef each) {
      return addText(std::get<0>(splitPlace(each.location)));
    });
    column("line", [](TensorRef each) {
      return std::get<1>(splitPlace(each.location));
    });
    column("column", [](TensorRef each) {
      return std::get<2>(splitPlace(each.location));
    });
    // For each mesh axis, how far back each tensor's cause is; 0 for none.
    json.attributeArray("causes", [&] {
      for (size_t axis : seq(meshAxes.size()))
        json.array([&] {
          for (auto [index, tensor] : enumerate(details.tensors)) {
            int cause = tensor.causes[axis];
            json.value(cause == noTensor ? 0 : static_cast<int>(index) - cause);
          }
        });
    });
  }

  const Plan &plan;
  const Details &details;
  json::OStream json;
  layout::Axes meshAxes;
  bool isPictured;
  Pool texts, tables, cuts;
};

} // namespace

void writePageData(const Plan &plan, StringRef title, raw_ostream &os) {
  assert(plan.details.collectives.size() == plan.collectives.size() &&
         "the plan has no details");
  PageData(plan, os).write(title);
}

} // namespace serrate::report
