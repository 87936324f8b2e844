import io
import json
import os
import unittest
import zipfile

import numpy as np
from harness import CommandTest, identity, numbered

TYPES = {
    "f8": "f64",
    "f4": "f32",
    "f2": "f16",
    "?": "i1",
    "i1": "i8",
    "i2": "i16",
    "i4": "i32",
    "i8": "i64",
}
VECTOR = identity("tensor<3xf32>")
THREE = np.array([1, 2, 3], "f4")


class Reading(CommandTest):
    def test_every_type_as_numpy_saves_it(self):
        arrays = [(np.arange(24).reshape(2, 3, 4) % 7).astype(code) for code in TYPES]
        program = identity(*(f"tensor<2x3x4x{name}>" for name in TYPES.values()))
        swapped = [np.asfortranarray(a.astype(a.dtype.newbyteorder(">"))) for a in arrays]
        for save, saved in [(np.savez, arrays), (np.savez_compressed, swapped)]:
            save(self.folder / "a.npz", note=np.array([{}], object), **numbered("arg", saved))
            results = self.results(program, "--inputs", "a.npz")
            self.same(results, arrays)
            self.assertEqual([r.dtype for r in results], [a.dtype for a in arrays])

    def test_header_versions_and_zip64(self):
        with zipfile.ZipFile(self.folder / "a.npz", "w") as archive:
            for i in range(3):
                with archive.open(f"arg{i}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, THREE + i, version=(i + 1, 0))
        results = self.results(identity(*["tensor<3xf32>"] * 3), "--inputs", "a.npz")
        self.same(results, [THREE + i for i in range(3)])

    def test_scalars_empty_arrays_and_ranks(self):
        inputs = [np.float32(2.5), np.int64(7), True, np.zeros((0, 3), "f4"), np.ones((2, 5), "i4")]
        types = ["tensor<f32>", "index", "i1", "tensor<?x3xf32>", "tensor<*xi32>"]
        self.same(self.results(identity(*types), inputs=inputs), inputs)

    def test_unsigned_arrays_fill_signless_integers(self):
        results = self.results(identity("tensor<2xi8>"), inputs=[np.array([1, 255], "u1")])
        self.same(results, [[1, -1]])

    def test_bfloat16_is_two_raw_bytes(self):
        program = """func.func @main(%x: tensor<3xbf16>) -> (tensor<3xf32>, tensor<3xbf16>) {
          %y = arith.extf %x : tensor<3xbf16> to tensor<3xf32>
          return %y, %x : tensor<3xf32>, tensor<3xbf16> }"""
        raw = (THREE.view("u4") >> 16).astype("u2").view("V2")
        wide, narrow = self.results(program, inputs=[raw])
        self.same([wide, narrow.view("u2")], [THREE, raw.view("u2")])

    def test_npy_files_and_pipes(self):
        np.save(self.folder / "a.npy", THREE)
        self.start(
            VECTOR, "--inputs", "a.npy", "--output", "b.npy", "--expect", "a.npy", check=True
        )
        self.same([np.load(self.folder / "b.npy")], [THREE])
        piped = io.BytesIO()
        np.savez(piped, arg0=THREE)
        self.same(self.results(VECTOR, "--inputs", "-", input=piped.getvalue()), [THREE])

    def test_arrays_that_do_not_fit_are_named(self):
        self.refused(
            r"arg0 of 'in.npz' is float64\[3\], but argument 0 of @main is tensor<3xf32>; "
            "convert it to float32",
            VECTOR,
            inputs=[np.zeros(3)],
        )
        self.refused(r"is float32\[3, 1\], but", VECTOR, inputs=[THREE[:, None]])
        self.refused(
            r"is float32\[3\], but argument 0 of @main is f32", identity("f32"), inputs=[THREE]
        )
        self.refused("dtype '<c8'", VECTOR, inputs=[THREE.astype("c8")])

    def test_damaged_files_are_refused(self):
        np.savez(self.folder / "a.npz", arg0=THREE)
        whole = (self.folder / "a.npz").read_bytes()
        for cause, contents in [
            ("not an .npz or .npy file", b""),
            ("not an .npz or .npy file", b"1,2,3\n"),
            ("cut short or damaged", whole[:-30]),
            ("CRC error", whole.replace(THREE.tobytes(), (THREE + 1).tobytes())),
        ]:
            (self.folder / "a.npz").write_bytes(contents)
            self.refused(cause, VECTOR, "--inputs", "a.npz")
        self.refused("'missing.npz': No such file", VECTOR, "--inputs", "missing.npz")
        self.refused("Is a directory", VECTOR, "--inputs", ".")


class Naming(CommandTest):
    PROGRAM = """func.func @main(%x: tensor<3xf32>, %arg0: tensor<3xf32> loc("fc.weight"))
        -> tensor<3xf32> {
      %y = arith.subf %x, %arg0 : tensor<3xf32>
      return %y : tensor<3xf32> }"""
    X, W = THREE * 3, THREE
    INPUTS = ("--inputs", "a.npz")

    def save(self, *unnamed, **named):
        np.savez(self.folder / "a.npz", *unnamed, **named)

    def test_by_number_by_position_or_by_name(self):
        for unnamed, named in [
            ([self.X, self.W], {}),
            ([], {"fc.weight": self.W, "x": self.X}),
            ([self.X], {"fc.weight": self.W}),
            ([], {"x": self.X, "arg1": self.W}),
            ([], {"x": self.X, "arg0": self.X, "arg1": self.W}),
        ]:
            self.save(*unnamed, **named)
            self.same(self.results(self.PROGRAM, *self.INPUTS), [THREE * 2])

    def test_a_number_is_always_a_position(self):
        program = self.PROGRAM.replace("%x", "%arg1").replace(' loc("fc.weight")', "")
        self.same(self.results(program, inputs=[self.X, self.W]), [THREE * 2])

    def test_ambiguous_names_are_refused(self):
        self.save(self.W, x=self.X)
        self.refused("both arr_0 and x could be arg0", self.PROGRAM, *self.INPUTS)
        self.save(self.X, self.W, arg1=self.X)
        self.refused("both arg1 and arr_1 could be arg1", self.PROGRAM, *self.INPUTS)
        self.save(self.X, self.W, THREE)
        self.refused("more arrays without a name than the 2 needed", self.PROGRAM, *self.INPUTS)
        self.save(x=self.X)
        self.refused("no array named arg1 or fc.weight; it holds x", self.PROGRAM, *self.INPUTS)
        self.refused(
            "2 arguments are named 'x'", self.PROGRAM.replace("fc.weight", "x"), *self.INPUTS
        )

    def test_expected_results_are_never_the_inputs(self):
        np.savez(self.folder / "b.npz", THREE * 2)
        self.save(self.X, self.W, result0=THREE * 2)
        for reference in ("a.npz", "b.npz"):
            self.start(self.PROGRAM, *self.INPUTS, "--expect", reference, check=True)
        self.save(THREE)
        done = self.start(VECTOR, *self.INPUTS, "--expect", "./a.npz")
        self.assertEqual(done.returncode, 1)
        self.assertIn(b"no array named result0", done.stderr)


def safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


class Safetensors(CommandTest):
    INPUTS = ("--inputs", "a.safetensors")

    def save(self, contents):
        (self.folder / "a.safetensors").write_bytes(contents)

    def test_every_type_in_and_out(self):
        names = ["F64", "F32", "F16", "BOOL", "I8", "I16", "I32", "I64"]
        arrays = [(np.arange(3) % 2).astype(code) for code in TYPES]
        header, data = {"__metadata__": {"format": "pt"}, "unread": entry("C64", [0], 0, 0)}, b""
        for i, (name, array) in enumerate(zip(names, arrays, strict=True)):
            header[f"a{i}"] = entry(name, [3], len(data), len(data) + array.nbytes)
            data += array.tobytes()
        self.save(safetensors(header, data))
        program = identity(*(f"tensor<3x{name}>" for name in TYPES.values()))
        self.start(program, *self.INPUTS, "--output", "b.safetensors", check=True)
        self.same(self.results(program, *self.INPUTS, "--expect", "b.safetensors"), arrays)

        written = (self.folder / "b.safetensors").read_bytes()
        start = 8 + int.from_bytes(written[:8], "little")
        header = json.loads(written[8:start])
        for i, (name, array) in enumerate(zip(names, arrays, strict=True)):
            begin, end = header[f"result{i}"]["data_offsets"]
            self.assertEqual(header[f"result{i}"], entry(name, [3], begin, end))
            self.assertEqual(written[start + begin : start + end], array.tobytes())
            self.assertEqual((start + begin) % array.itemsize, 0)

    def test_a_header_whose_length_spells_the_start_of_a_zip_file(self):
        header = json.dumps({"arg0": entry("F32", [3], 0, 12)}).encode().ljust(0x4B50)
        self.save(safetensors(header, THREE.tobytes()))
        self.same(self.results(VECTOR, *self.INPUTS), [THREE])

    def test_eight_bit_floats_keep_their_format(self):
        self.save(safetensors({"arr_0": entry("F8_E5M2", [2], 0, 2)}, b"\x3c\x40"))
        e5m2, e4m3 = identity("tensor<2xf8E5M2>"), identity("tensor<2xf8E4M3FN>")
        done = self.start(e5m2, *self.INPUTS, "-o", "b.safetensors", check=True)
        self.assertIn(b"float8_e5m2[2] = 1, 2", done.stdout)
        self.refused("is float8_e5m2.* convert it to float8_e4m3fn", e4m3, *self.INPUTS)
        self.refused("is float8_e5m2.* convert it to int8", identity("tensor<2xi8>"), *self.INPUTS)
        bits = [np.array([0x3C, 0x40], "u1")]
        self.start(e5m2, "--expect", "b.safetensors", inputs=bits, check=True)
        done = self.start(e4m3, "--expect", "b.safetensors", inputs=bits)
        self.assertIn(b"is float8_e4m3fn[2], but float8_e5m2[2] was expected", done.stderr)
        self.refused("does not save which format", e4m3, inputs=[bits[0].view("V1")])

    def test_damaged_files_are_refused(self):
        data, good = THREE.tobytes(), entry("F32", [3], 0, 12)
        twice = json.dumps({"arg0": good, "arg1": entry("F32", [3], 12, 24)}).replace("g1", "g0")
        for cause, contents in [
            ("too short", b""),
            ("not a .safetensors file", b"version https://git-lfs.github.com/spec/v1"),
            ("ends within its header", safetensors({"arg0": good})[:20]),
            ("cut short", safetensors({"arg0": good}, data[:-1])),
            ("describes 12 bytes of data, but it holds 24", safetensors({"arg0": good}, data * 2)),
            ("not JSON", safetensors(b"{arg0}")),
            ("not a JSON object", safetensors([])),
            ("nests more than", safetensors(b"[" * 1000000)),
            ("needs a dtype", safetensors({"arg0": entry("F32", [-3], 0, 12)}, data)),
            ("needs a dtype", safetensors({"arg0": entry("F32", [3], 12, 0)}, data)),
            ("overlap", safetensors({"arg0": good, "other": good}, data)),
            ("share a name", safetensors(twice.encode(), data * 2)),
            ("dtype 'F4'", safetensors({"arg0": entry("F4", [24], 0, 12)}, data)),
            ("not take its 12", safetensors({"arg0": entry("F32", [2**62, 4], 0, 12)}, data)),
        ]:
            self.save(contents)
            self.refused(cause, VECTOR, *self.INPUTS)


class Writing(CommandTest):
    def test_no_results(self):
        self.assertEqual(self.results("func.func @main() { return }"), [])

    def test_links_and_pipes_stay_what_they_are(self):
        (self.folder / "real.npz").touch()
        (self.folder / "link.npz").symlink_to("real.npz")
        self.start(VECTOR, "--output", "link.npz", inputs=[THREE], check=True)
        self.assertTrue((self.folder / "link.npz").is_symlink())

        os.mkfifo(self.folder / "pipe")
        reader = os.open(self.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        self.start(VECTOR, "--output", "pipe", inputs=[THREE], check=True)
        self.assertEqual(os.read(reader, 1 << 16), (self.folder / "real.npz").read_bytes())

    def test_no_input_is_overwritten(self):
        np.savez(self.folder / "a.npz", arg0=THREE, result0=THREE + 1)
        before = (self.folder / "a.npz").read_bytes()
        (self.folder / "soft.npz").symlink_to("a.npz")
        os.link(self.folder / "a.npz", self.folder / "hard.npz")
        for flag in ("--expect", "--inputs"):
            for output in ("a.npz", "./a.npz", "soft.npz", "hard.npz"):
                done = self.start(VECTOR, flag, "a.npz", "--output", output)
                self.assertIn(f"would overwrite 'a.npz', the file of {flag}", done.stderr.decode())
        with (self.folder / "a.npz").open() as piped:
            done = self.start(VECTOR, "--expect", "-", "--output", "a.npz", stdin=piped)
        self.assertIn(b"would overwrite", done.stderr)
        self.assertEqual((self.folder / "a.npz").read_bytes(), before)

    def test_a_failed_write_keeps_the_old_file(self):
        (self.folder / "old.npy").write_text("old")
        done = self.start(identity("f32", "f32"), "--output", "old.npy")
        self.assertIn(b"holds one array, not 2", done.stderr)
        self.assertEqual([p.read_text() for p in self.folder.glob("old*")], ["old"])
        self.assertIn(b"cannot write 'no/a.npz'", self.start(VECTOR, "--output", "no/a.npz").stderr)


unittest.main()
