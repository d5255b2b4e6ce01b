-- The roles of the local stack, for a superuser to run once in the database. Give them other
-- passwords anywhere but on loopback.
CREATE ROLE llm LOGIN PASSWORD 'llm';
CREATE ROLE grafana LOGIN PASSWORD 'grafana';

-- Applications make their own tables in it.
CREATE SCHEMA tracing_llm AUTHORIZATION llm;

GRANT USAGE ON SCHEMA tracing_llm TO grafana;
ALTER DEFAULT PRIVILEGES FOR ROLE llm IN SCHEMA tracing_llm GRANT SELECT ON TABLES TO grafana;
ALTER ROLE grafana SET default_transaction_read_only = on;

-- Whoever may view a dashboard can send any query as its role, and so must not be able to take the
-- locks that writers wait for.
DO $$
DECLARE
    lock regprocedure;
BEGIN
    FOR lock IN SELECT oid FROM pg_proc WHERE proname LIKE 'pg%advisory%lock%' LOOP
        EXECUTE format('REVOKE EXECUTE ON FUNCTION %1$s FROM PUBLIC; GRANT EXECUTE ON FUNCTION %1$s TO llm', lock);
    END LOOP;
END $$;
