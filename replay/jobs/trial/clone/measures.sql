-- Of a table with its partitions. To plan any query on it, the server evaluates the constant parts
-- of its indexes, statistics, partition keys and virtual columns, with the rights of who asks.
with parts(class, oid) as (
    select 'pg_class'::regclass, indexrelid from pg_index where indrelid = any(%(members)s::oid[])
    union all
    select 'pg_statistic_ext'::regclass, oid
      from pg_statistic_ext where stxrelid = any(%(members)s::oid[])
    union all
    select 'pg_class'::regclass, unnest(%(members)s::oid[])
), functions as (
    select coalesce(o.oprcode::oid, d.refobjid) as oid
      from parts
      join pg_depend d on d.classid = parts.class and d.objid = parts.oid
      left join pg_operator o on d.refclassid = 'pg_operator'::regclass and o.oid = d.refobjid
     where d.refclassid in ('pg_proc'::regclass, 'pg_operator'::regclass)
)
select sum(pg_table_size(member))::int8,
       sum(pg_relation_size(member))::int8,
       exists (select from functions join pg_proc p using (oid)
                where not pg_has_role(p.proowner, current_user, 'member'))
  from unnest(%(members)s::oid[]) as member
