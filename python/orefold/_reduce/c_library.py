"""These are the functions outside itself that compiled code may call, because every device has them."""

import re

# src/jit/row_kernel.cu defines each for the GPU, with a twin for float32 whose name ends in "f".
_MATH = (
    "acos|acosh|asin|asinh|atan|atan2|atanh|cbrt|cos|cosh|erf|erfc|exp|exp10|exp2|expm1|fmod|frexp|hypot|ldexp|lgamma|"
    "log|log10|log1p|log2|nextafter|pow|sin|sinh|tan|tanh|tgamma"
)
# LLVM turns these into instructions for any device, with exact results.
_INTRINSICS = (
    r"abs|assume|bitreverse|bswap|ceil|copysign|ctlz|ctpop|cttz|expect|experimental\.noalias|fabs|floor|fsh[lr]|"
    r"is\.fpclass|lifetime|masked|maximum|maxnum|memcpy|memmove|memset|minimum|minnum|nearbyint|rint|round|roundeven|"
    r"sqrt|trunc|vector\.reduce|[su](add|cmp|max|min|mul|sub)"
)
_PORTABLE = re.compile(rf"orefold_\w+|({_MATH})f?|llvm\.({_MATH})\.f(32|64)(\.i32)?|llvm\.({_INTRINSICS})(\..*)?")
_MATH_INTRINSIC = re.compile(rf"@llvm\.({_MATH})\.f(32|64)(?:\.i32)?\(")
_EXACT_CALL = re.compile(r"@(ceil|copysign|fabs|floor|nearbyint|rint|round|sqrt|trunc)(f?)\(")
_MATH_CALL = re.compile(rf"@((?:{_MATH})f?)\(")
_NUMBA_WRAPPER = re.compile(rf"@numba_((?:{_MATH}|gamma)f?)\(")
_REMAINDER = re.compile(r"= frem (double|float) ([^,]+), ([^,\n]+)")
_DECLARATION = re.compile(r"^declare [^@]*(@[^(]+)\(.*\n", re.MULTILINE)

# Numba calls this to reshape an array, as its min and max do. Ours succeeds only for an array in C's order.
RESHAPE = """
define i32 @numba_attempt_nocopy_reshape(
    i64 %old_ndim, ptr %old_shape, ptr %old_strides, i64 %ndim, ptr %shape, ptr %strides, i64 %item, i32 %unused
) alwaysinline {
  call i1 @c_strides(i64 %ndim, ptr %shape, ptr %strides, i64 %item, i1 true)
  %is_in_order = call i1 @c_strides(i64 %old_ndim, ptr %old_shape, ptr %old_strides, i64 %item, i1 false)
  %succeeds = zext i1 %is_in_order to i32
  ret i32 %succeeds
}

; This writes the strides of C's order, or returns whether they are those already.
define i1 @c_strides(i64 %ndim, ptr %shape, ptr %strides, i64 %item, i1 %writes) alwaysinline {
start:
  br label %test
test:
  %left = phi i64 [%ndim, %start], [%axis, %write], [%axis, %compare]
  %stride = phi i64 [%item, %start], [%next_stride, %write], [%next_stride, %compare]
  %is_done = icmp eq i64 %left, 0
  br i1 %is_done, label %done, label %step
step:
  %axis = sub i64 %left, 1
  %slot = getelementptr i64, ptr %strides, i64 %axis
  %length_slot = getelementptr i64, ptr %shape, i64 %axis
  %length = load i64, ptr %length_slot
  %next_stride = mul i64 %stride, %length
  br i1 %writes, label %write, label %compare
write:
  store i64 %stride, ptr %slot
  br label %test
compare:
  %found = load i64, ptr %slot
  %is_equal = icmp eq i64 %found, %stride
  %is_unused = icmp ule i64 %length, 1
  %agrees = or i1 %is_equal, %is_unused
  br i1 %agrees, label %test, label %done
done:
  ret i1 %is_done
}
"""


def is_portable(name: str) -> bool:
    return _PORTABLE.fullmatch(name) is not None


def _without_repeated_declarations(code: str) -> str:
    first: dict[str, int] = {}
    return _DECLARATION.sub(lambda line: line[0] * (first.setdefault(line[1], line.start()) == line.start()), code)


def with_portable_names(code: str) -> str:
    """Makes IR call the C library in place of Numba's wrappers of it, and use instructions for what is exact."""
    named = _NUMBA_WRAPPER.sub(lambda call: f"@{'t' * call[1].startswith('gamma')}{call[1]}(", code)
    named = _EXACT_CALL.sub(lambda call: f"@llvm.{call[1]}.f{32 if call[2] else 64}(", named)
    return _without_repeated_declarations(named)


def with_gpu_names(code: str) -> str:
    """Makes IR call the kernel's own mathematics. That includes the remainder, which LLVM would round on a GPU."""
    code += "declare double @fmod(double, double)\ndeclare float @fmodf(float, float)\n"
    code = _REMAINDER.sub(
        lambda at: f"= call {at[1]} @fmod{'f' * (at[1] == 'float')}({at[1]} {at[2]}, {at[1]} {at[3]})", code
    )
    code = _MATH_INTRINSIC.sub(lambda call: f"@{call[1]}{'f' * (call[2] == '32')}(", code)
    return _without_repeated_declarations(_MATH_CALL.sub(r"@orefold_gpu_\1(", code))
