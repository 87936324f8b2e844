"""Programs in a process that is interrupted, forks, drops them or exits.

Each case runs in a process of its own, which a hang or a crash fails. It imports no framework.
"""

import _thread
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import pytest

# NumPy loads `np.testing` on first use. A child that is forked during an import hangs on its lock.
from numpy.testing import assert_array_equal

import serrate
from serrate._imported import Imported

CASES = []
FOR_EVER = np.int64(2**62)
SPLIT = "{serrate.sharding = #serrate.sharding<@mesh, [{data}, {}]>}"
WHOLE = "{serrate.sharding = #serrate.sharding<@mesh, [{}, {}]>}"


def case(function):
    CASES.append(function.__name__)
    return function


def powers():
    """Multiplies `x` by `w`, `count` times over."""
    return serrate.from_mlir(
        """serrate.mesh @mesh <data = 2>
        func.func @main(%count: i64, %x: T SPLIT, %w: T SPLIT) -> T {
          %c0 = arith.constant 0 : i64
          %c1 = arith.constant 1 : i64
          %zeros = arith.constant dense<0.0> : T
          %last = scf.for %i = %c0 to %count step %c1 iter_args(%y = %x) -> T : i64 {
            %next = linalg.matmul ins(%y, %w : T, T) outs(%zeros : T) -> T
            scf.yield %next : T
          }
          return %last : T
        }""".replace("SPLIT", SPLIT).replace("T", "tensor<256x256xf32>")
    )


EYE = np.eye(256, dtype=np.float32)


def check_powers(program):
    assert_array_equal(program(np.int64(3), EYE, 2 * EYE), 8 * EYE)


def calling_back(action):
    """Each of four devices runs `action`, as an opaque op that gives its shard back."""

    def op(operands):
        action()
        return [np.from_dlpack(operands[0])]

    op.takes_shards = True
    text = f"""serrate.mesh @mesh <data = 4>
      func.func private @op(tensor<?x?xf32>, index, index) -> tensor<?x?xf32>
      func.func @main(%x: tensor<?x?xf32> {SPLIT}) -> tensor<?x?xf32> {{
        %unknown = arith.constant -1 : index
        %y = call @op(%x, %unknown, %unknown) {{serrate.host_op = 0}}
            : (tensor<?x?xf32>, index, index) -> tensor<?x?xf32>
        return %y : tensor<?x?xf32> }}"""
    return serrate.Program(Imported(text, lambda x: [x], lambda r: np.from_dlpack(r[0]), {0: op}))


def count_threads():
    return len(os.listdir("/proc/self/task"))


def interrupt(call, send=lambda: os.kill(os.getpid(), signal.SIGINT), after=0.1):
    timer = threading.Timer(after, send)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        call()
    timer.join()


def repeat(call):
    while True:
        call()


def keep_calling(call):
    threading.Thread(target=repeat, args=(call,), daemon=True).start()


def in_child(action):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        try:
            action()
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == 0, f"the child ended with {status}"


@case
def interrupted_products():
    program = powers()
    check_powers(program)
    for send in _thread.interrupt_main, lambda: os.kill(os.getpid(), signal.SIGINT):
        interrupt(lambda: program(FOR_EVER, EYE, EYE), send)
        start = time.process_time()
        time.sleep(0.2)
        assert time.process_time() - start < 0.1, "the devices still run"
        check_powers(program)


@case
def interrupted_loop_of_scalars():
    program = serrate.from_mlir("""func.func @main(%count: i64) -> i64 {
      %c0 = arith.constant 0 : i64
      %c3 = arith.constant 3 : i64
      %c1 = arith.constant 1 : i64
      %last = scf.for %i = %c0 to %count step %c1 iter_args(%x = %c1) -> i64 : i64 {
        %next = arith.muli %x, %c3 : i64
        scf.yield %next : i64
      }
      return %last : i64 }""")
    assert program(np.int64(4)) == 81
    interrupt(lambda: program(FOR_EVER))
    assert program(np.int64(2)) == 9


@case
def interrupted_single_product():
    """The long one would take many minutes. Zeros that nobody has written take no memory."""
    program = serrate.from_mlir("""func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %n = tensor.dim %x, %c0 : tensor<?x?xf32>
      %zeros = tensor.splat %zero[%n, %n] : tensor<?x?xf32>
      %y = linalg.matmul ins(%x, %x : tensor<?x?xf32>, tensor<?x?xf32>)
                         outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
      return %y : tensor<?x?xf32> }""")
    assert_array_equal(program(2 * EYE), 4 * EYE)
    interrupt(lambda: program(np.zeros((24_000, 24_000), np.float32)), after=0.3)
    # A product of this size is computed in tiles.
    x = np.random.default_rng(0).integers(-2, 3, (2100, 2100)).astype(np.float32)
    assert_array_equal(program(x)[::97], x[::97] @ x)


@case
def interrupted_at_any_moment():
    """Also while it compiles, and while it takes and releases its lock."""
    program = powers()
    for trial in range(100):
        interrupt(lambda: repeat(lambda: program(np.int64(0), EYE, EYE)), after=2e-3 + trial * 1e-5)
    check_powers(program)


@case
def interrupted_while_waiting_for_a_turn():
    program = powers()
    check_powers(program)
    keep_calling(lambda: program(FOR_EVER, EYE, EYE))
    time.sleep(0.2)
    interrupt(lambda: repeat(lambda: check_powers(program)))
    assert program.plan().arguments


@case
def called_from_inside_its_own_call():
    program = powers()
    check_powers(program)

    def call_again(*_):
        check_powers(program)
        # That succeeds only if the signal has come before the long call.
        signal.setitimer(signal.ITIMER_REAL, 0.2)

    signal.signal(signal.SIGALRM, call_again)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with pytest.raises(serrate.Error, match="from inside its own call"):
        program(FOR_EVER, EYE, EYE)
    check_powers(program)


@case
def interrupted_inside_an_opaque_op():
    """The call waits for the op that runs, and starts no other."""
    events = []

    def slow():
        events.append("begun")
        if len(events) == 1:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(1)
        events.append("ended")

    program = calling_back(slow)
    with pytest.raises(KeyboardInterrupt):
        program(EYE)
    assert events == ["begun", "ended"]
    assert_array_equal(program(EYE), EYE)


@case
def programs_inside_an_opaque_op():
    inner = powers()
    actions = [lambda: check_powers(inner)]
    outer = calling_back(lambda: actions[-1]())
    assert_array_equal(outer(EYE), EYE)

    actions.append(lambda: inner(FOR_EVER, EYE, EYE))
    interrupt(lambda: outer(EYE))
    for again in (lambda: outer(EYE)), (lambda: calling_back(lambda: outer(EYE))(EYE)):
        actions.append(again)
        with pytest.raises(serrate.Error, match="from inside its own call"):
            outer(EYE)

    actions.append(lambda: (check_powers(inner), outer.plan(), gc.collect()))
    assert_array_equal(outer(EYE), EYE)


@case
def forked_during_a_call():
    programs = [powers()]
    check_powers(programs[0])
    keep_calling(lambda: programs[0](FOR_EVER, EYE, EYE))

    def use_and_drop():
        check_powers(programs[0])
        in_child(lambda: check_powers(programs[0]))
        programs.clear()

    for _ in range(8):
        time.sleep(0.02)
        in_child(use_and_drop)
    in_child(lambda: check_powers(powers()))


@case
def forked_during_a_compilation():
    programs = [powers()]

    def compile_another():
        programs[0] = powers()
        check_powers(programs[0])

    keep_calling(compile_another)
    for trial in range(8):
        time.sleep(0.01 * trial)
        in_child(lambda: (check_powers(programs[0]), powers().plan()))


@case
def dropped_with_the_collector_off():
    gc.disable()
    check_powers(powers())
    before = count_threads()
    for _ in range(3):
        program = powers()
        with pytest.raises(serrate.Error):
            program(np.int64(1), EYE, EYE[0])
        check_powers(program)
        kept = program.plan(), program.mlir
        assert count_threads() >= before + 1
        del program
    # The kernel lists a thread for a moment after it has been joined.
    deadline = time.monotonic() + 10
    while count_threads() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert count_threads() <= before and kept[0].arguments


@case
def many_calls_leak_nothing():
    def resident_bytes():
        with open("/proc/self/statm") as figures:
            return int(figures.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    program = serrate.from_mlir(f"""serrate.mesh @mesh <data = 2>
      func.func @main(%x: tensor<4x8xf32> {SPLIT}) -> (tensor<4x8xf32> {WHOLE}) {{
        return %x : tensor<4x8xf32> }}""")
    x = np.ones((4, 16), np.float32)

    def call(count):
        for _ in range(count // 2):
            program(x[:, :8]), program(x[:, ::2])

    call(500)
    before, references = resident_bytes(), sys.getrefcount(x)
    call(10_000)
    assert resident_bytes() - before < 200_000 and sys.getrefcount(x) == references


@case
def exit_while_daemon_threads_run_and_compile():
    program = powers()
    check_powers(program)
    for _ in range(2):
        keep_calling(lambda: program(FOR_EVER, EYE, EYE))
    calls_back = calling_back(lambda: time.sleep(0.01))
    keep_calling(lambda: calls_back(EYE))
    keep_calling(powers)
    keep_calling(lambda: check_powers(powers()))
    time.sleep(0.2)


@pytest.mark.parametrize("name", CASES)
def test_in_a_process(name):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", __file__, name]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (outcome.returncode, outcome.stderr) == (0, "")


if __name__ == "__main__":
    # A job that a shell starts in the background inherits a SIGINT that is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    globals()[sys.argv[1]]()
