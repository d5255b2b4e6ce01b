-- The roles of the local stack. An administrator who may create roles and schemas runs this once in the
-- database, and need not be a superuser. Give them other passwords anywhere but on loopback.
CREATE ROLE llm LOGIN PASSWORD 'llm';
CREATE ROLE grafana LOGIN PASSWORD 'grafana';

-- Only a member of a role can give it a schema, and set its defaults.
GRANT llm TO CURRENT_USER;

-- Applications make their own tables in it.
CREATE SCHEMA tracing_llm AUTHORIZATION llm;

-- Whoever may view a dashboard can send any query as this role. With no right but to read, it cannot
-- lock the rows that writers and budgets wait for.
GRANT USAGE ON SCHEMA tracing_llm TO grafana;
ALTER DEFAULT PRIVILEGES FOR ROLE llm IN SCHEMA tracing_llm GRANT SELECT ON TABLES TO grafana;
ALTER ROLE grafana SET default_transaction_read_only = on;
