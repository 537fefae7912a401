-- Functions that are not in C, and types whose input may check a domain or call such a function.
select proname::text from pg_proc where oid >= 16384 and prolang not in (12, 13)
union
select t.typname::text
  from pg_type t left join pg_type e on e.oid = t.typelem
 where t.oid >= 16384 and coalesce(e.typtype, t.typtype) <> 'b'
