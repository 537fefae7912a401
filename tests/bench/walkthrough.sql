-- The shop of docs/walkthrough.md. Its owner, app, is no superuser.
create extension pg_stat_statements;
create role app login;
alter database shop owner to app;
drop table documents;
set role app;
select setseed(0);

create table orders (id int primary key, placed date, details jsonb);
insert into orders
select n, date '2026-01-01' + n / 10, purchase(100 + n % 150) from generate_series(1, 3000) n;

create table articles (id int primary key, title text, body text);
insert into articles select n, prose(1), prose(900) from generate_series(1, 150) n;

create table searches (id int primary key, terms text unique);
insert into searches select n, prose(40) from generate_series(1, 1000) n;

create table stock (id int primary key, shelf int, quantity int);
insert into stock select n, n / 200, 50 from generate_series(0, 199999) n;
create index on stock (shelf);
analyze;
