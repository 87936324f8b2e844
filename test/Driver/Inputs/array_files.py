import io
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
        np.savez(self.folder / "a.npz", THREE)
        self.refused("no array named arg0; it holds arr_0. Name them", VECTOR, "--inputs", "a.npz")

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

    def test_a_failed_write_keeps_the_old_file(self):
        (self.folder / "old.npy").write_text("old")
        done = self.start(identity("f32", "f32"), "--output", "old.npy")
        self.assertIn(b"holds one array, not 2", done.stderr)
        self.assertEqual([p.read_text() for p in self.folder.glob("old*")], ["old"])
        self.assertIn(b"cannot write 'no/a.npz'", self.start(VECTOR, "--output", "no/a.npz").stderr)


unittest.main()
