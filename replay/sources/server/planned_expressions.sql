select * from (
    select indrelid, format('the index %%s', indexrelid::regclass), concat(indexprs, ' ', indpred)
      from pg_index where indexprs is not null or indpred is not null
    union all
    select stxrelid, format('the statistics object %%I', stxname), stxexprs::text
      from pg_statistic_ext where stxexprs is not null
    union all
    select partrelid, 'its partition key', partexprs::text
      from pg_partitioned_table where partexprs is not null
) as planned(relid, holder, tree)
 where relid in (select unnest(%s::oid[]))
