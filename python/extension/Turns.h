//===- Turns.h - Which of Python's threads may run --------------*- C++ -*-===//
//
// The GIL can't keep other threads out for longer than one op, since PyTorch
// releases it. So a thread that must not run is made to wait before its next
// instruction. serrate/_threads.py is the only user. All of this needs the GIL.
//
//===----------------------------------------------------------------------===//

#ifndef SERRATE_PYTHON_EXTENSION_TURNS_H
#define SERRATE_PYTHON_EXTENSION_TURNS_H

#include <nanobind/nanobind.h>

namespace serrate::python {

/// Adds the functions that _native.pyi describes from `pause_threads` on.
void defineTurns(nanobind::module_ &module);

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_TURNS_H
