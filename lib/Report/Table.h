//===- Table.h - Text in aligned columns ------------------------*- C++ -*-===//

#ifndef SERRATE_REPORT_TABLE_H
#define SERRATE_REPORT_TABLE_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Unicode.h"
#include "llvm/Support/raw_ostream.h"

#include <string>
#include <vector>

namespace serrate::report {

class Table {
public:
  struct TextColumn {
    std::string title;
    bool alignRight = false;
  };

  explicit Table(std::vector<TextColumn> columns)
      : columns(std::move(columns)) {}

  /// `note` goes on a line of its own, under the second column.
  void addRow(std::vector<std::string> cells, std::string note = "") {
    rows.push_back({std::move(cells), std::move(note)});
  }

  void print(llvm::raw_ostream &os) const {
    Row titles;
    std::vector<size_t> widths;
    for (const TextColumn &column : columns) {
      titles.cells.push_back(column.title);
      widths.push_back(column.title.size());
    }
    for (const Row &row : rows)
      for (auto [width, cell] : llvm::zip_equal(widths, row.cells))
        width = std::max(width, widthOf(cell));

    printRow(titles, widths, os);
    for (const Row &row : rows)
      printRow(row, widths, os);
  }

private:
  struct Row {
    std::vector<std::string> cells;
    std::string note;
  };

  static size_t widthOf(llvm::StringRef text) {
    int columns = llvm::sys::unicode::columnWidthUTF8(text);
    return columns < 0 ? text.size() : columns;
  }

  void printRow(const Row &row, llvm::ArrayRef<size_t> widths,
                llvm::raw_ostream &os) const {
    std::string line;
    for (auto [column, width, cell] : llvm::zip(columns, widths, row.cells)) {
      std::string padding(width - widthOf(cell), ' ');
      line += (column.alignRight ? padding + cell : cell + padding) + "  ";
    }
    os << llvm::StringRef(line).rtrim() << "\n";
    if (!row.note.empty())
      os.indent(widths.front() + 2) << row.note << "\n";
  }

  std::vector<TextColumn> columns;
  std::vector<Row> rows;
};

} // namespace serrate::report

#endif // SERRATE_REPORT_TABLE_H
