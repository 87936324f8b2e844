//===- HostHardware.h - How fast this machine is ----------------*- C++ -*-===//

#ifndef SERRATE_LIB_EXECUTION_HOSTHARDWARE_H
#define SERRATE_LIB_EXECUTION_HOSTHARDWARE_H

#include "Cost/Hardware.h"

namespace serrate {

/// Replaces the figures of `host` by those of one of `devices` devices that
/// share this machine's cores, as in `serrate run`. The first call times the
/// runtime's matrix product and a copy, which takes about 0.3 s.
Hardware measureHost(Hardware host, int64_t devices);

} // namespace serrate

#endif // SERRATE_LIB_EXECUTION_HOSTHARDWARE_H
