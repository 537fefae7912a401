select distinct method from (
    select unnest(array[pg_column_compression(stavalues1), pg_column_compression(stavalues2),
                        pg_column_compression(stanumbers1), pg_column_compression(stanumbers2)])
      from pg_statistic where starelid = '{table}'::regclass
    union all
    select pg_column_compression(stxdmcv)
      from pg_statistic_ext_data join pg_statistic_ext e on e.oid = stxoid
     where stxrelid = '{table}'::regclass
) as stored(method)
where method is not null
