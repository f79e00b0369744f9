"""A loop opens a cursor for each group, updates through it and closes it. This is each device's IR for those steps.

They hand the updates to the engine, whose side is in src/jit.
"""

from collections.abc import Iterator

from orefold import _core

CURSOR_WORDS = 4

_VALUE_TYPES = {"float64": "double", "float32": "float", "int64": "i64"}

# On the CPU, a cursor has the place for the next update, the end of an UpdateQueue, that queue, and its counts.
_CPU_QUEUE = """
define void @open_queue(ptr %cursor, ptr %queue) alwaysinline {
  %fields = load [4 x ptr], ptr %queue
  %state = insertvalue [4 x ptr] %fields, ptr %queue, 2
  store [4 x ptr] %state, ptr %cursor
  ret void
}

define void @submit_queue(ptr %cursor) alwaysinline {
  %state = load [4 x ptr], ptr %cursor
  %written = extractvalue [4 x ptr] %state, 0
  %queue = extractvalue [4 x ptr] %state, 2
  %fields = load [4 x ptr], ptr %queue
  %begin = extractvalue [4 x ptr] %fields, 0
  %submit = extractvalue [4 x ptr] %fields, 2
  call void %submit(ptr %queue, ptr %written) nounwind
  store ptr %begin, ptr %cursor
  ret void
}

define void @advance_queue(ptr %cursor, i64 %bytes) alwaysinline {
  %state = load [4 x ptr], ptr %cursor
  %update = extractvalue [4 x ptr] %state, 0
  %end = extractvalue [4 x ptr] %state, 1
  %next = getelementptr i8, ptr %update, i64 %bytes
  store ptr %next, ptr %cursor
  %is_full = icmp eq ptr %next, %end
  br i1 %is_full, label %full, label %done, !prof !{!"branch_weights", i32 1, i32 1000}
full:
  call void @submit_queue(ptr %cursor)
  br label %done
done:
  ret void
}
"""

_CPU_STEPS = """
define void @orefold_open_{kind}(ptr %cursor, ptr %queue) alwaysinline {{
  call void @open_queue(ptr %cursor, ptr %queue)
  ret void
}}

define void @orefold_update_{kind}(ptr %cursor, i64 %element, {value} %value) alwaysinline {{
  %update = load ptr, ptr %cursor
  {update}
  ret void
}}

define void @orefold_close_{kind}(ptr %cursor) alwaysinline {{
  call void @submit_queue(ptr %cursor)
  ret void
}}
"""

_CPU_COUNT = """
  %state = load [4 x ptr], ptr %cursor
  %counts = extractvalue [4 x ptr] %state, 3
  %is_shared = icmp eq ptr %counts, null
  br i1 %is_shared, label %shared, label %own
own:
  %count = getelementptr i64, ptr %counts, i64 %element
  %before = load i64, ptr %count
  %after = add i64 %before, 1
  store i64 %after, ptr %count
  ret void
shared:
  store i64 %element, ptr %update
  call void @advance_queue(ptr %cursor, i64 8)
"""

_CPU_VALUE = """
  store i64 %element, ptr %update
  %slot = getelementptr i64, ptr %update, i64 1
  store {value} %value, ptr %slot
  call void @advance_queue(ptr %cursor, i64 16)
"""

# On a GPU, a cursor has the thread's states and the group's DeviceBinding.
_GPU_STEPS = """
declare ptr @orefold_gpu_open_{kind}(ptr) nounwind
declare void @orefold_gpu_update_{kind}(ptr, i64, {value}) nounwind
declare void @orefold_gpu_close_{kind}(ptr) nounwind

define void @orefold_open_{kind}(ptr %cursor, ptr %binding) alwaysinline {{
  %states = call ptr @orefold_gpu_open_{kind}(ptr %binding)
  store ptr %states, ptr %cursor
  %slot = getelementptr ptr, ptr %cursor, i64 1
  store ptr %binding, ptr %slot
  ret void
}}

define void @orefold_update_{kind}(ptr %cursor, i64 %element, {value} %value) alwaysinline {{
  %states = load ptr, ptr %cursor
  call void @orefold_gpu_update_{kind}(ptr %states, i64 %element, {value} %value)
  ret void
}}

define void @orefold_close_{kind}(ptr %cursor) alwaysinline {{
  %slot = getelementptr ptr, ptr %cursor, i64 1
  %binding = load ptr, ptr %slot
  call void @orefold_gpu_close_{kind}(ptr %binding)
  ret void
}}
"""


def _kinds() -> Iterator[tuple[str, str]]:
    """Yields each kind of group, with the type of its values."""
    return ((kind.name, _VALUE_TYPES[kind.name.partition("_")[2]]) for kind in _core.ArgumentKind)


def _cpu_steps(kind: str, value: str) -> str:
    update = _CPU_COUNT if kind.startswith("count") else _CPU_VALUE.format(value=value)
    return _CPU_STEPS.format(kind=kind, value=value, update=update)


def cpu_cursors() -> str:
    return _CPU_QUEUE + "".join(_cpu_steps(kind, value) for kind, value in _kinds())


def gpu_cursors() -> str:
    return "".join(_GPU_STEPS.format(kind=kind, value=value) for kind, value in _kinds())
