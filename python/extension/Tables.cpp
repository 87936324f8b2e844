//===- Tables.cpp - A rank's embedding tables -----------------------------===//

#include "Tables.h"

#include "Process.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <memory>
#include <span>

#include <sys/mman.h>

namespace nb = nanobind;

namespace serrate::python {

template <typename Entry, size_t Rank>
using Dense = nb::ndarray<Entry, nb::ndim<Rank>, nb::c_contig, nb::device::cpu>;
using Numbers = Dense<const int64_t, 1>;

static void checkRowNumbers(const Numbers &numbers, size_t rows) {
  if (std::ranges::any_of(
          std::span(numbers.data(), numbers.size()),
          [&](int64_t number) { return static_cast<size_t>(number) >= rows; }))
    throw nb::index_error("a row's number is out of range");
}

/// PyTorch's `index_add_` needs a scaled copy of a bag's gradient for each id,
/// and waits for each of the table's rows to come from memory.
template <typename Real>
static void addRows(const Dense<Real, 2> &table,
                    const Dense<const Real, 2> &rows, const Numbers &ids,
                    const std::optional<Numbers> &sources, double scale) {
  constexpr size_t rowsAhead = 8, cacheLine = 64 / sizeof(Real);
  size_t count = ids.size(), width = table.shape(1);
  if (rows.shape(1) != width ||
      (sources ? sources->size() : rows.shape(0)) != count)
    throw nb::value_error("the rows fit neither the table nor their numbers");
  checkRowNumbers(ids, table.shape(0));
  if (sources)
    checkRowNumbers(*sources, rows.shape(0));
  ReleasedGil released;
  auto factor = static_cast<Real>(scale);
  auto rowAt = [&](size_t at) { return table.data() + ids.data()[at] * width; };
  for (size_t at = 0; at < count; ++at) {
    const Real *later = rowAt(std::min(at + rowsAhead, count - 1));
    for (size_t column = 0; column < width; column += cacheLine)
      __builtin_prefetch(later + column, /*write*/ 1);
    Real *row = rowAt(at);
    const Real *term =
        rows.data() + (sources ? sources->data()[at] : at) * width;
    for (size_t column = 0; column < width; ++column)
      row[column] += factor * term[column];
  }
}

static void preferLargePages(const Dense<std::uint8_t, 1> &memory) {
  constexpr size_t largePage = 2 << 20;
  void *begin = memory.data();
  size_t bytes = memory.size();
  if (std::align(largePage, largePage, begin, bytes))
    madvise(begin, bytes - bytes % largePage, MADV_HUGEPAGE);
}

void defineTableFunctions(nb::module_ &module) {
  module.def("prefer_large_pages", preferLargePages);
  auto define = [&](auto function) {
    module.def("add_rows", function, nb::arg("table").noconvert(),
               nb::arg("rows").noconvert(), nb::arg("ids"),
               nb::arg("sources").none(), nb::arg("scale"));
  };
  define(addRows<float>);
  define(addRows<double>);
}

} // namespace serrate::python
