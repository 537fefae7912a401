-- Three columns that move together, with 10,000 combinations at the full size.
create table {table} (a int, b int, c int);
alter table {table} alter a set statistics {target}, alter b set statistics {target},
                    alter c set statistics {target};
insert into {table}
select n / 100, n / 100 + n % 10, n / 100 + n % 10 * 2 from generate_series(1, {rows}) n;
create statistics {table}_mcv (mcv) on a, b, c from {table};
