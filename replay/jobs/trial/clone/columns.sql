select quote_ident(a.attname) as name,
       case t.typtype when 'd' then format_type(t.typbasetype, t.typtypmod)
                      else format_type(a.atttypid, a.atttypmod) end as base_type,
       t.typstorage <> 'p' as is_toastable,
       a.attstorage = 'e' as is_external,
       a.attgenerated <> '' as is_generated
  from pg_attribute a
  join pg_type t on t.oid = a.atttypid
 where a.attrelid = %s and a.attnum > 0 and not a.attisdropped and a.attgenerated <> 'v'
 order by a.attnum
