-- The columns of whole numbers that a sequence fills.
select attrelid::regclass::text, quote_ident(attname)
  from pg_attribute
 where atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
   and (attrelid, attnum) in (
        select refobjid, refobjsubid::int2 from pg_depend
         where classid = 'pg_class'::regclass and objid = to_regclass(%(name)s)
        union all
        select adrelid, adnum from pg_attrdef a join pg_depend d on d.objid = a.oid
         where d.classid = 'pg_attrdef'::regclass and d.refobjid = to_regclass(%(name)s))
