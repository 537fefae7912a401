"""Put kernels in the place of a server's own pglz, and count their calls.

A throw-away server preloads this as a plain library. The server calls its pglz functions directly,
so a library cannot stand in for them by name. Their first instructions are overwritten with a jump
instead. replay/kernels/in_server.py sets the environment variables that are read here.
"""

from libc.errno cimport errno
from libc.stdint cimport int32_t, uint8_t, uint64_t, uintptr_t
from libc.stdio cimport fprintf, stderr
from libc.stdlib cimport getenv
from libc.string cimport strerror
from posix.dlfcn cimport RTLD_NOW, dlerror, dlopen, dlsym
from posix.fcntl cimport O_RDWR, open as open_file
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE, mmap, mprotect
from posix.unistd cimport _exit, close, getpid

from pglz_format cimport PglzCompress, PglzDecompress, Strategy, flag
from simd cimport store_u64


cdef extern from "dlfcn.h":
    void *RTLD_DEFAULT
    const int RTLD_DEEPBIND

cdef extern from "unistd.h" nogil:
    int getpagesize()

cdef extern from "pthread.h" nogil:
    int pthread_atfork(void (*before)(), void (*in_parent)(), void (*in_child)())

cdef extern from * nogil:
    const int RELAXED "__ATOMIC_RELAXED"
    void add_atomically "__atomic_fetch_add"(uint64_t *counter, uint64_t addend, int order)
    void flush_instructions "__builtin___clear_cache"(char *start, char *end)

cdef enum:
    COUNTER_SLOTS = 256
    JUMP_BYTES = 16  # Eight of code, then the address that the code jumps to.

# A process counts in the slot of its id. Each fills a cache line, so processes seldom share one.
cdef struct Counters:
    uint64_t decompress
    uint64_t compress
    uint64_t padding[6]

COUNTERS_BYTES = COUNTER_SLOTS * sizeof(Counters)

cdef Counters *slots
cdef Counters *counters
cdef PglzDecompress decompressor
cdef PglzCompress compressor
cdef const Strategy **server_default
cdef const Strategy **kernel_default


def total_calls(const uint8_t[::1] counters_file):
    """The calls of all processes so far, by operation."""
    cdef const Counters *slot = <const Counters *>&counters_file[0]
    if counters_file.shape[0] != COUNTERS_BYTES:
        raise ValueError("this is not a file of counters")
    return {
        "decompress": sum([slot[index].decompress for index in range(COUNTER_SLOTS)]),
        "compress": sum([slot[index].compress for index in range(COUNTER_SLOTS)]),
    }


cdef extern from *:
    """
    #if defined(__x86_64__)
    #define JUMP_CODE 0xCCCC0000000225FFULL /* jmp *2(%rip), and two bytes of filling */
    #elif defined(__aarch64__)
    #define JUMP_CODE 0xD61F020058000050ULL /* ldr x16, .+8; br x16 */
    #else
    #define JUMP_CODE 0
    #endif
    """
    const uint64_t JUMP_CODE

RUNS_HERE = JUMP_CODE != 0


cdef public int32_t pglz_counted_decompress(
    const uint8_t *source, int32_t size, uint8_t *target, int32_t raw_size, flag check_complete
) noexcept nogil:
    add_atomically(&counters.decompress, 1, RELAXED)
    return decompressor(source, size, target, raw_size, check_complete)


cdef public int32_t pglz_counted_compress(
    const uint8_t *source, int32_t size, uint8_t *target, const Strategy *strategy
) noexcept nogil:
    add_atomically(&counters.compress, 1, RELAXED)
    if strategy == NULL:
        strategy = server_default[0]
    # A patch may have tuned the default strategy, or changed its layout.
    if kernel_default and strategy == server_default[0]:
        strategy = kernel_default[0]
    return compressor(source, size, target, strategy)


cdef void give_up(const char *step, const char *reason) noexcept nogil:
    fprintf(stderr, "replay cannot %s: %s\n", step, reason)
    _exit(1)


cdef void choose_slot() noexcept nogil:
    global counters
    counters = slots + getpid() % COUNTER_SLOTS


cdef void map_counters(const char *path) noexcept nogil:
    global slots
    cdef int file = open_file(path, O_RDWR)
    if file < 0:
        give_up("open the counters of calls", strerror(errno))
    slots = <Counters *>mmap(
        NULL, COUNTER_SLOTS * sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0
    )
    if slots == MAP_FAILED:
        give_up("map the counters of calls", strerror(errno))
    close(file)
    choose_slot()
    pthread_atfork(NULL, NULL, choose_slot)


cdef void *open_kernel(const char *path) noexcept nogil:
    # Deep binding keeps the kernel's own pglz names from resolving to the server's.
    cdef void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND)
    if library == NULL:
        give_up("load the kernel", dlerror())
    return library


cdef void *find(void *library, const char *name) noexcept nogil:
    cdef void *address = dlsym(library, name)
    if address == NULL:
        give_up("find a function", dlerror())
    return address


cdef void redirect(const char *name, uintptr_t replacement) noexcept nogil:
    cdef char *entry = <char *>find(RTLD_DEFAULT, name)
    cdef char *page = entry - <uintptr_t>entry % getpagesize()
    cdef size_t span = entry + JUMP_BYTES - page
    if mprotect(page, span, PROT_READ | PROT_WRITE):
        give_up("write to the server's code", strerror(errno))
    store_u64(entry, JUMP_CODE)
    store_u64(entry + 8, replacement)
    if mprotect(page, span, PROT_READ | PROT_EXEC):
        give_up("run the server's changed code", strerror(errno))
    flush_instructions(entry, entry + JUMP_BYTES)


cdef public void pglz_prepare() noexcept nogil:
    """The loader runs this before the program's main function."""
    global decompressor, compressor, server_default, kernel_default
    cdef void *library
    # Shells and clients inherit the variables too. A server that exports no pglz is also left as
    # it is, and is then found out by its count of calls.
    if dlsym(RTLD_DEFAULT, "pglz_decompress") == NULL:
        return
    map_counters(getenv("REPLAY_COUNTERS"))
    if getenv("REPLAY_DECOMPRESS_LIBRARY"):
        library = open_kernel(getenv("REPLAY_DECOMPRESS_LIBRARY"))
        decompressor = <PglzDecompress>find(library, getenv("REPLAY_DECOMPRESS_SYMBOL"))
        redirect("pglz_decompress", <uintptr_t>&pglz_counted_decompress)
    if getenv("REPLAY_COMPRESS_LIBRARY"):
        library = open_kernel(getenv("REPLAY_COMPRESS_LIBRARY"))
        compressor = <PglzCompress>find(library, getenv("REPLAY_COMPRESS_SYMBOL"))
        server_default = <const Strategy **>find(RTLD_DEFAULT, "PGLZ_strategy_default")
        kernel_default = <const Strategy **>dlsym(library, "PGLZ_strategy_default")
        redirect("pglz_compress", <uintptr_t>&pglz_counted_compress)
