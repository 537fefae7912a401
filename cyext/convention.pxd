cpdef enum Convention:
    COPY
    PGLZ_DECOMPRESS
    PGLZ_COMPRESS
    LZ4
    LZ4_WITH_LEVEL
    ZSTD
    ZSTD_WITH_LEVEL
    SNAPPY
    PGLZ_DECOMPRESS_PREFIXES  # As PGLZ_DECOMPRESS, and its check also asks for prefixes.
