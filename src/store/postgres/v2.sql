-- Version 2 of the schema.

ALTER TABLE tracing_llm.sightings ADD most_tokens bigint;
ALTER TABLE tracing_llm.open_calls ADD most_tokens bigint;
ALTER TABLE tracing_llm.accounts ADD most_tokens bigint;
UPDATE tracing_llm.accounts SET most_tokens = charged_tokens;

CREATE TABLE tracing_llm.warnings (hash bigint PRIMARY KEY, until timestamptz);

CREATE OR REPLACE FUNCTION tracing_llm.open_accounts(wanted tracing_llm.accounts[]) RETURNS void LANGUAGE plpgsql AS $$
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
                count(*) FILTER (WHERE kind = 'unattributed'), coalesce(sum(coalesce(most_tokens, charged_tokens)), 0)
            FROM tracing_llm.sightings
            WHERE time >= $5 AND time < $6 AND (cardinality($3) = 0 OR keys @> $3 AND ($4 IS NULL OR keys && $4))
        $sum$ USING account.id, account.first_key, account.keys, account.months, account.since, account.until;
    END LOOP;
END $$;

DROP FUNCTION tracing_llm.admit;
CREATE FUNCTION tracing_llm.admit(opening tracing_llm.open_calls, wanted tracing_llm.accounts[], caps tracing_llm.limits[])
RETURNS TABLE (charged numeric, held numeric, sums tracing_llm.accounts) LANGUAGE plpgsql AS $$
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
        charged = standing.spent * CASE cap.unit WHEN 'usd' THEN 1e12 ELSE 1 END;
        held = standing.held * CASE cap.unit WHEN 'usd' THEN 1e12 ELSE 1 END;
        has_room = has_room AND standing.spent + standing.held < cap.amount;
        RETURN NEXT;
    END LOOP;
    IF has_room THEN
        INSERT INTO tracing_llm.open_calls SELECT opening.* ON CONFLICT DO NOTHING;
    END IF;
END $$;

CREATE OR REPLACE VIEW tracing_llm.budgets AS
SELECT name, unit, amount, since, until, CASE unit WHEN 'usd' THEN cost_usd ELSE tokens END AS spent,
    CASE unit WHEN 'usd' THEN charged_usd - cost_usd ELSE charged_tokens - tokens END + o.interrupted AS presumed, o.held
FROM tracing_llm.limits JOIN tracing_llm.accounts a ON id = account, LATERAL (
    SELECT
        coalesce(sum(CASE unit WHEN 'usd' THEN charged_usd ELSE charged_tokens END) FILTER (WHERE w.id IS NULL), 0) AS interrupted,
        coalesce(sum(CASE unit WHEN 'usd' THEN held_usd ELSE held_tokens END) FILTER (WHERE w.id IS NOT NULL), 0) AS held
    FROM tracing_llm.open_calls c LEFT JOIN tracing_llm.recent_writers w ON w.id = c.writer
    WHERE c.time >= a.since AND c.time < a.until AND c.keys @> a.keys
) o;
