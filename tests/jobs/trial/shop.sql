-- A database with one of everything that a copy must carry. The role reader may only SELECT.
create role app;
create role reader login password 'sesame-7c1';
create extension pg_trgm;
create schema ext;
create extension hstore schema ext;
create schema shop authorization app;
grant usage on schema shop, ext to reader, app;
alter role reader set search_path = shop, ext, public;
alter role reader set work_mem = '12MB';
alter role reader set shop.tenant = 'north';
set role app;
set search_path = shop, ext, public;

create type mood as enum ('calm', 'busy');
create domain label as varchar(9000) not null check (value <> '');
create table customers (id serial primary key, mood mood, tags hstore);
insert into customers (mood, tags) select 'calm', hstore('n', n::text) from generate_series(1, 50) n;

-- The rows alternate between pglz, lz4 and no compression, whatever the column says now.
create table docs (
    id bigint generated always as identity primary key,
    customer int references customers,
    gone int,
    body jsonb,
    note label,
    length int generated always as (length(note)) stored
);
alter table docs drop gone;
do $$ begin
    for n in 1..90 loop
        execute format('alter table docs alter body set storage %s, alter body set compression %s',
                       case when n % 10 = 0 then 'external' else 'extended' end,
                       case when n % 3 = 0 then 'lz4' else 'pglz' end);
        insert into docs (customer, body, note)
        select 1 + n % 50, jsonb_agg(jsonb_build_object('n', i, 'word', 'item ' || i * n % 17)),
               repeat(E'tab\t\\ é ' || n, 1 + n % 2 * 400)
          from generate_series(1, 200) i;
    end loop;
end $$;
alter table docs alter body set storage extended, alter body set compression default,
                 alter note set statistics 321;
create index docs_by_word on docs using gin (left(note, 40) gin_trgm_ops);
create statistics docs_together on customer, length from docs;

create table audit (what text);
create function record() returns trigger language plpgsql
    as $$ begin insert into shop.audit values (tg_op); return new; end $$;
create trigger recorded after insert on docs for each row execute function record();

create table events (day int, payload text, primary key (day)) partition by range (day);
create table events_early partition of events for values from (0) to (100);
create table events_late partition of events for values from (100) to (300) partition by hash (day);
create table events_even partition of events_late for values with (modulus 2, remainder 0);
create table events_odd partition of events_late for values with (modulus 2, remainder 1);
create index on events_early (length(payload));
insert into events select n, repeat('event ' || n, 500) from generate_series(0, 299) n;
create function payload_of(int) returns text language plpgsql stable
    as $$ begin return (select payload from events where day = $1); end $$;

create table "Odd ""name"".x" ("a b" text);
insert into "Odd ""name"".x" values ('one'), (null);
create view odd_view as select * from "Odd ""name"".x";

create table secret (word text);
insert into secret values (repeat('hidden ', 900));
create materialized view summary as select word collate "C" as word from secret;
create index on summary (length(word));
create view summary_view as select * from summary;

create materialized view unfilled as table summary with no data;

create table guarded (n int);
alter table guarded enable row level security;

-- Planning any query on this table calls the function.
create function canary(int) returns int language plpgsql immutable
    as $$ begin
        if session_user = 'reader' or current_setting('is_superuser')::bool and current_user <> 'app'
        then raise 'run with the rights of %', current_user; end if;
        return $1;
    end $$;
create table trapped (n int, body text);
insert into trapped values (1, repeat('trap ', 900));
create index on trapped (n) where n > canary(0);

create table loose (body text);
insert into loose
select repeat('a', 3000) || string_agg(md5(n::text), '') from generate_series(1, 9) n;
create index on loose (body);

grant select on customers, docs, audit, events, "Odd ""name"".x", odd_view, summary, summary_view,
                unfilled, guarded, trapped, loose to reader;
analyze docs;
