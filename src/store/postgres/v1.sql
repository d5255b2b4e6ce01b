-- Version 1 of the schema. docs/reference/store-sql.md describes the views, which are all that other programs
-- should read. Identity is decided by the writers, and never here.

CREATE TABLE tracing_llm.version (version integer NOT NULL);
INSERT INTO tracing_llm.version VALUES (0);

-- Every line that was sent, but for those that open a call or tell of a loss.
CREATE TABLE tracing_llm.sightings (
    id text COLLATE "C" NOT NULL,
    hash bigint NOT NULL, -- of the line, so that sending it twice adds nothing
    line text NOT NULL,
    -- All else is derived from the lines.
    kind text NOT NULL, -- call: the best sighting of one; repeat; unattributed; closing; open
    response bigint,
    is_request boolean NOT NULL,
    family bigint, -- shared by the sightings that bear on each other; null for one that stands alone
    twins bigint, -- how many later sightings it stands for; null for one of those
    writer bigint,
    time timestamptz NOT NULL,
    keys bigint[], -- hashes of its usage id, conversation and tags, and its month as 202612
    usage_id text,
    conversation_id text,
    tags jsonb,
    service text,
    agent text,
    -- Only a call has the rest.
    state text,
    provider text,
    model text,
    trace_id text,
    input_tokens bigint,
    cache_read_tokens bigint,
    cache_write_tokens bigint,
    output_tokens bigint,
    reasoning_tokens bigint,
    cost_usd numeric,
    cost_max_usd numeric,
    cost_gaps text[],
    input_usd numeric,
    cache_read_usd numeric,
    cache_write_usd numeric,
    output_usd numeric,
    fees_usd numeric,
    uncached_usd numeric,
    is_exact boolean,
    duplicates bigint,
    is_unbounded boolean,
    has_unbounded_tokens boolean,
    tokens bigint,
    charged_usd numeric,
    charged_tokens bigint,
    held_usd numeric,
    held_tokens bigint,
    PRIMARY KEY (id, hash)
) WITH (autovacuum_analyze_scale_factor = 0.02);
CREATE INDEX ON tracing_llm.sightings (response, is_request) WHERE response IS NOT NULL;
CREATE INDEX ON tracing_llm.sightings (family, twins) WHERE family IS NOT NULL;
CREATE INDEX ON tracing_llm.sightings (time);
CREATE INDEX ON tracing_llm.sightings USING gin (keys) WITH (gin_pending_list_limit = 512);

-- Calls that have begun, each as it counts if it never ends. Rows come and go all the time.
CREATE TABLE tracing_llm.open_calls (LIKE tracing_llm.sightings, PRIMARY KEY (id))
WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
CREATE INDEX ON tracing_llm.open_calls (time);
CREATE INDEX ON tracing_llm.open_calls (writer);

CREATE TABLE tracing_llm.losses (
    hash bigint PRIMARY KEY,
    time timestamptz NOT NULL,
    kind text NOT NULL, -- lost or damaged
    count bigint NOT NULL,
    file text,
    line bigint,
    cause text
);

CREATE TABLE tracing_llm.writers (
    id bigint PRIMARY KEY,
    service text,
    ledger bigint, -- a hash of the first line of its ledger
    backend integer NOT NULL DEFAULT pg_backend_pid(),
    seen_at timestamptz NOT NULL DEFAULT now(),
    missed_at timestamptz, -- when another found it gone
    is_settled boolean NOT NULL DEFAULT false -- it has ended, and all that it wrote is here
);
CREATE INDEX ON tracing_llm.writers (seen_at) WHERE NOT is_settled;

-- The rest are caches, which rebuilding makes anew.

-- How much of each ledger file has been sent.
CREATE TABLE tracing_llm.bookmarks (ledger bigint PRIMARY KEY, bookmark text NOT NULL);

CREATE TABLE tracing_llm.tag_keys (key text PRIMARY KEY);

CREATE TABLE tracing_llm.usage_totals (usage_id bytea PRIMARY KEY, sums text NOT NULL);

-- The sums of the calls that have all the keys, within a time. One is made when it is first asked for.
CREATE TABLE tracing_llm.accounts (
    id bigint PRIMARY KEY,
    first_key bigint NOT NULL,
    keys bigint[] NOT NULL,
    months bigint[],
    since timestamptz NOT NULL,
    until timestamptz NOT NULL,
    cost_usd numeric NOT NULL,
    tokens bigint NOT NULL,
    charged_usd numeric NOT NULL,
    charged_tokens bigint NOT NULL,
    most_usd numeric NOT NULL,
    unbounded bigint NOT NULL,
    unbounded_tokens bigint NOT NULL,
    unattributed bigint NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX ON tracing_llm.accounts (first_key, until);

CREATE TABLE tracing_llm.limits (
    account bigint,
    unit text, -- usd or tokens
    amount numeric NOT NULL,
    name text NOT NULL,
    PRIMARY KEY (account, unit)
);

-- Writers take turns. Readers and admissions do not wait for them.
CREATE FUNCTION tracing_llm.take_turn() RETURNS void LANGUAGE sql
AS 'SELECT pg_advisory_xact_lock(1953262701, 0)';

CREATE FUNCTION tracing_llm.open_accounts(wanted tracing_llm.accounts[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    account tracing_llm.accounts;
BEGIN
    FOREACH account IN ARRAY wanted LOOP
        CONTINUE WHEN EXISTS (SELECT FROM tracing_llm.accounts WHERE id = account.id);
        PERFORM tracing_llm.take_turn();
        CONTINUE WHEN EXISTS (SELECT FROM tracing_llm.accounts WHERE id = account.id);
        -- EXECUTE plans it for these very keys.
        EXECUTE $sum$
            INSERT INTO tracing_llm.accounts
            SELECT $1, $2, $3, $4, $5, $6,
                coalesce(sum(cost_usd), 0), coalesce(sum(tokens), 0),
                coalesce(sum(charged_usd), 0), coalesce(sum(charged_tokens), 0), coalesce(sum(cost_max_usd), 0),
                count(*) FILTER (WHERE is_unbounded), count(*) FILTER (WHERE has_unbounded_tokens),
                count(*) FILTER (WHERE kind = 'unattributed')
            FROM tracing_llm.sightings
            WHERE time >= $5 AND time < $6 AND (cardinality($3) = 0 OR keys @> $3 AND ($4 IS NULL OR keys && $4))
        $sum$ USING account.id, account.first_key, account.keys, account.months, account.since, account.until;
    END LOOP;
END $$;

-- Opens a call if spend and holds are below each limit. Gives a row for each, in their order.
CREATE FUNCTION tracing_llm.admit(opening tracing_llm.open_calls, wanted tracing_llm.accounts[], caps tracing_llm.limits[])
RETURNS TABLE (is_spent boolean, is_held boolean, sums tracing_llm.accounts) LANGUAGE plpgsql AS $$
DECLARE
    cap tracing_llm.limits;
    standing record;
    has_room boolean = true;
BEGIN
    PERFORM tracing_llm.open_accounts(wanted);
    -- Only an index scan learns to pass over the rows of calls that have ended.
    SET LOCAL enable_bitmapscan = off;
    PERFORM pg_advisory_xact_lock(1953262702, lock)
    FROM (SELECT DISTINCT hashint8(id) AS lock FROM unnest(wanted) ORDER BY 1) AS in_order;
    FOREACH cap IN ARRAY caps LOOP
        IF NOT EXISTS (SELECT FROM tracing_llm.limits WHERE (account, unit, name) = (cap.account, cap.unit, cap.name)) THEN
            INSERT INTO tracing_llm.limits SELECT cap.*
            ON CONFLICT (account, unit) DO UPDATE SET amount = excluded.amount, name = excluded.name;
        END IF;
        -- One statement, so that a call that ends meanwhile is either a hold or spend.
        SELECT a AS account, CASE cap.unit WHEN 'usd' THEN a.charged_usd ELSE a.charged_tokens END + o.interrupted AS spent, o.held
        INTO STRICT standing
        FROM tracing_llm.accounts a, LATERAL (
            SELECT
                coalesce(sum(CASE cap.unit WHEN 'usd' THEN charged_usd ELSE charged_tokens END) FILTER (WHERE w.id IS NULL), 0) AS interrupted,
                coalesce(sum(CASE cap.unit WHEN 'usd' THEN held_usd ELSE held_tokens END) FILTER (WHERE w.id IS NOT NULL), 0) AS held
            FROM tracing_llm.open_calls c LEFT JOIN tracing_llm.recent_writers w ON w.id = c.writer
            WHERE c.time >= a.since AND c.time < a.until AND c.keys @> a.keys AND c.id <> opening.id
        ) o
        WHERE a.id = cap.account;
        sums = standing.account;
        is_spent = standing.spent >= cap.amount;
        is_held = standing.spent + standing.held >= cap.amount;
        has_room = has_room AND NOT is_held;
        RETURN NEXT;
    END LOOP;
    IF has_room THEN
        INSERT INTO tracing_llm.open_calls SELECT opening.* ON CONFLICT DO NOTHING;
    END IF;
END $$;

CREATE VIEW tracing_llm.recent_writers AS
SELECT * FROM tracing_llm.writers WHERE NOT is_settled AND seen_at > now() - interval '15 seconds';

-- A standby cannot see the primary's connections.
CREATE VIEW tracing_llm.live_writers AS
SELECT * FROM tracing_llm.recent_writers
WHERE pg_is_in_recovery() OR backend IN (SELECT pid FROM pg_stat_get_activity(NULL));

-- The documented views.

CREATE VIEW tracing_llm.calls AS
SELECT id, time, state, usage_id, conversation_id, tags, service, agent, provider, model, trace_id,
    input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens,
    cost_usd, cost_max_usd, cost_gaps, input_usd, cache_read_usd, cache_write_usd, output_usd, fees_usd,
    uncached_usd, is_exact, is_unbounded, duplicates, line::json AS record
FROM (
    SELECT * FROM tracing_llm.sightings WHERE kind = 'call'
    UNION ALL
    SELECT * FROM tracing_llm.open_calls c WHERE NOT EXISTS (SELECT FROM tracing_llm.live_writers w WHERE w.id = c.writer)
) AS ended_or_interrupted;

CREATE VIEW tracing_llm.calls_in_flight AS
SELECT c.id, c.time, usage_id, conversation_id, tags, c.service, agent, provider, model, cost_max_usd
FROM tracing_llm.open_calls c JOIN tracing_llm.live_writers w ON w.id = c.writer;

CREATE VIEW tracing_llm.unattributed AS
SELECT id, time, usage_id, conversation_id, tags, service, agent FROM tracing_llm.sightings WHERE kind = 'unattributed';
CREATE INDEX ON tracing_llm.sightings (time) WHERE kind = 'unattributed';

CREATE VIEW tracing_llm.missing AS
SELECT kind, count, '-infinity'::timestamptz AS since, 'infinity'::timestamptz AS until FROM tracing_llm.losses
UNION ALL
SELECT 'vanished', 1, seen_at - interval '1 minute', coalesce(missed_at, now()) FROM tracing_llm.writers
WHERE NOT is_settled AND id NOT IN (SELECT id FROM tracing_llm.live_writers);

CREATE VIEW tracing_llm.budgets AS
SELECT name, unit, amount, since, until, CASE unit WHEN 'usd' THEN cost_usd ELSE tokens END AS spent
FROM tracing_llm.limits JOIN tracing_llm.accounts ON id = account;
