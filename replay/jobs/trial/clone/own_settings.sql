-- The settings of extensions and applications that this role gets in this database.
-- A later row overrides an earlier one, as it does in the server.
select name, substr(entry, length(name) + 2)
  from pg_db_role_setting, unnest(setconfig) as entry, split_part(entry, '=', 1) as name
 where setdatabase in (0, (select oid from pg_database where datname = current_database()))
   and setrole in (0, (select oid from pg_roles where rolname = session_user))
   and name like '%.%'
 order by setrole, setdatabase
