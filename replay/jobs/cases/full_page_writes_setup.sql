-- UUID text, since pgbench's blank fillers compress unlike any real data.
select setseed(0);
update pgbench_accounts set filler = md5(random()::text)::uuid;
update pgbench_tellers set filler = md5(random()::text)::uuid;
update pgbench_branches set filler = md5(random()::text)::uuid;
