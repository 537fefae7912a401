/* The few names that a pglz source file takes from PostgreSQL's base headers. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHIM_INTEGERS(bits) typedef int##bits##_t int##bits; typedef uint##bits##_t uint##bits;
SHIM_INTEGERS(8) SHIM_INTEGERS(16) SHIM_INTEGERS(32) SHIM_INTEGERS(64)
typedef size_t Size;
typedef uint8 bits8;

/* What a configured tree would say of this machine. Without these, a patch that asks would
 * silently be timed on its slow fallback. */
#define SIZEOF_LONG __SIZEOF_LONG__
#define SIZEOF_LONG_LONG __SIZEOF_LONG_LONG__
#define SIZEOF_SIZE_T __SIZEOF_SIZE_T__
#define SIZEOF_VOID_P __SIZEOF_POINTER__
#define HAVE_LONG_INT_64 1
#define HAVE__BUILTIN_BSWAP16 1
#define HAVE__BUILTIN_BSWAP32 1
#define HAVE__BUILTIN_BSWAP64 1
#define HAVE__BUILTIN_CLZ 1
#define HAVE__BUILTIN_CONSTANT_P 1
#define HAVE__BUILTIN_CTZ 1
#define HAVE__BUILTIN_POPCOUNT 1
#if defined(__x86_64__)
#define USE_SSE2
#elif defined(__aarch64__)
#define USE_NEON
#endif

#define Min(a, b) ((b) < (a) ? (b) : (a))
#define Max(a, b) ((b) > (a) ? (b) : (a))
#define lengthof(items) (sizeof(items) / sizeof(*(items)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define Assert(condition) ((void)0)
#define StaticAssertDecl _Static_assert
#define StaticAssertStmt _Static_assert
#define PGDLLIMPORT
#define INT64CONST INT64_C
#define UINT64CONST UINT64_C
#define PG_INT32_MAX INT32_MAX
#define PG_UINT16_MAX UINT16_MAX
#define PG_UINT32_MAX UINT32_MAX
#define PG_UINT64_MAX UINT64_MAX
#define pg_restrict __restrict
#define pg_noinline __attribute__((noinline))
#define pg_attribute_always_inline inline __attribute__((always_inline))
#define pg_attribute_aligned(bytes) __attribute__((aligned(bytes)))
#define pg_attribute_unused() __attribute__((unused))
