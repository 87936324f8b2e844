//===- OwnedSession.h - A session that Python owns --------------*- C++ -*-===//

#ifndef SERRATE_PYTHON_EXTENSION_OWNEDSESSION_H
#define SERRATE_PYTHON_EXTENSION_OWNEDSESSION_H

#include "Execution/Session.h"

#include <nanobind/nanobind.h>

#include <unistd.h>

namespace serrate::python {

/// Only the process that has a session's threads may run it or wait for them.
/// A forked child lets it leak. All of these need the GIL.
class OwnedSession {
public:
  explicit OwnedSession(std::unique_ptr<Session> session)
      : session(std::move(session)) {}
  OwnedSession(OwnedSession &&) = default;
  ~OwnedSession();

  bool isInherited() const { return process != getpid(); }

  /// `host` runs the opaque ops, or is None. While this waits, it runs Python's
  /// signal handlers and `watch`. If one of those raises an exception, so does
  /// this, once every device has stopped.
  std::vector<Array> run(Session::Arguments arguments, nanobind::handle host,
                         nanobind::handle watch);

private:
  std::unique_ptr<Session> session;
  pid_t process = getpid();
};

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_OWNEDSESSION_H
