-- Each relation that has a file, with the tables above it: an index or a TOAST table is below its
-- table, and a partition or a child below its parent. Only inheritance does not roll up.
with recursive link(below, above, rolls_up) as (
    select indexrelid, indrelid, true from pg_index
    union all
    select reltoastrelid, oid, true from pg_class where reltoastrelid <> 0
    union all
    select i.inhrelid, i.inhparent, c.relispartition
      from pg_inherits i join pg_class c on c.oid = i.inhrelid
     where c.relkind in ('r', 'p')
), lineage(oid, above, depth, rolls_up) as (
    select oid, oid, 0, true from pg_class where relpersistence <> 't'
    union
    select lineage.oid, link.above, lineage.depth + 1, lineage.rolls_up and link.rolls_up
      from lineage join link on link.below = lineage.above
), named as (
    select lineage.*, format('%I.%I', n.nspname, c.relname) as name
      from lineage join pg_class c on c.oid = lineage.above
      join pg_namespace n on n.oid = c.relnamespace
), gathered as (
    select oid, array_agg(name order by depth) as names,
           (array_agg(name order by depth desc) filter (where rolls_up))[1] as top
      from named group by oid
)
select g.names[1], g.top, g.names[2:],
       concat_ws('/', coalesce(nullif(c.reltablespace, 0), d.dattablespace),
                 case when c.relisshared then 0 else d.oid end, pg_relation_filenode(c.oid))
  from gathered g join pg_class c using (oid), pg_database d
 where d.datname = current_database() and pg_relation_filenode(c.oid) is not null
