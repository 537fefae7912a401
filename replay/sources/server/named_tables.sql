with recursive spellings as (
    select c.oid,
           array[c.relname::text, quote_ident(c.relname), n.nspname || '.' || c.relname,
                 format('%%I.%%I', n.nspname, c.relname)] as names
      from pg_class c join pg_namespace n on n.oid = c.relnamespace
     where c.relkind in ('r', 'm', 'p')
), exact as (
    select oid from spellings where %(name)s = any(names)
), family as (
    select oid from exact
    union
    select oid from spellings where lower(%(name)s) = any(names) and not exists (table exact)
    union
    select i.inhrelid from pg_inherits i join family on i.inhparent = family.oid
)
select oid from family
