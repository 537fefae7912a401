-- Stores the old values of one table again. It goes through the table a few blocks at a time,
-- commits each batch, and passes over rows that others have locked, so it never waits for a row.
-- It is temporary, and goes with this session.
CREATE OR REPLACE PROCEDURE pg_temp.rewrite_old_values(
    target regclass, names name[], methods text[], is_old text, assignments text, batch_rows int)
LANGUAGE plpgsql AS $procedure$
DECLARE
    obstacle text;
    own_transactions xid[] := '{}';  -- A value that does not compress is rewritten only once.
    pending text := format('FROM ONLY %s WHERE (%s) AND xmin <> ALL ($1)', target, is_old);
    first_block bigint;
    blocks bigint;
    picked bigint;
    rewritten bigint := 0;
    remaining bigint;
BEGIN
    -- The table may have changed since this script was written.
    SELECT reason INTO obstacle FROM (
        SELECT format('an UPDATE fires the trigger %I', tgname) FROM pg_trigger
         WHERE tgrelid = target AND tgconstrindid = 0
           AND tgenabled IN ('O', 'A') AND tgtype & 16 <> 0
           AND (cardinality(tgattr::int2[]) = 0 OR EXISTS (
                SELECT FROM pg_attribute
                 WHERE attrelid = target AND attnum = ANY (tgattr) AND attname = ANY (names)))
        UNION ALL
        SELECT format('an UPDATE is changed by the rule %I', rulename) FROM pg_rewrite
         WHERE ev_class = target AND ev_type = '2' AND ev_enabled IN ('O', 'A')
        UNION ALL
        SELECT format('the publication %I would send every row again', pubname)
          FROM pg_publication, pg_get_publication_tables(pubname::text) AS published
         WHERE pubupdate
           AND published.relid IN (SELECT target UNION SELECT pg_partition_ancestors(target))
        UNION ALL
        SELECT format('new values of %I do not get the method %s', attname, wanted.method)
          FROM unnest(names, methods) AS wanted(name, method)
          JOIN pg_attribute ON attrelid = target AND attname = wanted.name
         WHERE wanted.method <> CASE WHEN attstorage IN ('e', 'p') THEN 'none'
                                     WHEN attcompression = 'p' THEN 'pglz'
                                     WHEN attcompression = 'l' THEN 'lz4'
                                     ELSE current_setting('default_toast_compression') END
    ) AS obstacles(reason);
    IF obstacle IS NOT NULL THEN
        RAISE WARNING '% is not rewritten, because %.', target, obstacle;
        RETURN;
    END IF;

    -- Another session's UPDATE can carry an old value to a block that is done already.
    FOR pass IN 1 .. 10 LOOP
        first_block := 0;
        blocks := pg_relation_size(target) / current_setting('block_size')::int;
        WHILE first_block < blocks LOOP
            EXECUTE format(
                'UPDATE ONLY %s SET %s WHERE ctid = ANY (ARRAY(SELECT ctid %s'
                ' AND ctid >= $2 AND ctid < $3 LIMIT $4 FOR NO KEY UPDATE SKIP LOCKED))',
                target, assignments, pending)
              USING own_transactions, format('(%s,0)', first_block)::tid,
                    format('(%s,0)', first_block + 256)::tid, batch_rows;
            GET DIAGNOSTICS picked = ROW_COUNT;
            IF picked > 0 THEN
                own_transactions := own_transactions || pg_current_xact_id()::xid;
                rewritten := rewritten + picked;
            END IF;
            IF picked < batch_rows THEN
                first_block := first_block + 256;
            END IF;
            COMMIT;
        END LOOP;
        EXECUTE 'SELECT count(*) ' || pending INTO remaining USING own_transactions;
        COMMIT;
        EXIT WHEN remaining = 0;
        PERFORM pg_sleep(0.1 * pass);
    END LOOP;
    IF remaining > 0 THEN
        RAISE WARNING '% has % old rows that others were using. Run this script again.',
            target, remaining;
    END IF;
    RAISE NOTICE '%: % rows were rewritten.', target, rewritten;
END
$procedure$;
