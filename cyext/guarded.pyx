"""Run a kernel that may be wrong, one unit at a time, in a buffer that shows overruns."""

from libc.stdint cimport int64_t, uint8_t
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

from kernel cimport Call, Kernel, call_kernel, unpack_kernel

cdef enum:
    FENCE = 65536  # Inaccessible on both sides; a multiple of any page size.
    CANARY = 512

FAULTS = (None, "wrote outside its buffer", "returned a wrong size", "gave wrong bytes")


cdef inline bint all_are(const uint8_t *data, uint8_t value) noexcept nogil:
    return data[0] == value and memcmp(data, data + 1, CANARY - 1) == 0


def check(
    entry, inverse, const Call[::1] calls, const uint8_t[::1] source,
    const Call[::1] expected, const uint8_t[::1] raw, int64_t[::1] results, int64_t[::1] progress,
):
    """What the kernel did wrong, or None. `progress[0]` always holds the unit at hand.

    A decompressor must give the `expected` spans of `raw`. A compressor comes with the `inverse`
    that must turn its output back into them.
    """
    cdef Kernel kernel = unpack_kernel(entry), decoder = unpack_kernel(inverse or entry)
    cdef bint compresses = inverse is not None
    cdef size_t room = 0
    cdef Py_ssize_t index
    cdef int fault = 0
    cdef int64_t written
    cdef uint8_t filler
    cdef uint8_t *target
    cdef uint8_t *decoded
    cdef const Call *call
    for index in range(calls.shape[0]):
        room = max(room, <size_t>calls[index].capacity)
    cdef uint8_t[::1] scratch = bytearray(room + 1 if compresses else 1)
    room = (room + 2 * CANARY + FENCE - 1) // FENCE * FENCE
    cdef uint8_t *area = <uint8_t *>mmap(
        NULL, room + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0
    )
    if area == MAP_FAILED or mprotect(area + FENCE, room, PROT_READ | PROT_WRITE):
        raise MemoryError
    with nogil:
        for index in range(calls.shape[0]):
            progress[0] = index
            call = &calls[index]
            target = area + FENCE + room - CANARY - call.capacity
            filler = <uint8_t>(0xA5 + index)
            memset(target - CANARY, filler, call.capacity + 2 * CANARY)
            written = results[index] = call_kernel(
                &kernel, &source[call.source], call.size, target, call.capacity
            )
            if not all_are(target - CANARY, filler) or not all_are(target + call.capacity, filler):
                fault = 1
                break
            decoded = target
            if compresses:
                if written <= 0:
                    continue
                if written > call.capacity:
                    fault = 2
                    break
                decoded = &scratch[0]
                written = call_kernel(&decoder, target, written, decoded, call.size)
            if written != expected[index].size:
                fault = 3 if compresses else 2
                break
            if memcmp(decoded, &raw[expected[index].source], written):
                fault = 3
                break
    munmap(area, room + 2 * FENCE)
    return FAULTS[fault]
