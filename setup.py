"""Builds the C. The `wfst_asr/*/native/` folders become one extension, `wfst_asr._native`, with all their api.h."""

import os
import re
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup

ROOT = Path("wfst_asr")
MSVC_FLAGS = "/O2 /std:c11"
GCC_FLAGS = "-O3 -fvisibility=hidden -fno-wrapv -fno-math-errno -fno-trapping-math"
OWN_FLAGS = os.environ.get("WFST_ASR_CFLAGS", "").split()  # unlike CFLAGS, these come last and so win


def extension(scratch: str = "build") -> Extension:
    includes = "".join(
        f'#include "{api.relative_to(ROOT).as_posix()}"\n' for api in sorted(ROOT.glob("*/native/api.h"))
    )
    ffi = FFI()
    ffi.cdef(declarations(includes, set()))
    ffi.set_source("wfst_asr._native", includes)
    glue = Path(scratch, "glue.c")
    glue.parent.mkdir(parents=True, exist_ok=True)
    ffi.emit_c_code(str(glue))
    return Extension(
        "wfst_asr._native",
        sources=[path.as_posix() for path in (glue, *sorted(ROOT.glob("*/native/*.c")))],
        depends=[path.as_posix() for path in sorted(ROOT.glob("*/native/*.h"))],
        include_dirs=[str(ROOT)],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        libraries=[] if os.name == "nt" else ["m"],
        extra_compile_args=[*(MSVC_FLAGS if os.name == "nt" else GCC_FLAGS).split(), *OWN_FLAGS],
    )


def declarations(text: str, seen: set[str]) -> str:
    """Return C as cffi reads it: each of our own includes spelled out once, and other directives dropped."""

    def spelled_out(include: re.Match[str]) -> str:
        if include[1] in seen:
            return ""
        seen.add(include[1])
        return declarations((ROOT / include[1]).read_text("utf-8"), seen)

    return re.sub(r"^#(include|pragma).*$", "", re.sub(r'^#include "(.+)"$', spelled_out, text, flags=re.M), flags=re.M)


if __name__ == "__main__":
    setup(ext_modules=[extension()], options={"bdist_wheel": {"py_limited_api": "cp311"}})
