-- pgbench's own rows, but with UUID text, since its blank fillers compress unlike any real data.
select setseed(0);
insert into pgbench_branches
select n, 0, md5(random()::text)::uuid from generate_series(1, {scale}) n;
insert into pgbench_tellers
select n, (n - 1) / 10 + 1, 0, md5(random()::text)::uuid from generate_series(1, 10 * {scale}) n;
insert into pgbench_accounts
select n, (n - 1) / 100000 + 1, 0, md5(random()::text)::uuid
  from generate_series(1, 100000 * {scale}) n;
