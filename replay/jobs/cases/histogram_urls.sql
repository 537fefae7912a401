create table {table} (url text);
alter table {table} alter url set statistics {target};
insert into {table}
select format('https://www.example.org/%s/%s/item-%s?campaign=%s',
              (array['catalog', 'support', 'articles', 'downloads'])[1 + n % 4],
              (array['garden', 'kitchen', 'office', 'outdoor', 'travel'])[1 + n % 5],
              left(md5(n::text), 8), n % 97)
  from generate_series(1, {rows}) n;
