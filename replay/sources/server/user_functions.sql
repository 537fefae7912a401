-- Languages 12 to 14 are internal, C and SQL.
select p.oid, p.oid::regproc::text,
       p.pronargdefaults = 0 and (p.prolang <> 14 or not exists (
           select from pg_cast c join pg_proc f on f.oid = c.castfunc
            where c.oid >= 16384 and c.castcontext <> 'e' and f.prolang not in (12, 13))),
       case when p.prolang = 14 and not p.prosecdef and p.proconfig is null
            then coalesce(pg_get_function_sqlbody(p.oid), p.prosrc) end
  from pg_proc p
 where p.oid = any(%s::oid[]) and p.oid >= 16384 and p.prolang not in (12, 13)
