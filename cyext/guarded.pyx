"""Run a kernel that may be wrong, one unit at a time, in a buffer that shows overruns."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memset
from posix.mman cimport (
    MAP_ANONYMOUS,
    MAP_FAILED,
    MAP_PRIVATE,
    PROT_NONE,
    PROT_READ,
    PROT_WRITE,
    mmap,
    mprotect,
    munmap,
)

from convention cimport Convention
from kernel cimport Call, Kernel, call_kernel, unpack_kernel
from pglz_format cimport PglzDecompress

cdef enum:
    FENCE = 65536  # Inaccessible on both sides; a multiple of any page size.
    CANARY = 512

cdef enum Fault:
    NO_FAULT
    OVERRUN
    WRONG_SIZE
    WRONG_BYTES

FAULTS = {
    OVERRUN: "wrote outside its buffer",
    WRONG_SIZE: "returned a wrong size",
    WRONG_BYTES: "gave wrong bytes",
}

# Room for one call's output, with a canary on each side. It ends just before a fence.
cdef struct Target:
    uint8_t *start
    int32_t capacity
    uint8_t filler


cdef inline Target fresh_target(uint8_t *fence, int32_t capacity, size_t unit) noexcept nogil:
    cdef Target target = Target(fence - CANARY - capacity, capacity, <uint8_t>(0xA5 + unit))
    memset(target.start - CANARY, target.filler, <size_t>capacity + 2 * CANARY)
    return target


cdef inline bint is_canary(const uint8_t *data, uint8_t filler) noexcept nogil:
    return data[0] == filler and memcmp(data, data + 1, CANARY - 1) == 0


cdef inline bint was_overrun(Target target) noexcept nogil:
    return not (
        is_canary(target.start - CANARY, target.filler)
        and is_canary(target.start + target.capacity, target.filler)
    )


cdef Fault judge_decoded(
    Target target, int64_t written, const uint8_t *raw, int32_t raw_size
) noexcept nogil:
    if was_overrun(target):
        return OVERRUN
    if written != raw_size:
        return WRONG_SIZE
    return WRONG_BYTES if memcmp(target.start, raw, raw_size) else NO_FAULT


cdef Fault judge_stream(
    Target target, int64_t written, const uint8_t *raw, int32_t raw_size, const Kernel *decoder,
    uint8_t *scratch,
) noexcept nogil:
    if was_overrun(target):
        return OVERRUN
    if written <= 0:  # A refusal.
        return NO_FAULT
    if written > target.capacity:
        return WRONG_SIZE
    if call_kernel(decoder, target.start, written, scratch, raw_size) != raw_size:
        return WRONG_BYTES
    return WRONG_BYTES if memcmp(scratch, raw, raw_size) else NO_FAULT


cdef Fault try_prefix(
    const Kernel *kernel, const uint8_t *stream, int32_t size, const uint8_t *raw, Target target
) noexcept nogil:
    """A server fetches only as much of the stream as the prefix can need, so it is cut short."""
    cdef int32_t fetched = min(size, (<int64_t>target.capacity * 9 + 7) // 8 + 2)
    cdef int32_t written = (<PglzDecompress>kernel.address)(
        stream, fetched, target.start, target.capacity, False
    )
    return judge_decoded(target, written, raw, target.capacity)


cdef inline int32_t prefix_size(int32_t raw_size, size_t unit) noexcept nogil:
    """Sizes of every order of magnitude, the same in each run."""
    return 1 + ((unit + 1) * 2654435761U % raw_size >> unit % 8)


def check(
    entry, inverse, const Call[::1] calls, const uint8_t[::1] source,
    const Call[::1] expected, const uint8_t[::1] raw, int64_t[::1] results, int64_t[::1] progress,
):
    """What the kernel did wrong, or None. `progress[0]` always holds the unit at hand.

    A decompressor must give the `expected` spans of `raw`. A compressor comes with the `inverse`
    that must turn its output back into them.
    """
    cdef Kernel kernel = unpack_kernel(entry), decoder = unpack_kernel(inverse or entry)
    cdef bint compresses = inverse is not None, in_prefix = False
    cdef size_t room = 0
    cdef Py_ssize_t unit
    cdef Fault fault = NO_FAULT
    cdef Target target
    cdef const Call *call
    cdef const uint8_t *truth
    cdef int32_t raw_size
    for unit in range(calls.shape[0]):
        room = max(room, <size_t>calls[unit].capacity)
    cdef uint8_t[::1] scratch = bytearray(room + 1 if compresses else 1)
    room = (room + 2 * CANARY + FENCE - 1) // FENCE * FENCE
    cdef uint8_t *area = <uint8_t *>mmap(
        NULL, room + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0
    )
    if area == MAP_FAILED or mprotect(area + FENCE, room, PROT_READ | PROT_WRITE):
        raise MemoryError
    with nogil:
        for unit in range(calls.shape[0]):
            progress[0] = unit
            call = &calls[unit]
            truth, raw_size = &raw[expected[unit].source], expected[unit].size
            target = fresh_target(area + FENCE + room, call.capacity, unit)
            results[unit] = call_kernel(
                &kernel, &source[call.source], call.size, target.start, call.capacity
            )
            if compresses:
                fault = judge_stream(target, results[unit], truth, raw_size, &decoder, &scratch[0])
            else:
                fault = judge_decoded(target, results[unit], truth, raw_size)
            if not fault and raw_size and kernel.convention == Convention.PGLZ_DECOMPRESS_PREFIXES:
                target = fresh_target(area + FENCE + room, prefix_size(raw_size, unit), unit)
                fault = try_prefix(&kernel, &source[call.source], call.size, truth, target)
                in_prefix = fault != NO_FAULT
            if fault:
                break
    munmap(area, room + 2 * FENCE)
    return f"{FAULTS[fault]} when asked for a prefix" if in_prefix else FAULTS.get(fault)
