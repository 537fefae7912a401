-- Why an UPDATE may do more than store a value again: a table, some of its columns (or null for
-- all), and the reason. A publication of a partitioned table covers its partitions. The triggers of
-- keys are known by their index, since PostgreSQL 14 calls those of partitions internal as well.
with recursive lineage(relid, above) as (
    select oid, oid from pg_class where oid in (select unnest(%(tables)s::oid[]))
    union
    select relid, inhparent
      from lineage join pg_inherits on inhrelid = above
      join pg_class on oid = inhrelid and relispartition
), published(relid, publication) as (
    select relid, prpubid from lineage join pg_publication_rel on prrelid = above
    union
    select relid, pnpubid
      from lineage join pg_class c on c.oid = above
      join pg_publication_namespace on pnnspid = c.relnamespace
    union
    select relid, p.oid from lineage, pg_publication p where p.puballtables
), hazards(relid, columns, reason) as (
    select tgrelid, case when cardinality(tgattr::int2[]) > 0 then tgattr::int2[] end,
           format('an UPDATE fires the trigger %%I', tgname)
      from pg_trigger
     where tgenabled in ('O', 'A') and tgtype & 16 <> 0 and tgconstrindid = 0
    union all
    select ev_class, null, format('an UPDATE is changed by the rule %%I', rulename)
      from pg_rewrite where ev_type = '2' and ev_enabled in ('O', 'A')
    union all
    select relid, null, format('the publication %%I would send every row again', p.pubname)
      from published join pg_publication p on p.oid = publication
      join pg_class c on c.oid = relid
     where p.pubupdate and c.relpersistence = 'p'
    union all
    select c.oid, null, format('the logical slot %%I would decode every row again', s.slot_name)
      from pg_class c, pg_replication_slots s
     where c.relpersistence = 'p' and s.database = current_database() and s.plugin <> 'pgoutput'
    union all
    select oid, null, 'row security is forced on its owner' from pg_class
     where relrowsecurity and relforcerowsecurity
    union all
    select conrelid, null,
           format('old rows may violate the constraint %%I, which is NOT VALID', conname)
      from pg_constraint
     where contype in ('c', 'n') and not convalidated
    union all
    select attrelid, array[attnum], 'it is a generated column' from pg_attribute
     where attgenerated <> ''
    union all
    select a.attrelid,
           array(select (regexp_matches(d.adbin::text, ':varattno (\d+)', 'g'))[1]::int2),
           format('the generated column %%I would be computed again', a.attname)
      from pg_attribute a join pg_attrdef d on (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
     where a.attgenerated = 's'
)
select * from hazards where relid in (select relid from lineage) order by reason
