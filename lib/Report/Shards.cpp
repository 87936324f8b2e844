//===- Shards.cpp - Who holds which part of a tensor ----------------------===//

#include "Report/Shards.h"

#include "Report/Json.h"
#include "Report/Table.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace llvm;

namespace serrate::report {

/// Past these, the table says more than a picture would.
static constexpr size_t maxPictureRows = 32;
static constexpr size_t maxPictureWidth = 100;
static constexpr size_t maxRunsInCell = 4;

static int64_t deviceCount(const TensorLayout &tensor) {
  return layout::groupSize(layout::meshAxes(tensor.axisSizes));
}

static std::string tuple(ArrayRef<int64_t> numbers) {
  return formatv("({0})", make_range(numbers.begin(), numbers.end()));
}

/// Shortens ascending devices to runs: "0-3,8,9".
static std::string listDevices(ArrayRef<int64_t> devices) {
  SmallVector<std::string> runs;
  for (size_t first = 0, last = 0; first < devices.size(); first = ++last) {
    if (runs.size() == maxRunsInCell) {
      runs.push_back("...");
      break;
    }
    while (last + 1 < devices.size() && devices[last + 1] == devices[last] + 1)
      ++last;
    runs.push_back(itostr(devices[first]));
    if (last > first)
      runs.back() += (last == first + 1 ? "," : "-") + itostr(devices[last]);
  }
  return join(runs, ",");
}

namespace {

/// The non-empty shards as a grid, with the devices that hold each in its cell
/// and the global indices along the edges. A vector is one row.
class Picture {
public:
  explicit Picture(const TensorLayout &tensor)
      : isMatrix(tensor.shape.size() == 2),
        rowsEnd(isMatrix ? tensor.shape.front() : 1),
        columnsEnd(tensor.shape.back()) {
    for (int64_t device : seq(deviceCount(tensor))) {
      layout::Box box = layout::boxOf(tensor.shape, tensor.cuts, device);
      if (any_of(box, [](layout::Range range) { return range.size() == 0; }))
        continue;
      holders[isMatrix ? box.front().begin : 0][box.back().begin].push_back(
          device);
    }
    cellWidth = itostr(columnsEnd).size();
    for (const auto &row : make_second_range(holders))
      for (const auto &devices : make_second_range(row))
        cellWidth = std::max(cellWidth, listDevices(devices).size());
    cellWidth += 2;
    margin = isMatrix ? itostr(rowsEnd).size() + 1 : 0;
  }

  void print(raw_ostream &os) const {
    if (holders.empty())
      return;
    const Row &firstRow = holders.begin()->second;
    if (holders.size() > maxPictureRows ||
        margin + firstRow.size() * (cellWidth + 1) > maxPictureWidth) {
      os << "\nThere are too many shards for a picture.\n";
      return;
    }

    os << "\nDevices by the indices that they hold:\n\n";
    os.indent(margin);
    for (int64_t column : make_first_range(firstRow))
      os << left_justify(itostr(column), cellWidth + 1);
    os << columnsEnd << "\n";
    for (const auto &[begin, row] : holders) {
      printEdge(begin, os);
      os.indent(margin);
      for (const auto &devices : make_second_range(row))
        os << "|" << center_justify(listDevices(devices), cellWidth);
      os << "|\n";
    }
    printEdge(rowsEnd, os);
  }

private:
  using Row = std::map<int64_t, std::vector<int64_t>>;

  void printEdge(int64_t index, raw_ostream &os) const {
    if (isMatrix)
      os << right_justify(itostr(index) + " ", margin);
    for (size_t count = holders.begin()->second.size(); count > 0; --count)
      os << "+" << std::string(cellWidth, '-');
    os << "+\n";
  }

  bool isMatrix;
  int64_t rowsEnd;
  int64_t columnsEnd;
  /// By the first row and then the first column of their shard.
  std::map<int64_t, Row> holders;
  size_t cellWidth = 0;
  size_t margin = 0;
};

} // namespace

void writeText(const TensorLayout &tensor, raw_ostream &os) {
  os << "shape     " << tuple(tensor.shape) << "\nmesh      ";
  ListSeparator comma;
  for (auto [name, size] : zip_equal(tensor.axisNames, tensor.axisSizes))
    os << comma << name << " = " << size;
  os << "\nsharding  " << tensor.sharding << "\n\n";

  Table table(
      {{"device", true}, {"coordinates"}, {"local shape"}, {"global offset"}});
  layout::Axes axes = layout::meshAxes(tensor.axisSizes);
  for (int64_t device : seq(deviceCount(tensor))) {
    auto coordinates = map_to_vector(axes, [&](layout::StridedAxis axis) {
      return axis.coordinate(device);
    });
    auto [shape, offset] =
        layout::localShapeAndOffset(tensor.shape, tensor.cuts, device);
    table.addRow(
        {itostr(device), tuple(coordinates), tuple(shape), tuple(offset)});
  }
  table.print(os);

  if (tensor.shape.size() == 1 || tensor.shape.size() == 2)
    Picture(tensor).print(os);
}

void writeJson(const TensorLayout &tensor, raw_ostream &os) {
  json::OStream json(os);
  json.object([&] {
    json.attribute("version", jsonVersion);
    json.attribute("shape", tensor.shape);
    writeMesh(tensor.axisNames, tensor.axisSizes, json);
    json.attribute("sharding", jsonText(tensor.sharding));
    json.attributeArray("shards", [&] {
      for (int64_t device : seq(deviceCount(tensor))) {
        auto [shape, offset] =
            layout::localShapeAndOffset(tensor.shape, tensor.cuts, device);
        json.value(json::Array{shape, offset});
      }
    });
  });
  os << "\n";
}

} // namespace serrate::report
