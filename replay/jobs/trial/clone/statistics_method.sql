-- The method that compressed most of the planner's statistics on these relations.
select mode() within group (order by method)
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  join pg_stats s on s.schemaname = n.nspname and s.tablename = c.relname,
       unnest(array[pg_column_compression(s.histogram_bounds),
                    pg_column_compression(s.most_common_vals),
                    pg_column_compression(s.most_common_elems)]) as method
 where c.oid = any(%s::oid[])
