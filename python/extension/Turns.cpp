//===- Turns.cpp - Which of Python's threads may run ----------------------===//

#include "Turns.h"

#include "Process.h"

#include <atomic>
#include <chrono>
#include <map>
#include <thread>
#include <utility>

#include <pthread.h>

namespace nb = nanobind;
using namespace serrate;
using namespace std::chrono_literals;

namespace {

/// As `threading.get_ident` gives it. No thread has 0.
using ThreadId = unsigned long;
using Clock = std::chrono::steady_clock;

/// A pause ends by itself after this long, in case the thread that has made it
/// waits for a lock of a paused one.
constexpr auto longestPause = 10s;

/// Only a thread with the GIL changes these. Waiting threads poll them, since
/// a fork could leave a mutex locked.
std::atomic<ThreadId> pauser, soloist, referee;
std::atomic<bool> isSoloistsTurn;
std::atomic<Clock::time_point> endOfPause;
std::atomic<int> waitingCount;

bool mayRun(ThreadId thread) {
  if (pauser && Clock::now() < endOfPause.load())
    return thread == pauser;
  return !soloist || thread == referee || (thread == soloist) == isSoloistsTurn;
}

/// The last check is made with the GIL, so it still holds on return.
void waitForTurn() {
  ThreadId thread = PyThread_get_thread_ident();
  while (!mayRun(thread)) {
    python::ReleasedGil released;
    ++waitingCount;
    while (!mayRun(thread))
      std::this_thread::sleep_for(250us);
    --waitingCount;
  }
}

#if PY_VERSION_HEX >= 0x030C0000
/// `sys.monitoring` does this, from Python.
void trapOtherThreads() {}
#else
/// A trap is a thread's trace function for one event. It stays set for as long
/// as the thread sleeps, at no cost.
struct Trap {
  /// That of a debugger, for example.
  Py_tracefunc previous;
  /// Whether the thread's frames reported each instruction without the trap.
  bool hadOpcodes;
};

/// By `PyThreadState::id`. Daemon threads may use it while the process exits.
std::map<uint64_t, Trap> &traps = *new std::map<uint64_t, Trap>;

/// Sets this for all frames of a thread. Returns whether any had it on.
bool reportOpcodes(PyThreadState *state, bool isOn) {
  bool wasOn = false;
  PyFrameObject *frame = PyThreadState_GetFrame(state);
  while (frame) {
    nb::object owner = nb::steal(reinterpret_cast<PyObject *>(frame));
    wasOn |= nb::cast<bool>(owner.attr("f_trace_opcodes"));
    owner.attr("f_trace_opcodes") = isOn;
    frame = PyFrame_GetBack(frame);
  }
  return wasOn;
}

int springTrap(PyObject *data, PyFrameObject *frame, int event,
               PyObject *argument) {
  waitForTurn();
  PyThreadState *state = PyThreadState_Get();
  if (auto trap = traps.extract(state->id)) {
    state->c_tracefunc = trap.mapped().previous;
    if (!trap.mapped().hadOpcodes) {
      reportOpcodes(state, false);
      if (event == PyTrace_OPCODE)
        return 0;
    }
  }
  Py_tracefunc previous = state->c_tracefunc;
  return previous ? previous(data, frame, event, argument) : 0;
}

void trapOtherThreads() {
  // A finalizer could release the GIL, and a thread could then leave the list.
  bool wasCollecting = PyGC_Disable();
  PyThreadState *own = PyThreadState_Get();
  for (PyThreadState *state = PyInterpreterState_ThreadHead(own->interp); state;
       state = PyThreadState_Next(state)) {
    if (state == own || state->c_tracefunc == springTrap)
      continue;
    traps[state->id] = {std::exchange(state->c_tracefunc, springTrap),
                        reportOpcodes(state, true)};
    // This makes the interpreter's loop look at the trace function again.
    PyThreadState_EnterTracing(state);
    PyThreadState_LeaveTracing(state);
  }
  if (wasCollecting)
    PyGC_Enable();
}
#endif

} // namespace

void python::defineTurns(nb::module_ &module) {
  pthread_atfork(nullptr, nullptr, [] {
    pauser = soloist = 0;
    waitingCount = 0;
  });
  module.def("pause_threads", [] {
    waitForTurn();
    endOfPause = Clock::now() + longestPause;
    pauser = PyThread_get_thread_ident();
    trapOtherThreads();
  });
  module.def("resume_threads", [] {
    if (pauser == PyThread_get_thread_ident())
      pauser = 0;
  });
  module.def("give_turn", [](ThreadId one, bool isItsTurn, ThreadId exempt) {
    soloist = one;
    isSoloistsTurn = isItsTurn;
    referee = exempt;
  });
  module.def("wait_for_turn", [](const nb::args &) { waitForTurn(); });
  module.def("is_a_thread_waiting", [] { return waitingCount > 0; });
}
