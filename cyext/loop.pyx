"""The one loop that drives every kernel, so that all are timed alike."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t

from clock cimport seconds_now
from kernel cimport Job, Kernel, call_kernel, unpack_kernel
from unit cimport CrcFunction


cdef inline bint fits(uint64_t offset, int64_t size, size_t available) noexcept nogil:
    return 0 <= size and offset <= available and <uint64_t>size <= available - offset


def run(
    entry, const Job[::1] jobs, const uint8_t[::1] source, uint8_t[::1] target,
    int64_t[::1] results,
):
    """Call the kernel once a job. Returns the seconds that the calls took."""
    cdef Kernel kernel = unpack_kernel(entry)
    cdef Py_ssize_t index, count = jobs.shape[0]
    cdef const Job *job
    cdef double start, end
    if results.shape[0] != count:
        raise ValueError("each job needs one result")
    for index in range(count):
        job = &jobs[index]
        if not fits(job.source, job.size, source.shape[0]):
            raise ValueError(f"job {index} reads outside its buffer")
        if not fits(job.target, job.capacity, target.shape[0]):
            raise ValueError(f"job {index} writes outside its buffer")
    with nogil:
        start = seconds_now()
        for index in range(count):
            job = &jobs[index]
            results[index] = call_kernel(
                &kernel, &source[job.source], job.size, &target[job.target], job.capacity
            )
        end = seconds_now()
    return end - start


def checksum(uintptr_t crc, const uint8_t[::1] data):
    cdef uint32_t value
    with nogil:
        value = ~(<CrcFunction>crc)(0xFFFFFFFFU, &data[0], data.shape[0])
    return value
