"""Follows the Python state of code that really runs, where TorchDynamo can't capture it.

`watcher` sees each function before it runs, and `code` says which names it can use. `reach` takes a
snapshot of all that those names lead to. Afterwards, what differs from the snapshots is undone, and
`replay` makes the same changes on each call. `guard` checks that the rest is as it was.
`privacy` keeps all this from other threads, and `signals` knows how a model deals with them.
`settings` and `outside` are for what lies in no Python object.
"""
