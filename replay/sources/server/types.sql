-- The built-in types, all domains, and the types of columns. Only a built-in send function is named.
select t.oid, format_type(t.oid, null), t.typlen, t.typalign::text, t.typstorage <> 'p',
       case when t.typsend::oid between 1 and 16383 then t.typsend::text end,
       t.typbasetype, case when t.typlen = -1 then t.typelem else 0 end
  from pg_type t
 where t.oid < 16384 or t.typtype = 'd' or t.oid = any(%s::oid[])
    or t.oid in (select typbasetype from pg_type)
