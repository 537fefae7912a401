"""Build the Cython modules. Hot ones are built once for each CPU path of this architecture."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from Cython.Compiler import Main
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

PER_PATH = {"crc32c", "fast_decode", "fast_encode", "turbo_encode"}
AVX2 = ("avx2", ["-DREPLAY_AVX2", "-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"])
NEON = ("neon", ["-DREPLAY_NEON", "-march=armv8-a+crc"])
ARCHITECTURE = sysconfig.get_platform().rpartition("-")[2]
VECTOR_PATH, VECTOR_FLAGS = {"x86_64": AVX2, "aarch64": NEON, "arm64": NEON}.get(
    ARCHITECTURE, ("portable", [])
)
PATHS = {"portable": [], VECTOR_PATH: VECTOR_FLAGS}

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
# The classic kernels stand in for PostgreSQL's: its -O2, and libc's memcpy, not `rep movsb`.
AS_POSTGRES = ["-O2", "-fno-builtin-memcpy"]
# Only what is marked inline is inlined, so that each hot loop has all the registers.
TUNED = ["-O3", "-fno-inline"]
TUNING = dict.fromkeys(PER_PATH, TUNED) | {
    "classic_decode": AS_POSTGRES,
    # Left to chance, the place of its byte loop costs up to a fifth of its speed.
    "classic_encode": [
        *AS_POSTGRES,
        "-falign-functions=64",
        "-falign-loops=32",
        "-falign-jumps=32",
    ],
}
FLAGS = [
    "-g",  # Profilers need lines, also in an installed wheel.
    "-fno-omit-frame-pointer",
    f"-ffile-prefix-map={Path.cwd()}=.",
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
    "-Wno-unused-function",
    f'-DREPLAY_VECTOR_PATH="{VECTOR_PATH}"',
]


def extensions():
    headers = sorted(str(p) for pattern in ("*.pxd", "*.h") for p in Path("cyext").glob(pattern))
    for source in sorted(Path("cyext").glob("*.pyx")):
        tuning = TUNING.get(source.stem, ["-O3"])
        variants = {f"{source.stem}_{path}": flags for path, flags in PATHS.items()}
        for name, flags in (variants if source.stem in PER_PATH else {source.stem: []}).items():
            yield Extension(
                f"replay.cyext.{name}",
                [str(source)],
                include_dirs=["cyext"],
                depends=headers,
                extra_compile_args=[*tuning, *FLAGS, *flags],
            )


class BuildCython(build_ext):
    def build_extensions(self):
        self.parallel = os.cpu_count()
        printed = subprocess.check_output([*self.compiler.compiler_so[:1], "--version"], text=True)
        for extension in self.extensions:
            extension.define_macros = [("REPLAY_COMPILER", json.dumps(printed.splitlines()[0]))]
            self.translate(extension)
        super().build_extensions()

    def translate(self, extension):
        generated = Path("build", "cython", extension.name.rpartition(".")[2] + ".c")
        generated.parent.mkdir(parents=True, exist_ok=True)
        newest = max(map(os.path.getmtime, extension.sources + extension.depends))
        if not generated.exists() or generated.stat().st_mtime < newest:
            options = Main.CompilationOptions(
                Main.default_options,
                include_path=["cyext"],
                output_file=str(generated),
                compiler_directives=DIRECTIVES,
            )
            if Main.compile_single(extension.sources[0], options, extension.name).num_errors:
                generated.unlink(missing_ok=True)
                raise SystemExit(f"Cython failed on {extension.sources[0]}")
        extension.sources = [str(generated)]

    def run(self):
        sources = {extension.name: extension.sources for extension in self.extensions}
        super().run()
        for extension in self.extensions:
            # py-spy maps C lines to Cython lines through the generated C beside the module.
            shutil.copy(extension.sources[0], Path(self.get_ext_fullpath(extension.name)).parent)
            extension.sources = sources[extension.name]


setup(
    packages=[*find_packages(include=["replay*"]), "replay.cyext"],
    package_dir={"replay.cyext": "cyext"},
    ext_modules=list(extensions()),
    cmdclass={"build_ext": BuildCython},
)
