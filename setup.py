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

AVX2 = ["-DREPLAY_AVX2", "-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [
    *AVX2,
    "-DREPLAY_AVX512",
    *(f"-mavx512{part}" for part in ("bw", "dq", "vl", "vbmi", "vbmi2", "vpopcntdq")),
]
VECTOR_PATHS = {
    "x86_64": {"avx2": AVX2, "avx512": AVX512},
    "aarch64": {"neon": ["-DREPLAY_NEON", "-march=armv8-a+crc"]},
}
ARCHITECTURE = sysconfig.get_platform().rpartition("-")[2]
PATHS = {"portable": [], **VECTOR_PATHS.get(ARCHITECTURE, {})}
PER_PATH = {"crc32c", "fast_decode", "fast_encode", "turbo_encode"}

# These are linked a second time, without Python, into libraries that a server can load. Such a
# library exports the public functions named pglz_*, and runs pglz_prepare when it is loaded.
# No module-level code runs in it, so that function must fill every table.
FOR_SERVERS = {
    "classic_decode",
    "classic_encode",
    "fast_decode",
    "fast_encode",
    "server_hook",
    "turbo_encode",
}
SERVER_EXPORTS = "{ global: pglz_*; local: *; };"

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
# The classic kernels stand in for PostgreSQL's, so they get its -O2, and they call libc's memcpy
# as it does.
AS_POSTGRES = ["-O2", "-fno-builtin-memcpy"]
# Only functions marked inline are inlined, so that two hot loops never compete for registers.
TUNED = ["-O3", "-fno-inline"]
# Without these, the classic compressor's speed varies by a fifth with where its byte loop lands.
ALIGNED = ["-falign-functions=64", "-falign-loops=32", "-falign-jumps=32"]
TUNING = dict.fromkeys(PER_PATH, TUNED) | {
    "fast_decode": [*TUNED, "-falign-loops=64", "-falign-jumps=16"],
    "classic_decode": AS_POSTGRES,
    "classic_encode": [*AS_POSTGRES, *ALIGNED],
}
FLAGS = [
    "-g",  # Profilers need lines, also in an installed wheel.
    "-fno-omit-frame-pointer",
    f"-ffile-prefix-map={Path.cwd()}=.",
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
    "-Wno-unused-function",
]


class Module(Extension):
    """One build of a Cython source."""

    def __init__(self, source, name, path_flags=()):
        self.for_servers = source.stem in FOR_SERVERS
        self.generated = Path("build", "cython", f"{name}.c")
        self.server_library = f"libpglz_{name}.so"
        flags = [*TUNING.get(source.stem, ["-O3"]), *FLAGS, *path_flags]
        if self.for_servers:  # Separate sections let the linker drop all that needs Python.
            flags += ["-ffunction-sections", "-fdata-sections"]
        headers = [*Path("cyext").glob("*.pxd"), *Path("cyext").glob("*.h")]
        super().__init__(
            f"replay.cyext.{name}",
            [str(source)],
            include_dirs=["cyext"],
            depends=sorted(map(str, headers)),
            extra_compile_args=flags,
        )


def modules():
    for source in sorted(Path("cyext").glob("*.pyx")):
        if source.stem in PER_PATH:
            for path, flags in PATHS.items():
                yield Module(source, f"{source.stem}_{path}", flags)
        else:
            yield Module(source, source.stem)


class BuildCython(build_ext):
    def run(self):
        sources = {module.name: module.sources for module in self.extensions}
        super().run()
        for module in self.extensions:
            module.sources = sources[module.name]
            folder = Path(self.get_ext_fullpath(module.name)).parent
            # py-spy maps C lines to Cython lines through the generated C beside the module.
            shutil.copy(module.generated, folder)
            if module.for_servers:
                shutil.copy(Path(self.build_temp, module.server_library), folder)

    def build_extensions(self):
        self.parallel = os.cpu_count()
        self.exports = Path(self.build_temp, "exports.map")
        self.exports.parent.mkdir(parents=True, exist_ok=True)
        self.exports.write_text(SERVER_EXPORTS)
        printed = subprocess.check_output([*self.compiler.compiler_so[:1], "--version"], text=True)
        for module in self.extensions:
            module.define_macros = [("REPLAY_COMPILER", json.dumps(printed.splitlines()[0]))]
            self.translate(module)
        super().build_extensions()

    def build_extension(self, module):
        super().build_extension(module)
        if module.for_servers:
            self.compiler.link_shared_object(
                self.compiler.object_filenames(module.sources, output_dir=self.build_temp),
                str(Path(self.build_temp, module.server_library)),
                libraries=["dl", "pthread"],
                extra_postargs=[
                    "-Wl,--gc-sections,--as-needed,-Bsymbolic,-init=pglz_prepare",
                    f"-Wl,--version-script={self.exports}",
                ],
            )

    def translate(self, module):
        generated = module.generated
        generated.parent.mkdir(parents=True, exist_ok=True)
        newest = max(map(os.path.getmtime, module.sources + module.depends))
        if not generated.exists() or generated.stat().st_mtime < newest:
            options = Main.CompilationOptions(
                Main.default_options,
                include_path=["cyext"],
                output_file=str(generated),
                compiler_directives=DIRECTIVES,
            )
            if Main.compile_single(module.sources[0], options, module.name).num_errors:
                generated.unlink(missing_ok=True)
                raise SystemExit(f"Cython failed on {module.sources[0]}")
        module.sources = [str(generated)]


setup(
    packages=[*find_packages(include=["replay*"]), "replay.cyext"],
    package_dir={"replay.cyext": "cyext"},
    ext_modules=list(modules()),
    cmdclass={"build_ext": BuildCython},
)
