-- Drops every table in the current schema, ahead of a restore. `pg_restore --clean` would leave those
-- that the backup does not have, and the next migration would then fail on them.
DO $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = current_schema() LOOP
        EXECUTE format('DROP TABLE %I CASCADE', name);
    END LOOP;
END $$;
