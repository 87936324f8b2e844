"""A step and another thread change the same Python objects, during a trace or during a run."""

import array
import collections
import contextlib
import functools
import queue
import random
import sys
import threading
import types

import numpy as np
import pytest
import torch
from against_eager import MESH, both_ways, recorded, traces

import serrate
from serrate._program import Program

X = torch.ones(3)
COUNT = 0


class Helper:
    """A thread that does a job each time that it is asked, while the asking thread waits."""

    def __init__(self, job):
        self._job, self.results = job, []
        # A trace follows what its model names, so the model gets only these.
        asked, done = threading.Semaphore(0), threading.Semaphore(0)
        self._asked, self._done, self._is_over = asked, done, False
        self.ask = lambda: (asked.release(), done.acquire(timeout=60))
        self._thread = threading.Thread(target=self._serve)

    def _serve(self):
        while self._asked.acquire() and not self._is_over:
            self.results.append(self._job())
            self._done.release()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_over = True
        self._asked.release()
        self._thread.join()


def in_new_thread(job):
    results = []
    thread = threading.Thread(target=lambda: results.append(job()))
    thread.start()
    thread.join()
    return results[0]


# Each gives a function that counts one up, and one that says how often it has been called.
def attribute(make=types.SimpleNamespace):
    state = make()
    state.n = 0

    def bump():
        state.n += 1

    return bump, lambda: state.n


def slot():
    return attribute(type("Slotted", (), {"__slots__": ["n"]}))


def attribute_of_a_class():
    return attribute(lambda: type("Counter", (), {}))


def entry(make=lambda: {0: 0}):
    table = make()

    def bump():
        table[0] += 1

    return bump, lambda: table[0]


def element_of_a_numpy_array():
    return entry(lambda: np.zeros(2))


def element_of_an_array():
    return entry(lambda: array.array("i", [0]))


def new_key():
    table = {}
    return lambda: table.update({len(table): None}), table.__len__


def item_of_a_list(make=list):
    items = make()
    return lambda: items.append(1), items.__len__


def item_of_a_deque():
    return item_of_a_list(collections.deque)


def member_of_a_set():
    members = set()
    return lambda: members.add(len(members)), members.__len__


def variable_of_a_closure():
    count = 0

    def bump():
        nonlocal count
        count += 1

    return bump, lambda: count


def global_variable():
    start = COUNT

    def bump():
        global COUNT
        COUNT += 1

    return bump, lambda: COUNT - start


def generator_of_python(make=random.Random):
    generator, twin = make(0), make(0)
    draws = [twin.random() for _ in range(20)]
    return lambda: generator.random(), lambda: draws.index(generator.random())


def generator_of_numpy():
    return generator_of_python(np.random.default_rng)


KINDS = pytest.mark.parametrize(
    "kind",
    [
        *(attribute, slot, attribute_of_a_class, entry, new_key, item_of_a_list, item_of_a_deque),
        *(member_of_a_set, variable_of_a_closure, global_variable, element_of_a_numpy_array),
        *(element_of_an_array, generator_of_python, generator_of_numpy),
    ],
)


@KINDS
@pytest.mark.parametrize("order", ["ours theirs", "theirs ours", "ours theirs ours theirs"])
def test_a_change_during_a_trace_is_kept(kind, order):
    bump, count = kind()
    with Helper(bump) as helper:
        acts = [bump if word == "ours" else helper.ask for word in order.split()]

        def step(x):
            for act in acts:
                act()
            return x + 1

        program = serrate.from_torch(recorded(step), (X,), MESH)
        # The step meets the state only when it first calls `bump`.
        is_refused = order.startswith("ours")
        refusal = pytest.raises(serrate.Error, match="another thread has changed '")
        with refusal if is_refused else contextlib.nullcontext():
            program(X)
    assert count() == 2 * order.count("theirs") + (not is_refused)


@KINDS
@both_ways
def test_a_change_during_a_run_is_kept(kind, way, monkeypatch):
    bump, count = kind()
    program = serrate.from_torch(way(lambda x: (bump(), x + 1)[1]), (X,), MESH)
    run, done = Program._execute, []
    with Helper(bump) as helper:

        def run_and_wait(*args):
            if not helper.results:
                helper.ask()
            return run(*args)

        monkeypatch.setattr(Program, "_execute", run_and_wait)
        for _ in range(2):
            with contextlib.suppress(serrate.Error):
                done.append(program(X))
    assert done
    assert count() == 1 + len(done)


def test_a_thread_that_starts_during_a_trace():
    bump, count = attribute()
    with Helper(lambda: in_new_thread(bump)) as helper:
        ask = helper.ask
        serrate.from_torch(recorded(lambda x: (bump(), ask(), x + 1)[2]), (X,), MESH)
    assert count() == 1


def test_a_key_that_only_the_other_thread_writes():
    table = {}
    with Helper(lambda: table.update(theirs=table.get("theirs", 0) + 1)) as helper:
        ask = helper.ask
        serrate.from_torch(recorded(lambda x: (table.update(ours=x), ask(), x + 1)[2]), (X,), MESH)
    assert table == {"theirs": 1}


def test_other_threads_see_nothing_of_a_trace():
    state = types.SimpleNamespace(total=torch.zeros(3), losses=[], visits=0)
    layer = torch.nn.Linear(3, 3)
    optimizer = torch.optim.SGD(layer.parameters(), 0.5)

    def look():
        state.visits += 1
        rate = optimizer.param_groups[0]["lr"]
        return state.total.tolist(), len(state.losses), type(rate)

    with Helper(look) as helper:
        ask = helper.ask

        def step(x):
            state.total = state.total + x
            state.losses.append(x.sum())
            optimizer.step(lambda: ask() and None)
            return state.total + state.losses[-1]

        program = serrate.from_torch(step, (X,), MESH)
        assert [program(X).tolist() for _ in range(2)] == [[4] * 3, [5] * 3]
    assert (helper.results, state.visits) == ([([n] * 3, n, float) for n in (0, 0, 1)], 3)


def test_other_threads_get_no_fake_from_a_cache():
    row = functools.cache(lambda: torch.arange(3.0))
    with Helper(lambda: row().tolist()) as helper:
        ask = helper.ask
        serrate.from_torch(recorded(lambda x: (row() + x, ask())[0]), (X,), MESH)
    assert helper.results == [[0, 1, 2]]


def test_a_failed_trace_keeps_what_others_did():
    bump, count = item_of_a_list()
    with Helper(bump) as helper, pytest.raises(serrate.Error, match="division by zero"):
        ask = helper.ask
        serrate.from_torch(recorded(lambda x: (bump(), ask(), 1 / 0)), (X,), MESH)
    assert count() == len(helper.results) > 0


@both_ways
def test_an_idle_thread_changes_nothing(way):
    state = types.SimpleNamespace(total=torch.zeros(3))

    def step(x):
        state.total = state.total + x

    with Helper(None):
        program = serrate.from_torch(way(step), (X,), MESH)
        program(X), program(X)
    assert (state.total.tolist(), traces(program)) == ([2] * 3, 1)


def test_a_loop_of_the_step_survives_the_turns_of_a_busy_thread():
    items, is_over, turns = collections.deque(), threading.Event(), []

    def spin():
        while not is_over.wait(0.001):
            turns.append(len(items))

    def step(x):
        items.extend(range(40))
        for item in items:
            x = x + item
        items.clear()
        return x

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        assert serrate.from_torch(recorded(step), (X,), MESH)(X).tolist() == [781] * 3
    finally:
        is_over.set()
        thread.join()
    assert set(turns) == {0}


@pytest.mark.parametrize("make", [threading.Lock, threading.RLock, threading.Condition])
def test_a_call_holds_the_lock_of_its_step(make, monkeypatch):
    lock, state = make(), types.SimpleNamespace(total=torch.zeros(3))

    def step(x):
        with lock:
            state.total = state.total + x

    def is_free():
        return lock.acquire(blocking=False) and not lock.release()

    program, run = serrate.from_torch(step, (X,), MESH), Program._execute
    with Helper(is_free) as helper:
        monkeypatch.setattr(Program, "_execute", lambda *args: (helper.ask(), run(*args))[1])
        program(X)
        helper.ask()
    assert (helper.results, state.total.tolist(), traces(program)) == ([False, True], [1] * 3, 1)


def test_the_holder_of_that_lock_may_call_too():
    lock, total = threading.RLock(), torch.zeros(3)

    def step(x):
        with lock:
            total.add_(x)

    program = serrate.from_torch(step, (X,), MESH)
    thread = threading.Thread(target=program, args=(X,))
    with lock:
        thread.start()
        while program._turn._last_holder is None:
            thread.join(0.001)
        program(X)
    thread.join()
    assert total.tolist() == [2] * 3


@both_ways
@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_tensor_that_changes_during_a_run(way, is_in_place, monkeypatch):
    state = types.SimpleNamespace(total=torch.zeros(3))

    def step(x):
        state.total = state.total.add_(x) if is_in_place else state.total + x

    program, run, times = serrate.from_torch(way(step), (X,), MESH), Program._execute, [1]
    with Helper(lambda: step(10)) as helper:

        def run_and_wait(program, inputs, decide):
            def wait_and_decide(commit):
                if len(helper.results) < times[0]:
                    helper.ask()
                return decide(commit)

            return run(program, inputs, wait_and_decide)

        monkeypatch.setattr(Program, "_execute", run_and_wait)
        program(X)
        assert state.total.tolist() == [11] * 3
        times[0] = 100
        with pytest.raises(serrate.Error, match="another thread keeps changing"):
            program(X)
    assert state.total.tolist() == [10 * len(helper.results) + 1] * 3


def test_a_queue_is_refused_before_another_thread_gets_a_fake():
    jobs = queue.Queue()
    with Helper(None), pytest.raises(serrate.Error, match="uses a queue"):
        serrate.from_torch(lambda x: jobs.put(x + 1), (X,), MESH)
    assert jobs.empty()


def test_another_threads_debugger_stays_on():
    lines = []

    def note(frame, event, _):
        lines.append(event)
        return note

    with Helper(lambda: sys.gettrace() or sys.settrace(note)) as helper:
        ask = helper.ask
        serrate.from_torch(recorded(lambda x: (ask(), ask(), x + 1)[2]), (X,), MESH)
        lines.clear()
        ask()
    assert helper.results == [None, note, note]
    assert "line" in lines
    assert "opcode" not in lines
