"""Runs `serrate` on programs and arrays given in Python, in a fresh folder for each test."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np


def identity(*types):
    arguments = ", ".join(f"%a{i}: {type_}" for i, type_ in enumerate(types))
    values = ", ".join(f"%a{i}" for i in range(len(types)))
    listed = ", ".join(types)
    return f"func.func @main({arguments}) -> ({listed}) {{ return {values} : {listed} }}"


def sharded(sharding):
    return f"{{serrate.sharding = #serrate.sharding<@mesh, {sharding}>}}"


def numbered(prefix, arrays):
    return {f"{prefix}{i}": array for i, array in enumerate(arrays)}


class CommandTest(unittest.TestCase):
    launcher = ()
    command = ("serrate", "run")

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, program, *flags, inputs=None, **options):
        (self.folder / "main.mlir").write_text(program)
        if inputs is not None:
            np.savez(self.folder / "in.npz", **numbered("arg", inputs))
            flags += ("--inputs", "in.npz")
        return subprocess.run(
            [*self.launcher, *self.command, "main.mlir", *flags],
            cwd=self.folder,
            capture_output=True,
            timeout=600,
            **options,
        )

    def results(self, program, *flags, **options):
        """Also leaves the JSON object in self.report."""
        done = self.start(program, "--output", "out.npz", "--json", *flags, **options)
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        self.report = json.loads(done.stdout)
        with np.load(self.folder / "out.npz") as file:
            results = [file[f"result{i}"] for i in range(len(file.files))]
        (self.folder / "out.npz").unlink()
        return results

    def refused(self, cause, program, *flags, **options):
        """Expects exactly one error, and no output file."""
        done = self.start(program, "--output", "out.npz", *flags, **options)
        errors = done.stderr.decode()
        self.assertEqual(done.returncode, 1, errors)
        self.assertRegex(errors, cause)
        self.assertEqual(errors.count("error:"), 1, errors)
        self.assertEqual(list(self.folder.glob("out.npz*")), [])

    def same(self, actual, expected):
        self.assertEqual(len(actual), len(expected))
        for got, want in zip(actual, expected, strict=True):
            self.assertEqual(got.shape, np.shape(want))
            np.testing.assert_array_equal(got, want)
