-- Columns that newer versions added to pg_attribute are read through jsonb.
select (select json_agg(json_build_array(
                   a.attnum, a.attname, a.attlen, a.attalign, a.attstorage,
                   to_jsonb(a) ->> 'attcompression',
                   (select proname from pg_proc where oid = t.typsend),
                   a.attlen = -1 and not a.attisdropped and t.typstorage <> 'p'
                       and to_jsonb(a) ->> 'attgenerated' is distinct from 'v',
                   coalesce(has_schema_privilege(n.oid, 'usage')
                            and has_column_privilege(c.oid, a.attnum, 'select'), false),
                   case when a.attlen = -1 and a.atthasmissing and not a.attisdropped
                        then array[(a.attmissingval::text::text[])[1],
                                   format_type(a.atttypid, a.atttypmod)] end
               ) order by a.attnum)
          from pg_attribute a left join pg_type t on t.oid = a.atttypid
         where a.attrelid = c.oid and a.attnum > 0),
       format('%%I.%%I', n.nspname, c.relname), n.nspname, c.relname, c.oid,
       case when c.reltoastrelid <> 0 and has_schema_privilege('pg_toast', 'usage')
                 and has_table_privilege(c.reltoastrelid, 'select')
            then (select relname from pg_class where oid = c.reltoastrelid) end,
       row_security_active(c.oid),
       (select option_value from pg_options_to_table(c.reloptions)
         where option_name = 'toast_tuple_target'),
       (with recursive above(oid) as (
            select inhparent from pg_inherits where inhrelid = c.oid
            union select inhparent from pg_inherits join above on inhrelid = above.oid)
        select coalesce(json_agg(json_build_array(s.nspname, p.relname)), '[]')
          from above join pg_class p using (oid) join pg_namespace s on s.oid = p.relnamespace
         where p.relkind = 'p'
           and (cardinality(%(chosen)s::oid[]) = 0 or p.oid = any(%(chosen)s::oid[])))
  from pg_class c join pg_namespace n on n.oid = c.relnamespace
 where c.relkind in ('r', 'm') and c.relpersistence <> 't' and c.relispopulated
   and (cardinality(%(chosen)s::oid[]) = 0 or c.oid = any(%(chosen)s::oid[]))
   and exists (select from pg_attribute a
                where a.attrelid = c.oid and a.attlen = -1 and a.attnum > 0)
 order by n.nspname, c.relname
