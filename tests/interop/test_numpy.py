"""DLPack and .npy files against a real NumPy. `scripts/test` runs it, with the folder of cargo's build in BUILT."""

import ctypes
import io
import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

import numpy as np

BUILT = Path(os.environ["BUILT"])
LIBRARY = ctypes.PyDLL(BUILT / "libquadrille_test_interop.so")
PYTHON = ctypes.pythonapi
NAMES = {True: b"dltensor_versioned", False: b"dltensor"}
USED = {versioned: b"used_" + name for versioned, name in NAMES.items()}

for exported in ("add_in_place", "make_matrices", "copy_file", "copy_state"):
    getattr(LIBRARY, exported).restype = ctypes.c_char_p
PYTHON.PyCapsule_GetPointer.restype = ctypes.c_void_p
PYTHON.PyCapsule_New.restype = ctypes.py_object


def add_in_place(array, versioned=True):
    capsule = ctypes.py_object(
        array.__dlpack__(max_version=(1, 0) if versioned else None)
    )
    tensor = PYTHON.PyCapsule_GetPointer(capsule, NAMES[versioned])
    PYTHON.PyCapsule_SetName(capsule, USED[versioned])
    return LIBRARY.add_in_place(ctypes.c_void_p(tensor), ctypes.c_bool(versioned))


class Matrices:
    def __init__(self, versioned, planar):
        self.tensor, self.versioned = ctypes.c_void_p(), versioned
        flags = map(ctypes.c_bool, (versioned, planar))
        assert LIBRARY.make_matrices(ctypes.byref(self.tensor), *flags) is None

    def __dlpack__(self, **_):
        return PYTHON.PyCapsule_New(self.tensor, NAMES[self.versioned], None)


class Dlpack(unittest.TestCase):
    def test_a_kernel_writes_into_numpys_own_memory_and_lets_it_go(self):
        for versioned in (True, False):
            for order in "CF":
                array = np.ones((5, 3), np.float32, order=order)
                view = array[1:] if order == "C" else array
                references = sys.getrefcount(view)
                self.assertIsNone(add_in_place(view, versioned))
                rows, columns = np.indices(view.shape)
                np.testing.assert_array_equal(view, 1 + 10 * rows + columns)
                self.assertEqual(sys.getrefcount(view), references)
        self.assertIsNone(add_in_place(np.ones((0, 3), np.float32)))
        self.assertIsNone(add_in_place(np.ones(6, np.float32)[None, :]))

    def test_what_does_not_suit_is_named_and_let_go(self):
        frozen = np.ones((2, 2), np.float32)
        frozen.flags.writeable = False
        for array, cause in [
            (np.ones((2, 2)), b"its type is float64"),
            (np.ones((2, 2), np.complex64), b"complex64"),
            (np.ones(2, np.float32), b"of rank 1"),
            (np.ones((2, 4), np.float32)[:, ::2], b"it has gaps"),
            (np.ones((2, 2), np.float32)[::-1], b"strides [-2, 1]"),
            (frozen, b"read-only"),
        ]:
            references = sys.getrefcount(array)
            self.assertIn(cause, add_in_place(array))
            self.assertEqual(sys.getrefcount(array), references)

    def test_numpy_sees_matrices_by_row_and_column_in_any_layout(self):
        expected = np.tensordot([1000, 100, 10, 1], np.indices((4, 5, 2, 3)), 1)
        for versioned in (True, False):
            for planar in (True, False):
                array = np.from_dlpack(Matrices(versioned, planar))
                np.testing.assert_array_equal(array, expected)
                self.assertEqual(
                    (array.dtype, array.flags.owndata), (np.float32, False)
                )


class Files(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source, self.copy = self.folder / "in.npy", self.folder / "out.npy"

    def copy_file(self, kind, to=None):
        return LIBRARY.copy_file(
            kind.encode(), bytes(self.source), bytes(to or self.copy)
        )

    def check(self, kind, array, version=None):
        with self.source.open("wb") as file:
            np.lib.format.write_array(file, array, version)
        self.assertIsNone(self.copy_file(kind))
        expected = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(np.load(self.copy), expected, strict=True)

    def test_every_type_order_and_version(self):
        types = {"bool": "?", "u8": "u1", "i16": "i2", "i32": "i4", "u64": "u8"}
        values = np.random.default_rng(1).integers(0, 250, (2, 3, 4)) * (
            np.arange(4) != 1
        )
        for name, code in (types | {"f16": "f2", "f32": "f4", "f64": "f8"}).items():
            for version in (1, 2, 3):
                for dtype, order in [
                    (f"{end}{code}", order) for end in "<>" for order in "CF"
                ]:
                    self.check(
                        f"{name} 3", values.astype(dtype, order=order), (version, 0)
                    )

    def test_empty_scalar_and_component_axes(self):
        self.check("f64 0", np.array(2.5, ">f8"))
        self.check("f32 1", np.zeros(0, "f4"))
        self.check("f32 2", np.zeros((3, 0), "f4"))
        self.check("Vec3 1", np.arange(6, dtype="f4").reshape(3, 2).T)
        self.check("Mat3 1", np.arange(18, dtype="f4").reshape(2, 3, 3))

    def test_long_files_are_reordered_and_converted_in_batches(self):
        values = np.random.default_rng(3).integers(0, 2000, (701, 1, 501))
        for dtype in ("<f8", ">f8", ">i2", "<f4"):
            for order in "CF":
                np.save(self.source, values.astype(dtype, order=order))
                self.assertIsNone(self.copy_file("f64 3"))
                np.testing.assert_array_equal(np.load(self.copy), values)
        self.check("i16 3", values.astype("i2").reshape(167, 3, 701, order="F"))
        self.check("Mat3 1", np.arange(360_000, dtype="f4").reshape(-1, 3, 3))

    def test_another_type_loads_unless_a_value_would_change(self):
        for kind, dtype, kept, changed in [
            ("usize", "i8", [0, 2**63 - 1], [-1]),
            ("i32", "i8", [-(2**31), 2**31 - 1], [2**31]),
            ("i32", "u8", [7], [2**64 - 1]),
            ("i32", "f8", [-3.0, 1e9], [0.5, 1e300, np.nan]),
            ("usize", "f4", [2.0**63], [2.0**64, np.inf]),
            ("bool", "u1", [0, 1], [2]),
            ("f64", "f4", [0.1, -np.inf, np.nan, 1e-45], []),
            ("f64", "i8", [-(2**63), 2**53], [2**53 + 1, 2**63 - 1]),
            ("f32", "f8", [0.5, np.inf, np.nan], [0.1, 1e300, 1e-300]),
            ("f32", "?", [True, False], []),
            ("f16", "i2", [2048], [2049]),
        ]:
            np.save(self.source, np.array(kept, dtype))
            self.assertIsNone(self.copy_file(f"{kind} 1"))
            np.testing.assert_array_equal(np.load(self.copy), np.array(kept, dtype))
            for value in changed:
                np.save(self.source, np.array([*kept, value], dtype))
                self.assertRegex(self.copy_file(f"{kind} 1"), b"change.*\nhelp.*astype")

    def test_headers_of_python_2_and_of_other_writers(self):
        for header in [
            b"{'descr': '<f8', 'fortran_order': False, 'shape': (2L,), }",
            b"{u'shape': (2L ,), u'descr': u'<f8', u'fortran_order': True}",
            b'{"descr":"f8","fortran_order":False,"shape":(2,)}\n',
        ]:
            start = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little")
            self.source.write_bytes(start + header + np.ones(2).tobytes())
            self.assertIsNone(self.copy_file("f64 1"))
            self.assertEqual(np.load(self.copy).tolist(), [1, 1])

    def test_a_file_of_another_format_is_named(self):
        archive = io.BytesIO()
        np.savez(archive, x=np.ones(2))
        for contents, cause in [
            (archive.getvalue(), b".npz"),
            (pickle.dumps(np.ones(2)), b"pickle"),
            (b"1.0,2.0\n", b"`savetxt`"),
        ]:
            self.source.write_bytes(contents)
            self.assertIn(cause, self.copy_file("f64 1"))

    def test_a_wrong_type_or_rank_is_named(self):
        for kind, array, cause in [
            (
                "f32 1",
                np.full(2, 0.1),
                b"its type is `<f8`, and an `Array<f32, 1>` needs `f32`",
            ),
            ("f32 1", np.array(["a"]), b"its type is `<U1`"),
            ("f32 1", np.array([None]), b"its type is `|O"),
            ("f32 1", np.ones(2, [("x", "f4"), ("y", "f4")]), b"structured"),
            ("f32 1", np.ones((2, 2), "f4"), b"its shape is [2, 2], of rank 2"),
            ("Vec3 1", np.ones((2, 4), "f4"), b"needs [_, 3]"),
        ]:
            np.save(self.source, array)
            self.assertIn(cause, self.copy_file(kind))

    def test_damage_is_named(self):
        np.save(self.source, np.ones((4, 4), "f4"))
        whole = self.source.read_bytes()
        huge = whole.replace(
            b"(4, 4), }" + b" " * 30, b"(%d, %d), }" % (10**15, 10**15)
        )
        damaged = [(whole[:length], b"truncated") for length in range(6, len(whole))]
        for contents, cause in [
            *damaged,
            (b"", b"does not begin"),
            (whole[:6] + b"\x04" + whole[7:], b"version 4"),
            (whole.replace(b"False", b"Maybe"), b"header is damaged"),
            (whole[:8] + b"\x10\x27" + b"(" * 10_000, b"damaged"),
            (huge, b"too large"),
        ]:
            self.source.write_bytes(contents)
            self.assertIn(cause, self.copy_file("f32 2"))
        self.source.unlink()
        self.assertIn(b"No such file", self.copy_file("f32 2"))

    def test_a_save_replaces_a_file_and_never_writes_into_it(self):
        np.save(self.copy, np.ones(3, "f4"))
        self.copy.chmod(0o600)
        with self.copy.open("rb") as reader:
            self.check("f32 1", np.zeros(9, "f4"))
            self.assertEqual(np.load(reader).tolist(), [1, 1, 1])
        self.assertEqual(self.copy.stat().st_mode & 0o777, 0o600)
        self.assertIn(b"not a plain file", self.copy_file("f32 1", self.folder))
        self.assertIn(
            b"No such file", self.copy_file("f32 1", self.folder / "no" / "out.npy")
        )
        self.assertEqual(sorted(self.folder.iterdir()), [self.source, self.copy])

    def test_a_save_follows_links_and_spares_a_read_only_file(self):
        self.copy.symlink_to("real.npy")
        self.check("f32 1", np.ones(3, "f4"))
        self.check("f32 1", np.zeros(2, "f4"))
        self.assertTrue(self.copy.is_symlink())
        self.copy.chmod(0o444)
        np.save(self.source, np.ones(5, "f4"))
        self.assertIn(b"read-only", self.copy_file("f32 1"))
        self.assertEqual(np.load(self.copy).tolist(), [0, 0])

    def test_a_save_past_the_limit_on_files_is_an_error(self):
        np.save(self.source, np.ones(1000, "f4"))
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        error = self.copy_file("f32 1")
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        self.assertIn(b"needs 4128 bytes", error)
        self.assertEqual(list(self.folder.iterdir()), [self.source])

    def test_a_kill_during_a_save_leaves_a_whole_file_and_no_pile(self):
        values = np.arange(4_000_000, dtype="f4")
        self.check("f32 1", values)
        saver = (
            "import ctypes, sys\n"
            "library, *paths = map(str.encode, sys.argv[1:])\n"
            "while True: ctypes.CDLL(library.decode()).copy_file(b'f32 1', *paths)"
        )
        library = BUILT / "libquadrille_test_interop.so"

        def is_writing(process):
            try:
                handles = Path(f"/proc/{process.pid}/fd").iterdir()
                files = [handle.readlink() for handle in handles]
            except FileNotFoundError:
                return False
            drafts = set(files) - {self.source, self.copy}
            return any(file.parent == self.folder for file in drafts)

        for _ in range(4):
            process = subprocess.Popen(
                [sys.executable, "-c", saver, library, self.source, self.copy]
            )
            while process.poll() is None and not is_writing(process):
                pass
            process.kill()
            self.assertEqual(process.wait(), -signal.SIGKILL)
            np.testing.assert_array_equal(np.load(self.copy), values)
            self.assertLessEqual(len(list(self.folder.iterdir())), 3)
        self.assertIsNone(self.copy_file("f32 1"))
        self.assertEqual(sorted(self.folder.iterdir()), [self.source, self.copy])

    def test_the_hessian_example_solves_numpys_systems(self):
        random = np.random.default_rng(2)
        mass, jacobian = (
            np.tile(np.eye(5), (3, 1, 1)),
            np.asfortranarray(random.random((3, 4, 5))),
        )
        weights, b = random.random((3, 4)), random.random((3, 5))
        for name, array in {
            "mass": mass,
            "jacobian": jacobian,
            "weights": weights,
            "b": b,
        }.items():
            np.save(self.folder / name, array)
        example = [
            BUILT / "examples/tiled_hessian",
            "--device=cpu",
            f"--input={self.folder}",
        ]

        def run(*flags):
            return subprocess.run([*example, *flags], capture_output=True, check=False)

        self.assertEqual(run(f"--output={self.copy}").returncode, 0)
        hessian = mass + np.einsum("eci,ec,ecj->eij", jacobian, weights, jacobian)
        np.testing.assert_allclose(
            np.load(self.copy), np.linalg.solve(hessian, b[..., None])[..., 0]
        )
        np.save(self.folder / "weights", np.ones((3, 9)))
        self.assertIn(
            b"weights.npy has the shape [3, 9]", run("--precision=f64").stderr
        )


class Archives(unittest.TestCase):
    def setUp(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.given, self.saved = folder / "given.npz", folder / "saved.npz"
        self.assertIsNone(LIBRARY.copy_state(None, bytes(self.saved)))
        self.state = self.reopened()

    def reopened(self):
        with np.load(self.saved) as archive:
            return dict(archive)

    def copy(self):
        return LIBRARY.copy_state(bytes(self.given), bytes(self.saved))

    def test_numpy_sees_each_field_by_its_name(self):
        names = "bodies grids[0].heat grids[1].heat step gravity substeps"
        self.assertEqual(list(self.state), names.split())
        bodies = self.state["bodies"]
        self.assertEqual(bodies["position"][2].tolist(), [2, 0.5, -1])
        self.assertEqual(bodies["inertia"][0].tolist(), [[1, 2], [3, 4]])
        self.assertEqual(bodies["shape"]["tag"].tolist(), [0, 1, 2])
        self.assertEqual(bodies["shape"]["Ball"]["radius"][1], 0.25)
        self.assertEqual(bodies["parent"].tolist(), [(False, 0), (True, 0), (True, 1)])
        self.assertEqual(self.state["grids[1].heat"].tolist(), [[1, 2, 3], [4, 5, 6]])
        self.assertEqual((self.state["step"], self.state["step"].dtype), (5, "u8"))

    def test_numpys_own_archives_load(self):
        bodies = self.state["bodies"]
        fields = [(name, bodies.dtype[name]) for name in reversed(bodies.dtype.names)]
        fields = [("id", "i8") if name == "id" else (name, it) for name, it in fields]
        other = np.zeros(3, np.dtype(fields, align=True).newbyteorder(">"))
        for name in bodies.dtype.names:
            other[name] = bodies[name]
        heat = np.asfortranarray(self.state["grids[1].heat"], "f8")
        changed = {"bodies": other, "grids[1].heat": heat, "step": 5}
        for save in (np.savez, np.savez_compressed):
            save(self.given, **(self.state | changed))
            self.assertIsNone(self.copy())
            for name, array in self.reopened().items():
                self.assertEqual(array.tobytes(), self.state[name].tobytes(), name)

    def test_a_wrong_field_is_named(self):
        bodies = self.state["bodies"]
        tagged = bodies.copy()
        tagged["shape"]["tag"][1] = 3
        for name, value, says in [
            ("step", -1, b"would change its value -1"),
            ("step", np.array(None), b"its type is `|O`"),
            ("gravity", np.zeros(1 << 22, "f4"), b"[4194304] in the file, and [3]"),
            ("bodies", bodies[["id", "position"]], b"lack the field `inertia`"),
            ("bodies", tagged, b"`shape.tag` has the value 3"),
        ]:
            np.savez_compressed(self.given, **(self.state | {name: value}))
            self.assertIn(f"the field `{name}`".encode(), self.copy())
            self.assertIn(says, self.copy())

    def test_a_header_cannot_claim_memory(self):
        descr = [("", f"|V{1 << 40}"), *self.state["bodies"].dtype.descr]
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": descr, "fortran_order": False, "shape": (3,)}
        )
        del self.state["bodies"]
        np.savez(self.given, **self.state)
        with zipfile.ZipFile(self.given, "a") as archive:
            archive.writestr("bodies.npy", header.getvalue())
        self.assertIn(b"padding", self.copy())


if __name__ == "__main__":
    unittest.main()
