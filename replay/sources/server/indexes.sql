select i.indrelid, format('%%I', c.relname), amname::text, i.indkey::int2[],
       array(select attlen = -1 and typstorage <> 'p'
               from pg_attribute join pg_type t on t.oid = atttypid
              where attrelid = c.oid order by attnum),
       i.indexprs is not null and exists (
           select from pg_attribute
            where attrelid = c.oid and attlen = -1 and i.indkey[attnum - 1] = 0),
       coalesce(i.indexprs::text, ''),
       pg_stat_get_tuples_fetched(c.oid)
  from pg_index i join pg_class c on c.oid = i.indexrelid join pg_am am on am.oid = c.relam
 where i.indrelid in (select unnest(%s::oid[]))
 order by c.relname
