select current_setting('server_version_num')::int as version,
       version() ~* 'x86|i[3-6]86|amd64|darwin|visual|msvc' as signed_char,
       current_setting('server_encoding') as encoding,
       coalesce((select enumvals from pg_settings where name = 'default_toast_compression'),
                '{pglz}') as methods,
       coalesce(current_setting('default_toast_compression', true), 'pglz') as default_method,
       has_function_privilege('pg_read_binary_file(text, bigint, bigint, boolean)', 'execute')
           as reads_files,
       (select n.nspname
          from pg_extension e join pg_namespace n on n.oid = e.extnamespace
         where e.extname = 'pageinspect' and current_setting('is_superuser')::bool)
           as pageinspect_schema,
       (select setting::int from pg_settings where name = 'segment_size') as pages_in_a_file,
       current_setting('block_size')::int as block_size
