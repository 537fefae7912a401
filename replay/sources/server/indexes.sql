select i.indrelid, format('%%I', c.relname), c.relam = 403, i.indkey::int2[],
       array(select atttypid from pg_attribute where attrelid = c.oid order by attnum),
       i.indexprs is not null and exists (
           select from pg_attribute
            where attrelid = c.oid and attlen = -1 and i.indkey[attnum - 1] = 0),
       coalesce(i.indexprs::text, ''),
       pg_stat_get_tuples_fetched(c.oid)
  from pg_index i join pg_class c on c.oid = i.indexrelid
 where i.indrelid in (select unnest(%s::oid[]))
 order by c.relname
