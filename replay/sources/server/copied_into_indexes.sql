-- The columns whose values a materialized view copies as they are stored, and then keeps in a
-- B-tree. The stored query of a view names the column that each of its own was taken from.
with recursive held(relid, name, holder) as (
    select m.oid, a.attname, format('%%I of the materialized view %%s', c.relname, m.oid::regclass)
      from pg_index i
      join pg_class c on c.oid = i.indexrelid and c.relam = 403
      join pg_class m on m.oid = i.indrelid and m.relkind = 'm'
      join pg_attribute a on a.attrelid = m.oid and a.attnum = any(i.indkey) and a.attlen = -1
    union
    select source.*, held.holder
      from held, lateral (
           select taken.attrelid, taken.attname
             from pg_rewrite r
             join pg_attribute own on own.attrelid = r.ev_class and own.attname = held.name,
                  regexp_matches(
                      r.ev_action::text,
                      ':resno ' || own.attnum::text || ' :resname (?:\\.|\S)+ :ressortgroupref \d+'
                          || ' :resorigtbl (\d+) :resorigcol (\d+)', 'g') as origin
             join pg_attribute taken
               on (taken.attrelid, taken.attnum) = (origin[1]::oid, origin[2]::int2)
            where r.ev_class = held.relid and r.ev_type = '1'
           union all
           select inhrelid, held.name from pg_inherits where inhparent = held.relid
      ) as source
)
select relid, attnum, holder
  from held join pg_attribute on (attrelid, attname) = (relid, name)
 where relid in (select unnest(%s::oid[]))
 order by holder
