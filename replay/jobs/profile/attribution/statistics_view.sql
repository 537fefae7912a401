-- The extension's own view, wherever it is installed. Only a superuser can have made it.
select nspname
from pg_extension
     join pg_depend on refclassid = 'pg_extension'::regclass and refobjid = pg_extension.oid
     join pg_class on classid = 'pg_class'::regclass and objid = pg_class.oid
     join pg_namespace on pg_namespace.oid = relnamespace
where extname = 'pg_stat_statements' and deptype = 'e' and relname = 'pg_stat_statements'
