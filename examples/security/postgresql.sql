-- The least rights in PostgreSQL. Run it with psql, and then set each password with \password NAME.
-- It expects your own databases `warehouse` and `shop`, and the table `orders` in the latter.

-- The ledger, for daemons and agents. The role owns it, because tidegate migrates it.
CREATE ROLE tidegate LOGIN;
CREATE DATABASE tidegate OWNER tidegate;
REVOKE ALL ON DATABASE tidegate FROM PUBLIC;

-- For commands that only look, and for pg_dump.
CREATE ROLE tidegate_reader LOGIN;
GRANT CONNECT ON DATABASE tidegate TO tidegate_reader;
\connect tidegate
ALTER DEFAULT PRIVILEGES FOR ROLE tidegate GRANT SELECT ON TABLES TO tidegate_reader;
ALTER DEFAULT PRIVILEGES FOR ROLE tidegate GRANT SELECT ON SEQUENCES TO tidegate_reader;

-- A destination. It makes its tables in the schema of its own name, and copies through temporary ones.
CREATE ROLE tidegate_loader LOGIN;
GRANT CONNECT, TEMPORARY ON DATABASE warehouse TO tidegate_loader;
\connect warehouse
CREATE SCHEMA tidegate_loader AUTHORIZATION tidegate_loader;

-- A source of the `sql` connector.
CREATE ROLE tidegate_source LOGIN;
GRANT CONNECT ON DATABASE shop TO tidegate_source;
\connect shop
GRANT SELECT ON orders TO tidegate_source;
