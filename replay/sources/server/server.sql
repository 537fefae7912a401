select current_database()::text as database,
       current_setting('server_version_num')::int as version,
       to_json(date_trunc('second', now())) #>> '{}' as captured_at,
       to_json(date_trunc('second', pg_stat_get_db_stat_reset_time(d.oid))) #>> '{}' as stats_since,
       current_setting('server_encoding') as encoding,
       current_user::text as role,
       current_setting('is_superuser')::bool as is_superuser,
       coalesce((select enumvals from pg_settings where name = 'default_toast_compression'),
                '{pglz}') as methods,
       coalesce(current_setting('default_toast_compression', true), 'pglz') as default_method,
       replace(current_setting('wal_compression'), 'on', 'pglz') as wal_compression,
       current_setting('full_page_writes')::bool as full_page_writes
  from pg_database d
 where d.datname = current_database()
