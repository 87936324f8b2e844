//===- OwnedSession.h - A session that Python owns --------------*- C++ -*-===//

#ifndef SERRATE_PYTHON_EXTENSION_OWNEDSESSION_H
#define SERRATE_PYTHON_EXTENSION_OWNEDSESSION_H

#include "Execution/Executable.h"
#include "Execution/Session.h"

#include <nanobind/nanobind.h>

#include <unistd.h>

namespace serrate::python {

/// What one call measured. Most calls never ask, so the text is written late.
struct CallFigures {
  /// What `serrate run --json` prints.
  std::string toJson(double compileSeconds) const;

  std::shared_ptr<const Interface> interface;
  Execution execution;
};

/// Only the process that has a session's threads may run it or wait for them.
/// A forked child lets it leak. All of these need the GIL.
class OwnedSession {
public:
  explicit OwnedSession(std::unique_ptr<Session> session)
      : session(std::move(session)),
        interface(std::make_shared<Interface>(this->session->getInterface())) {}
  OwnedSession(OwnedSession &&) = default;
  ~OwnedSession();

  bool isInherited() const { return process != getpid(); }

  /// `host` runs the opaque ops, or is None. While this waits, it runs Python's
  /// signal handlers and `watch`. If one of those raises an exception, so does
  /// this, once every device has stopped.
  /// It returns what `decide` does. That is given a function, which lets the
  /// program change its arguments, and gives the results and the call's
  /// figures.
  nanobind::object run(Session::Arguments arguments, nanobind::handle host,
                       nanobind::handle watch, nanobind::handle decide);

private:
  nanobind::object finish(Session::Commit commit) const;

  std::unique_ptr<Session> session;
  std::shared_ptr<const Interface> interface;
  pid_t process = getpid();
};

} // namespace serrate::python

#endif // SERRATE_PYTHON_EXTENSION_OWNEDSESSION_H
