-- The relations that have one of these files or TOAST tables, each with the table that it counts
-- under. This reads only catalogs, and locks no table.
select pg_relation_filenode(stored.oid),
       stored.reltoastrelid,
       format('%%I.%%I', root_schema.nspname, root.relname),
       (select json_agg(json_build_array(case when not attisdropped then attname end,
                                         attlen, attalign, quote_ident(attname),
                                         format_type(coalesce(nullif(typbasetype, 0), atttypid),
                                                     null)) order by attnum)
        from pg_attribute left join pg_type on pg_type.oid = atttypid
        where attrelid = stored.oid and attnum > 0 and indrelid is null)
from pg_class stored
     left join pg_index on indexrelid = stored.oid
     join pg_class root on root.oid = coalesce(pg_partition_root(coalesce(indrelid, stored.oid)),
                                               indrelid, stored.oid)
     join pg_namespace root_schema on root_schema.oid = root.relnamespace
where pg_relation_filenode(stored.oid) = any (%(files)s::oid[])
   or stored.reltoastrelid = any (%(toast_tables)s::oid[])
