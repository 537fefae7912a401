-- Everything that a script or a function's body can mention by name.
select o.class::oid, o.oid, n.nspname, o.name, o.body
  from (select 'pg_class'::regclass, oid, relnamespace, relname, ''
          from pg_class
         where relkind in ('r', 'p', 'v', 'm', 'f', 'S') and relpersistence <> 't'
        union all
        select 'pg_proc'::regclass, oid, pronamespace, proname,
               concat_ws(' ', prosrc, array_to_string(proconfig, ' '))
          from pg_proc) as o(class, oid, schema, name, body)
  join pg_namespace n on n.oid = o.schema
 where o.oid >= 16384  -- Not made by initdb.
   and not exists (select from pg_depend
                    where classid = o.class and objid = o.oid and deptype = 'e')
