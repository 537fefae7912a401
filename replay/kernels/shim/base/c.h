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

#define Min(a, b) ((b) < (a) ? (b) : (a))
#define Max(a, b) ((b) > (a) ? (b) : (a))
#define lengthof(items) (sizeof(items) / sizeof(*(items)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define Assert(condition) ((void)0)
#define StaticAssertDecl _Static_assert
#define StaticAssertStmt _Static_assert
#define PGDLLIMPORT
#define PG_INT32_MAX INT32_MAX
#define pg_restrict __restrict
#define pg_noinline __attribute__((noinline))
#define pg_attribute_always_inline inline __attribute__((always_inline))
#define pg_attribute_aligned(bytes) __attribute__((aligned(bytes)))
#define pg_attribute_unused() __attribute__((unused))
