-- Each row is an object, another that it needs, and maybe a command without which it does not.
with dependencies as (
    select d.*
      from pg_depend d
     where d.objid >= 16384 and d.refobjid >= 16384
       and d.classid <> 'pg_policy'::regclass
       -- A materialized view is copied as a table, so it needs nothing that its query reads.
       and not (d.classid = 'pg_rewrite'::regclass and d.objid in (
                    select r.oid from pg_rewrite r join pg_class c on c.oid = r.ev_class
                     where c.relkind = 'm'))
)
-- What an object refers to. A partition does without its parent, and a sequence without its table.
select classid, objid, refclassid, refobjid, null
  from dependencies
 where deptype in ('n', 'i') or (deptype = 'a' and classid <> 'pg_class'::regclass)
union
-- Its parts: indexes, constraints, triggers, rules, defaults and partitions.
select refclassid, refobjid, classid, objid, null from dependencies where deptype in ('a', 'i')
union
select 'pg_class'::regclass::oid, inhparent, 'pg_class'::regclass::oid, inhrelid, null
  from pg_inherits
union
-- A change to a row is checked against the tables that refer to it, or is passed on to them.
select 'pg_class'::regclass::oid, confrelid, 'pg_class'::regclass::oid, conrelid, command
  from pg_constraint, unnest(array['delete', 'truncate', 'update']) as command
 where contype = 'f' and (command <> 'update' or confupdtype not in ('a', 'r'))
