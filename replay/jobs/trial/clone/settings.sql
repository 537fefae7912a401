-- The settings that decide plans, the cost of a query, or the volume of WAL.
select name, reset_val
  from pg_settings
 where category like 'Query Tuning%'
    or name in ('array_nulls', 'bytea_output', 'DateStyle', 'default_text_search_config',
                'default_toast_compression', 'default_transaction_isolation',
                'effective_io_concurrency', 'extra_float_digits', 'full_page_writes',
                'gin_fuzzy_search_limit', 'gin_pending_list_limit', 'hash_mem_multiplier',
                'IntervalStyle', 'io_method', 'maintenance_work_mem', 'max_locks_per_transaction',
                'max_parallel_maintenance_workers', 'max_parallel_workers',
                'max_parallel_workers_per_gather', 'max_worker_processes',
                'parallel_leader_participation', 'shared_buffers', 'standard_conforming_strings',
                'temp_buffers', 'TimeZone', 'track_functions', 'track_io_timing',
                'wal_compression', 'wal_level', 'wal_log_hints', 'work_mem')
