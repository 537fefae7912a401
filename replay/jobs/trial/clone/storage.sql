-- How the columns of these tables are set to store their values.
select a.attrelid::regclass::text as table,
       quote_ident(a.attname) as column,
       case a.attstorage when 'e' then 'external' when 'm' then 'main' else 'extended' end
           as storage,
       case a.attcompression when 'p' then 'pglz' when 'l' then 'lz4' else 'default' end
           as compression
  from pg_attribute a
 where a.attrelid = any(%s::text[]::regclass[]) and a.attnum > 0 and not a.attisdropped
   and a.attstorage <> 'p'
