select coalesce(sum(pg_total_relation_size(c.oid)), 0)::int8
  from pg_class c
 where c.relkind in ('r', 'm')
   and c.oid >= 16384  -- Not made by initdb.
   and not exists (select from pg_depend
                    where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
