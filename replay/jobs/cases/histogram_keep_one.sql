-- So that a capture of the catalogs holds the statistics of one table alone.
delete from pg_statistic where starelid <> '{table}'::regclass;
delete from pg_statistic_ext_data
 where stxoid not in (select oid from pg_statistic_ext where stxrelid = '{table}'::regclass);
