"""A cube on a file system that caches or fails, under forks, and with permissions of its own."""

import os
import stat
import struct
import subprocess
import sys

import numpy as np
import pytest

import orefold as of
from processes import output_of, run_python
from small_cube import ROWS, totals

# The environment variable FAULT chooses what goes wrong, and a program may change it as it runs.
SHIM = r"""
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#define REAL(name) ((int (*)(...))dlsym(RTLD_NEXT, #name))
static bool has_renamed;
static bool is(const char* fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }
static bool is_manifest(const char* path) { return strrchr(path, '/') && !strcmp(strrchr(path, '/'), "/manifest"); }
static int fail(int cause) { errno = cause; return -1; }
extern "C" {
int stat(const char* path, struct stat* status) {
  static struct stat first;
  if (is("stale absence") && is_manifest(path)) return fail(ENOENT);
  if (!is("stale stat") || !is_manifest(path)) return REAL(stat)(path, status);
  if (!first.st_ino && REAL(stat)(path, &first)) return -1;
  *status = first;
  return 0;
}
int fstat(int descriptor, struct stat* status) {
  const int result = REAL(fstat)(descriptor, status);
  if (is("reused inode")) status->st_ino = 7;
  return result;
}
int rename(const char* from, const char* to) {
  if (is("killed") && is_manifest(to)) raise(SIGKILL);
  const int result = REAL(rename)(from, to);
  has_renamed |= is_manifest(to);
  return is("rename misreported") && is_manifest(to) ? unsetenv("FAULT"), fail(EIO) : result;
}
int fsync(int descriptor) {
  struct stat status;
  if (fstat(descriptor, &status) || !S_ISDIR(status.st_mode)) return REAL(fsync)(descriptor);
  const bool is_late = has_renamed;
  has_renamed = false;
  if (is("no flush")) return fail(EINVAL);
  return is("every flush") || (is("late flush") && is_late) ? fail(EIO) : REAL(fsync)(descriptor);
}
}
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Gives the environment of a process whose file system has a fault."""
    library = tmp_path_factory.mktemp("shim") / "shim.so"
    subprocess.run(["c++", "-shared", "-fPIC", "-xc++", "-", "-o", library, "-ldl"], input=SHIM, text=True, check=True)
    return lambda fault: os.environ | {"LD_PRELOAD": str(library), "FAULT": fault}


def command(*arguments, env):
    line = [sys.executable, "-m", "orefold", "cube", *map(str, arguments)]
    return subprocess.run(line, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("fault", ["stale stat", "stale absence", "reused inode"])
def test_what_a_network_file_system_caches_loses_no_append(folder, faulty, fault):
    program = """
        one, other = of.Cube.open(sys.argv[1]), of.Cube.open(sys.argv[1])
        one.info()
        for number in range(1, 11):
            (one if number % 2 else other).append({"k": [number], "x": [number]})
        print(one.info()["rows"])
    """
    result = run_python(program, folder, env=faulty(fault))
    assert result.returncode == 0, result.stderr
    assert totals(folder) == (110, 4950 + 55)
    assert fault == "reused inode" or result.stdout == "110\n"


@pytest.mark.parametrize(
    ("fault", "status", "rows", "words"),
    [("no flush", 0, 102, ""), ("late flush", 0, 102, "is in the cube"), ("every flush", 1, 100, "Could not flush")],
)
def test_the_status_of_an_append_says_whether_its_rows_are_in(folder, faulty, fault, status, rows, words):
    (log := folder.parent / "log.csv").write_text("k,x\n1,2\n3,4\n")
    result = command("append", folder, log, env=faulty(fault))
    assert (result.returncode, totals(folder)[0]) == (status, rows)
    assert words in result.stderr
    assert ("flush" in result.stderr) == bool(words)


def test_a_cube_can_be_built_where_folders_cannot_be_flushed(tmp_path, faulty):
    result = run_python(
        'of.Cube.build({"k": [1], "x": [5]}, ["k"], ["x"], sys.argv[1])', tmp_path / "new", env=faulty("no flush")
    )
    assert (result.stderr, totals(tmp_path / "new")) == ("", (1, 5))


@pytest.mark.parametrize("fault", ["late flush", "rename misreported"])
def test_an_append_that_merges_goes_in_once_and_keeps_what_a_crash_would_need(folder, faulty, fault):
    cube = of.Cube.open(folder)
    for _ in range(6):
        cube.append(ROWS)
    before, manifest = set(folder.glob("*.segment")), (folder / "manifest").read_bytes()
    program = """
        import warnings
        warnings.filterwarnings("error", "Could not flush")
        print(of.Cube.open(sys.argv[1]).append({"k": np.arange(100) % 7, "x": np.arange(100)}))
    """
    assert run_python(program, folder, env=faulty(fault)).stdout == "True\n"
    assert totals(folder) == (800, 8 * 4950)
    if fault == "late flush":
        assert (cube.info()["segments"], len(before)) == (1, 7)
        (folder / "manifest").write_bytes(manifest)
        assert totals(folder) == (700, 7 * 4950)


def test_a_killed_first_build_can_be_built_over(tmp_path, faulty):
    for _ in range(2):
        assert (
            run_python('of.Cube.build({"k": [1]}, ["k"], path=sys.argv[1])', tmp_path, env=faulty("killed")).returncode
            < 0
        )
    assert len(list(tmp_path.glob("*.segment"))) == 2
    of.Cube.build(ROWS, ["k"], ["x"], tmp_path)
    assert (totals(tmp_path), len(list(tmp_path.glob("*.segment")))) == ((100, 4950), 1)


FORKS = """
cube = of.Cube.build({"k": [0], "x": [1]}, ["k"], ["x"], sys.argv[1] or None, device="cpu")
rows = {"k": np.arange(2000), "x": np.ones(2000, int)}
def total(where="true"):
    return cube.sql(f"SELECT count(*), sum(x) FROM facts WHERE {where}").to_pylist()[0].values()
def repeat(work):
    while not stop.is_set():
        work()
        time.sleep(0.001)
stop = threading.Event()
threads = [threading.Thread(target=repeat, args=[work]) for work in (lambda: cube.append(rows), total, cube.info)]
cube.append(rows), total()
for thread in threads:
    thread.start()
statuses = set()
for number in range(1, 41):
    time.sleep(0.002)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        cube.append({"k": [-number], "x": [1]})
        count, summed = total()
        os._exit(0 if count == summed and list(total(f"k = {-number}")) == [1, 1] else 1)
    if statuses.add(os.waitpid(child, 0)[1]) or statuses != {0}:
        break
stop.set()
print(statuses, next(iter(total("k < 0"))))
"""


@pytest.mark.parametrize("is_in_memory", [True, False])
def test_a_child_forked_while_threads_append_and_query_uses_the_cube(tmp_path, is_in_memory):
    assert output_of(FORKS, "" if is_in_memory else tmp_path) == f"{{0}} {0 if is_in_memory else 40}\n"


def test_a_child_does_not_keep_the_lock_of_a_parent_that_dies(folder):
    program = """
        cube, is_writing = of.Cube.open(sys.argv[1], "cpu"), threading.Event()
        def stall(*_):
            if threading.current_thread() is not threading.main_thread():
                is_writing.set()
                time.sleep(60)
        def append():
            with of._config.changed_settings(watch=stall):
                cube.append({"k": np.arange(10), "x": np.arange(10)})
        threading.Thread(target=append).start()
        is_writing.wait()
        if os.fork() == 0:
            signal.alarm(20)
            print(cube.append({"k": [1], "x": [50]}), flush=True)
        os._exit(0)
    """
    assert (output_of(program, folder), totals(folder)) == ("True\n", (101, 5000))


def permissions_in(folder):
    return {(stat.S_IMODE(one.st_mode), one.st_uid, one.st_gid) for one in map(os.stat, folder.iterdir())}


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_cubes_files_keep_their_mode_owner_and_group(folder, mode):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for path in folder.iterdir():
        os.chown(path, *owner)
        path.chmod(mode)
    (folder / "writer.lock").unlink()
    cube, other = of.Cube.open(folder), of.Cube.build(ROWS, ["x"])
    for change in (lambda: cube.append(ROWS), cube.compact, lambda: cube.drop("k = 1"), lambda: other.save(folder)):
        before = set(folder.iterdir())
        change()
        assert set(folder.iterdir()) - before
        assert permissions_in(folder) == {(mode, *owner)}


def test_a_private_segment_stays_private_when_it_is_merged(folder):
    next(folder.glob("*.segment")).chmod(0o600)
    cube = of.Cube.open(folder)
    cube.append(ROWS)
    cube.compact()
    assert [stat.S_IMODE(path.stat().st_mode) for path in folder.glob("*.segment")] == [0o600]


def test_the_files_of_a_killed_append_are_as_private_as_the_cube(folder, faulty):
    for path in folder.iterdir():
        path.chmod(0o600)
    run_python('of.Cube.open(sys.argv[1]).append({"k": [1], "x": [1]})', folder, env=faulty("killed"))
    assert (folder / "manifest.next").exists()
    assert {mode for mode, _, _ in permissions_in(folder)} == {0o600}


def test_an_access_control_list_is_kept(folder):
    # The owner may write, one other user may read, and the group and the rest get nothing.
    entries = [(0x01, 6, -1), (0x02, 4, 4321), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        for path in folder.iterdir():
            os.setxattr(path, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no access control lists")
    of.Cube.open(folder).append(ROWS)
    assert {os.getxattr(path, "system.posix_acl_access") for path in folder.iterdir()} == {access}


def test_a_manifest_too_large_to_read_is_not_written(tmp_path):
    name = "k" * (65 << 20)
    with pytest.raises(ValueError, match=r"manifest.*limit"):
        of.Cube.build({name: np.arange(3)}, [name], path=tmp_path / "cube")
    assert not (tmp_path / "cube").exists()
