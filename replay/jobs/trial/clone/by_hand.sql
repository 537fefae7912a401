-- The statements that create a relation which pg_dump cannot give us as a table, and its indexes.
select c.oid,
       array[format('create %%s table %%s %%s %%s %%s',
           case c.relpersistence when 'u' then 'unlogged' end,
           c.oid::regclass,
           case when c.relispartition
                then format('partition of %%s %%s', i.inhparent::regclass,
                            pg_get_expr(c.relpartbound, c.oid))
                else format('(%%s)', attributes.definitions) end,
           'partition by ' || pg_get_partkeydef(c.oid),
           'with (' || array_to_string(c.reloptions, ', ') || ')')] || attributes.options,
       array(select pg_get_indexdef(indexrelid) from pg_index
              where indrelid = c.oid and indisvalid and c.relispartition
                and indexrelid not in (select inhrelid from pg_inherits)),
       pg_get_expr(c.relpartbound, c.oid)
  from pg_class c
  left join pg_inherits i on i.inhrelid = c.oid,
       lateral (
           select string_agg(format('%%I %%s %%s', attname, format_type(atttypid, atttypmod),
                                    'collate ' || nullif(attcollation, 0)::regcollation::text),
                             ', ' order by attnum),
                  array_agg(format(
                      'alter table only %%s alter %%2$I set storage %%3$s,'
                      ' alter %%2$I set compression %%4$s, alter %%2$I set statistics %%5$s',
                      c.oid::regclass, attname,
                      case attstorage when 'p' then 'plain' when 'e' then 'external'
                                      when 'm' then 'main' else 'extended' end,
                      case attcompression when 'p' then 'pglz' when 'l' then 'lz4'
                                          else 'default' end,
                      coalesce(attstattarget, -1)))
             from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped
       ) as attributes(definitions, options)
 where c.oid = any(%s::oid[])
