"""Builds the C into one extension, `wfst_asr._native`, which offers what each `wfst_asr/*/native/api.h` declares."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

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
        sources=[path.as_posix() for path in (glue, *sorted(ROOT.rglob("*.c")))],
        depends=[path.as_posix() for path in sorted(ROOT.rglob("*.h"))],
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


class ParallelBuild(build_ext):
    """Compiles an extension's files on all cores. setuptools' own `--parallel` works only across extensions."""

    def build_extension(self, ext: Extension) -> None:
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources: list[str], **options: object) -> list[str]:
            compile_in_turn([], **options)  # MSVC sets itself up on its first use, which two threads must not share
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda source: compile_in_turn([source], **options)[0], sources))

        self.compiler.compile = compile_at_once
        super().build_extension(ext)


if __name__ == "__main__":
    setup(
        ext_modules=[extension()],
        cmdclass={"build_ext": ParallelBuild},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
