//===- OwnedSession.cpp - A session that Python owns ----------------------===//

#include "OwnedSession.h"

#include "Failure.h"
#include "Process.h"

#include "Execution/RunReport.h"

#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace serrate;
using python::OwnedSession;

namespace {

/// Lets a Python function run the opaque ops of one call. The first exception
/// that it raises fails the call, and is then raised in the caller's thread.
class HostScope {
public:
  HostScope(Session &session, nb::handle host) : session(session) {
    if (!host.is_none())
      session.setHostOps([this, host](auto... arguments) {
        return call(host, std::move(arguments)...);
      });
  }
  HostScope(const HostScope &) = delete;
  ~HostScope() { session.setHostOps({}); }

  void rethrow() const {
    if (thrown)
      std::rethrow_exception(thrown);
  }

private:
  llvm::Expected<std::vector<StridedArray>>
  call(nb::handle host, int64_t device, int64_t deviceCount, int64_t number,
       std::vector<Array> operands) {
    nb::gil_scoped_acquire acquired;
    try {
      return nb::cast<std::vector<StridedArray>>(
          host(device, deviceCount, number, std::move(operands)));
    } catch (const std::exception &) {
      if (!thrown)
        thrown = std::current_exception();
      return llvm::createStringError("an opaque op has failed");
    }
  }

  Session &session;
  std::exception_ptr thrown;
};

} // namespace

OwnedSession::~OwnedSession() {
  if (!session || isInherited()) {
    std::ignore = session.release();
    return;
  }
  // A thread that has run Python may need the GIL in order to end.
  ReleasedGil released;
  session->endThreads();
}

std::string python::CallFigures::toJson(double compileSeconds) const {
  std::string text;
  llvm::raw_string_ostream os(text);
  RunReport{*interface, execution, 1, compileSeconds}.writeJson(os);
  return text;
}

/// A result that has overwritten its argument becomes that argument's number.
nb::object OwnedSession::finish(Session::Commit commit) const {
  llvm::Expected<Execution> execution = [&] {
    ReleasedGil released;
    return commit();
  }();
  if (!execution)
    throw Failure{llvm::toString(execution.takeError())};
  nb::list results;
  for (auto [result, details] : llvm::zip_equal(
           std::exchange(execution->results, {}), interface->results))
    results.append(details.delivery.argument
                       ? nb::cast(*details.delivery.argument)
                       : nb::cast(std::move(result)));
  return nb::make_tuple(results, CallFigures{interface, std::move(*execution)});
}

nb::object OwnedSession::run(Session::Arguments arguments, nb::handle host,
                             nb::handle watch, nb::handle decide) {
  std::exception_ptr interruption;
  auto shouldStop = [&] {
    nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() == 0 &&
        nb::steal(PyObject_CallNoArgs(watch.ptr())).is_valid())
      return false;
    interruption = std::make_exception_ptr(nb::python_error());
    // Devices that wait for their turn at an opaque op need not run it.
    if (!host.is_none() &&
        PyObject_SetAttrString(host.ptr(), "is_stopped", Py_True) != 0)
      PyErr_Clear();
    return true;
  };
  nb::object answer;
  auto askPython = [&](Session::Commit commit) {
    nb::gil_scoped_acquire acquired;
    // A traceback may keep the function after its time.
    auto pending = std::make_shared<Session::Commit>(commit);
    try {
      answer = decide(nb::cpp_function([this, pending] {
        if (!*pending)
          throw Failure{"this call has ended"};
        return finish(std::exchange(*pending, nullptr));
      }));
    } catch (const std::exception &) {
      interruption = std::current_exception();
    }
    *pending = nullptr;
  };
  HostScope scope(*session, host);
  llvm::Error error = [&] {
    ReleasedGil released;
    return session->run(arguments, shouldStop, askPython);
  }();
  if (!error && !interruption)
    return answer;
  Failure failure{llvm::toString(std::move(error))};
  if (interruption)
    std::rethrow_exception(interruption);
  scope.rethrow();
  throw std::move(failure);
}
