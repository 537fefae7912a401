"""What the running CPU supports, and what built these modules."""

from simd cimport cpu_has_vector_path


cdef extern from *:
    const char *REPLAY_VECTOR_PATH
    const char *REPLAY_COMPILER


def paths():
    """The code paths that run here, fastest first."""
    if cpu_has_vector_path():
        return (REPLAY_VECTOR_PATH.decode(), "portable")
    return ("portable",)


def compiler():
    return REPLAY_COMPILER.decode()
