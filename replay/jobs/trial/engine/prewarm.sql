-- A new server's buffers are empty, unlike those of the server that it stands for.
-- The smallest relations come last, so that they stay if not everything fits.
create function pg_temp.prewarm(regclass, text, text, int8, int8) returns int8
    as '$libdir/pg_prewarm', 'pg_prewarm' language c;

select count(pg_temp.prewarm(oid, 'buffer', 'main', null, null))
  from (select oid from pg_class
         where relkind in ('r', 'm', 't', 'i') and oid >= 16384 and relpersistence <> 't'
         order by pg_relation_size(oid) desc, oid) as relations;

drop function pg_temp.prewarm;
