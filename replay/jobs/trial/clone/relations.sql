select c.oid,
       c.oid::regclass::text as name,
       c.relkind::text as kind,
       (select inhparent from pg_inherits where inhrelid = c.oid and c.relispartition) as parent,
       has_table_privilege(c.oid, 'select') and has_schema_privilege(c.relnamespace, 'usage')
           as may_select,
       c.relrowsecurity and row_security_active(c.oid) as has_row_security,
       c.relispopulated as is_populated
  from pg_class c
 where c.relkind in ('r', 'p', 'v', 'm', 'f', 'S') and c.relpersistence <> 't' and c.oid >= 16384
   and not exists (select from pg_depend
                    where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
 order by c.oid
