-- How many indexes, triggers and statistics objects each of these relations has.
select c.oid::regclass::text,
       (select count(*) from pg_index where indrelid = c.oid and indisvalid),
       (select count(*) from pg_trigger where tgrelid = c.oid and not tgisinternal),
       (select count(*) from pg_statistic_ext where stxrelid = c.oid)
  from pg_class c
 where c.oid::regclass::text = any(%s)
