-- Nothing here takes a lock on a table. The columns come as one text, which partitions share.
select c.oid, format('%%I.%%I', n.nspname, c.relname) as relation,
       n.nspname::text as schema, c.relname::text as name, c.relkind::text as kind,
       c.oid < 16384 as is_catalog,
       c.relpersistence = 'p' as is_logged,
       c.relam = 2 as is_heap,
       pg_get_userbyid(c.relowner)::text as owner,
       c.relrowsecurity and row_security_active(c.oid) as hides_rows,
       c.reltoastrelid as toast_oid,
       case when c.reltoastrelid <> 0 and has_schema_privilege('pg_toast', 'usage')
                 and has_table_privilege(c.reltoastrelid, 'select')
            then (select relname::text from pg_class where oid = c.reltoastrelid) end as toast,
       coalesce(c.reloptions, '{}') as options,
       case when c.relispartition
            then (select inhparent from pg_inherits where inhrelid = c.oid) end as parent,
       (select json_agg(json_build_array(
                   a.attnum, a.attname, a.attlen, a.attalign, a.attstorage, a.attcompression,
                   a.atttypid::int8,
                   not a.attisdropped and a.attgenerated <> 'v',
                   coalesce(has_schema_privilege(n.oid, 'usage')
                            and has_column_privilege(c.oid, a.attnum, 'select'), false),
                   -- The default lies in an array with a header of 24 bytes, which trim_array
                   -- unpacks without calling any function of its type.
                   coalesce(pg_column_size(trim_array(a.attmissingval, 0)) - 24, 0)
               ) order by a.attnum)
          from pg_attribute a
         where a.attrelid = c.oid and a.attnum > 0) as attributes,
       pg_stat_get_tuples_returned(c.oid) + pg_stat_get_tuples_fetched(c.oid) as rows_read,
       pg_stat_get_tuples_inserted(c.oid) + pg_stat_get_tuples_updated(c.oid) as rows_written,
       pg_stat_get_tuples_returned(c.reltoastrelid) + pg_stat_get_tuples_fetched(c.reltoastrelid)
           + coalesce((select sum(pg_stat_get_tuples_fetched(indexrelid))::int8
                         from pg_index where indrelid = c.reltoastrelid), 0) as chunks_read,
       pg_stat_get_tuples_inserted(c.reltoastrelid) as chunks_written
  from pg_class c join pg_namespace n on n.oid = c.relnamespace
 where c.relkind in ('r', 'm', 'p') and c.relpersistence <> 't' and c.relispopulated
   and (c.relkind = 'p' or %(all)s or c.oid in (select unnest(%(chosen)s::oid[])))
   and c.relnatts > 0
 order by n.nspname, c.relname
