/* The interface that a pglz source file implements. Functions are left undeclared,
 * so that files of any PostgreSQL version fit. */
#pragma once

#define PGLZ_MAX_OUTPUT(raw_size) ((raw_size) + 4)

typedef struct PGLZ_Strategy {
    int32 min_input_size, max_input_size, min_comp_rate;
    int32 first_success_by, match_size_good, match_size_drop;
} PGLZ_Strategy;

extern const PGLZ_Strategy *const PGLZ_strategy_default, *const PGLZ_strategy_always;
