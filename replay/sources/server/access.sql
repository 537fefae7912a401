-- Anyone who can create in pageinspect's schema can add a namesake of get_raw_page, so the
-- function is known by its library, and called with exactly its own argument types.
with pageinspect as (
    select format('%s.get_raw_page(relation::regclass::text, block::%s)',
                  p.pronamespace::regnamespace, p.proargtypes[1]::regtype) as call
      from pg_proc p
     where p.proname = 'get_raw_page' and p.pronargs = 2 and p.probin like '%pageinspect'
       and current_setting('is_superuser')::bool
), files as (
    select format('pg_read_binary_file(pg_relation_filepath(relation)'
                  ' || coalesce(''.'' || nullif(block / %1$s, 0), ''''),'
                  ' mod(block, %1$s) * 8192, 8192, true)', setting) as call
      from pg_settings
     where name = 'segment_size'
       and has_function_privilege('pg_read_binary_file(text, bigint, bigint, boolean)', 'execute')
)
select coalesce((select min(call) from pageinspect), (select call from files)) as page_call,
       version() ~* 'x86|i[3-6]86|amd64|darwin|visual|msvc' as signed_char,
       current_setting('block_size')::int as block_size
