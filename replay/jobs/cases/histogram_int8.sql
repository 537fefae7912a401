-- Each value is there ten times, so all of them are most common values.
create table {table} (key int8);
alter table {table} alter key set statistics {target};
insert into {table} select n / 10 from generate_series(1, {rows}) n;
