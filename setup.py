"""Builds the C. Each `wfst_asr/PACKAGE/native/` folder becomes `wfst_asr.PACKAGE._native`, which exposes its api.h."""

import os
import re
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup

ROOT = Path("wfst_asr")
MSVC_FLAGS = "/O2 /std:c11"
GCC_FLAGS = "-O3 -fvisibility=hidden -fno-wrapv -fno-math-errno -fno-trapping-math"
OWN_FLAGS = os.environ.get("WFST_ASR_CFLAGS", "").split()  # unlike CFLAGS, these come last and so win


def extension(package: str, scratch: str = "build") -> Extension:
    folder = ROOT / package / "native"
    ffi = FFI()
    ffi.cdef(declarations(folder / "api.h"))
    ffi.set_source(f"wfst_asr.{package}._native", f'#include "{package}/native/api.h"')
    glue = Path(scratch, f"{package}_glue.c")
    glue.parent.mkdir(parents=True, exist_ok=True)
    ffi.emit_c_code(str(glue))
    return Extension(
        f"wfst_asr.{package}._native",
        sources=[path.as_posix() for path in (glue, *sorted(folder.glob("*.c")))],
        depends=[path.as_posix() for path in sorted(ROOT.glob("*/native/*.h"))],
        include_dirs=[str(ROOT)],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        libraries=[] if os.name == "nt" else ["m"],
        extra_compile_args=[*(MSVC_FLAGS if os.name == "nt" else GCC_FLAGS).split(), *OWN_FLAGS],
    )


def declarations(header: Path) -> str:
    """Return a header as cffi reads it: our own includes spelled out, other directives dropped."""
    text = re.sub(r'^#include "(.+)"$', lambda m: declarations(ROOT / m[1]), header.read_text("utf-8"), flags=re.M)
    return re.sub(r"^#(include|pragma).*$", "", text, flags=re.M)


if __name__ == "__main__":
    setup(
        ext_modules=[extension(api.parts[1]) for api in sorted(ROOT.glob("*/native/api.h"))],
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
