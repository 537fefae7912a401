\set account random(1, 100000 * :scale)
\set teller random(1, 10 * :scale)
\set branch random(1, :scale)
\set amount random(-5000, 5000)
begin;
update pgbench_accounts set abalance = abalance + :amount, filler = md5(random()::text)::uuid where aid = :account;
select abalance from pgbench_accounts where aid = :account;
update pgbench_tellers set tbalance = tbalance + :amount, filler = md5(random()::text)::uuid where tid = :teller;
update pgbench_branches set bbalance = bbalance + :amount, filler = md5(random()::text)::uuid where bid = :branch;
insert into pgbench_history values (:teller, :branch, :account, :amount, now(), left(md5(random()::text), 22));
commit;
