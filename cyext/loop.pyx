"""The one loop that drives every kernel, so that all are timed alike."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t

from clock cimport seconds_now
from kernel cimport Call, Kernel, call_kernel, unpack_kernel
from unit cimport CrcFunction


cdef inline bint fits(uint64_t offset, int64_t size, size_t available) noexcept nogil:
    return 0 <= size and offset <= available and <uint64_t>size <= available - offset


def blank_call():
    """A buffer that holds one Call, from which NumPy learns the layout of the struct."""
    cdef Call call = Call(0, 0, 0, 0)
    cdef Call[::1] calls = <Call[:1]>&call
    return calls.copy()


def run(
    entry, const Call[::1] calls, const uint8_t[::1] source, uint8_t[::1] target,
    int64_t[::1] results,
):
    """Call the kernel once for each of `calls`. Returns the seconds that the calls took."""
    cdef Kernel kernel = unpack_kernel(entry)
    cdef Py_ssize_t index, count = calls.shape[0]
    cdef const Call *call
    cdef double start, end
    if results.shape[0] != count:
        raise ValueError("each call needs one result")
    for index in range(count):
        call = &calls[index]
        if not fits(call.source, call.size, source.shape[0]):
            raise ValueError(f"call {index} reads outside its buffer")
        if not fits(call.target, call.capacity, target.shape[0]):
            raise ValueError(f"call {index} writes outside its buffer")
    with nogil:
        start = seconds_now()
        for index in range(count):
            call = &calls[index]
            results[index] = call_kernel(
                &kernel, &source[call.source], call.size, &target[call.target], call.capacity
            )
        end = seconds_now()
    return end - start


def checksum(uintptr_t crc, const uint8_t[::1] data):
    cdef uint32_t value
    with nogil:
        value = ~(<CrcFunction>crc)(0xFFFFFFFFU, &data[0], data.shape[0])
    return value
