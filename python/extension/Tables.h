//===- Tables.h - A rank's embedding tables ---------------------*- C++ -*-===//

#ifndef SERRATE_PYTHON_EXTENSION_TABLES_H
#define SERRATE_PYTHON_EXTENSION_TABLES_H

#include <nanobind/nanobind.h>

namespace serrate::python {

/// Defines `add_rows` and `prefer_large_pages`; see _native.pyi.
void defineTableFunctions(nanobind::module_ &module);

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_TABLES_H
