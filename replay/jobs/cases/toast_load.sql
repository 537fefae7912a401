drop table if exists loaded;
create unlogged table loaded (value bytea);
