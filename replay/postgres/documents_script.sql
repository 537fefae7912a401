\set seed random(0, 1000000)
\set sentences random_exponential(5, 400, 4)
\set items random_exponential(5, 300, 4)
\set records random_exponential(20, 1500, 4)
select setseed(:seed / 1000000.0);
insert into documents (body, details, readings)
values (prose(:sentences), purchase(:items), readings(:records));
