select concat_ws('/', coalesce(nullif(c.reltablespace, 0), d.dattablespace),
                 case when c.relisshared then 0 else d.oid end, pg_relation_filenode(c.oid)),
       format('%I.%I', n.nspname, c.relname)
  from pg_class c join pg_namespace n on n.oid = c.relnamespace, pg_database d
 where d.datname = current_database() and pg_relation_filenode(c.oid) is not null
