-- Version 2 of the schema. It keeps nothing in a session, so that a pooler may give each transaction
-- another connection. Its locks are those of rows, which a role that only reads cannot take.

ALTER TABLE tracing_llm.version ADD turn bigint NOT NULL DEFAULT 0; -- how many turns writers have had

ALTER TABLE tracing_llm.sightings ADD most_tokens bigint;
ALTER TABLE tracing_llm.open_calls ADD most_tokens bigint;
ALTER TABLE tracing_llm.accounts ADD most_tokens bigint, ADD turn bigint;
UPDATE tracing_llm.accounts SET most_tokens = charged_tokens;

-- Accounts that writers do not keep up yet. Each is right until the end of the turn after its `turn`.
-- There is no unique key, so that adding one never waits.
CREATE TABLE tracing_llm.drafts (LIKE tracing_llm.accounts)
WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
CREATE INDEX ON tracing_llm.drafts (id);

-- What the open calls under a limit came to when they were last summed, and all that was admitted since.
ALTER TABLE tracing_llm.limits
    ADD open_charged numeric, ADD open_held numeric, ADD summed_at timestamptz, ADD summed_in_turn bigint,
    SET (fillfactor = 50);

CREATE TABLE tracing_llm.warnings (hash bigint PRIMARY KEY, until timestamptz);

-- `kind` can now also be `accepted`. A damaged line has a row for each file that it stands in.
ALTER TABLE tracing_llm.losses
    ADD first_line bigint NOT NULL DEFAULT 0, -- the first of `first_lines`
    ADD first_lines bigint[], -- hashes by which its file is known even after a repair
    DROP CONSTRAINT losses_pkey, ADD PRIMARY KEY (hash, first_line);

-- `missed_at` keeps what version 1 noted, and is no longer set.
ALTER TABLE tracing_llm.writers
    ALTER backend DROP NOT NULL, ALTER backend DROP DEFAULT, -- null unless it has a connection to itself
    ADD sent bigint NOT NULL DEFAULT 0, -- how many records and notes have come from it
    ADD sent_until timestamptz, -- all that it wrote before then has come
    ADD is_accepted boolean NOT NULL DEFAULT false;
UPDATE tracing_llm.writers SET sent_until = seen_at;

-- An account as it stands, whether writers keep it or not. Being STABLE, it sees what its caller does.
CREATE FUNCTION tracing_llm.sums_of(wanted tracing_llm.accounts) RETURNS tracing_llm.accounts
LANGUAGE plpgsql STABLE AS $$
DECLARE
    account tracing_llm.accounts;
BEGIN
    SELECT * INTO account FROM tracing_llm.accounts WHERE id = wanted.id;
    IF FOUND THEN
        RETURN account;
    END IF;
    SELECT * INTO account FROM tracing_llm.drafts WHERE id = wanted.id AND turn = (SELECT turn FROM tracing_llm.version);
    IF FOUND THEN
        RETURN account;
    END IF;
    -- EXECUTE plans it for these very keys.
    EXECUTE $sum$
        SELECT $1, $2, $3, $4, $5, $6,
            coalesce(sum(cost_usd), 0), coalesce(sum(tokens), 0),
            coalesce(sum(charged_usd), 0), coalesce(sum(charged_tokens), 0), coalesce(sum(cost_max_usd), 0),
            count(*) FILTER (WHERE is_unbounded), count(*) FILTER (WHERE has_unbounded_tokens),
            count(*) FILTER (WHERE kind = 'unattributed'), coalesce(sum(coalesce(most_tokens, charged_tokens)), 0),
            (SELECT turn FROM tracing_llm.version)
        FROM tracing_llm.sightings
        WHERE time >= $5 AND time < $6 AND (cardinality($3) = 0 OR keys @> $3 AND ($4 IS NULL OR keys && $4))
    $sum$ INTO account USING wanted.id, wanted.first_key, wanted.keys, wanted.months, wanted.since, wanted.until;
    RETURN account;
END $$;

-- Drafts the accounts that nobody has asked for before.
CREATE OR REPLACE FUNCTION tracing_llm.open_accounts(wanted tracing_llm.accounts[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    account tracing_llm.accounts;
BEGIN
    FOREACH account IN ARRAY wanted LOOP
        account = tracing_llm.sums_of(account);
        IF account.turn IS NOT NULL THEN
            INSERT INTO tracing_llm.drafts SELECT account.*
            WHERE NOT EXISTS (SELECT FROM tracing_llm.drafts WHERE (id, turn) = (account.id, account.turn));
        END IF;
    END LOOP;
END $$;

-- Writers take turns, and each begins by taking drafts over. Gives the schema's version, or null if the
-- turn did not come within `patience`, where 0 is for ever.
DROP FUNCTION tracing_llm.take_turn;
CREATE FUNCTION tracing_llm.take_turn(patience text = '0') RETURNS integer LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
    schema_version integer;
    account tracing_llm.accounts;
BEGIN
    PERFORM set_config('lock_timeout', patience, true);
    -- Caught here, a timeout does not fill the server's log.
    BEGIN
        SELECT version INTO schema_version FROM tracing_llm.version FOR UPDATE;
    EXCEPTION WHEN lock_not_available THEN
        RETURN NULL;
    END;
    FOR account IN SELECT DISTINCT ON (id) * FROM tracing_llm.drafts ORDER BY id LIMIT 200 LOOP
        account = tracing_llm.sums_of(account);
        account.turn = NULL;
        INSERT INTO tracing_llm.accounts SELECT account.* ON CONFLICT DO NOTHING;
        DELETE FROM tracing_llm.drafts WHERE id = account.id;
    END LOOP;
    UPDATE tracing_llm.version SET turn = turn + 1;
    RETURN schema_version;
END $$;

-- Notes, out of turn, that calls have begun, and what those that have ended are charged. An open call
-- with no hold has ended, and waits for a writer's turn. Says whether it was done.
CREATE FUNCTION tracing_llm.announce(openings tracing_llm.open_calls[], ids text[], usd numeric[], token_counts bigint[])
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
BEGIN
    INSERT INTO tracing_llm.open_calls SELECT * FROM unnest(openings) AS opening
    WHERE (SELECT true FROM tracing_llm.sightings s WHERE s.id = opening.id LIMIT 1) IS NULL
    ON CONFLICT DO NOTHING;
    UPDATE tracing_llm.open_calls c SET (charged_usd, charged_tokens, held_usd, held_tokens) = (ended.usd, ended.tokens, NULL, NULL)
    FROM unnest(ids, usd, token_counts) AS ended (id, usd, tokens) WHERE c.id = ended.id AND c.id = ANY(ids);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

-- What the open calls of an account take up. Those that have ended or were interrupted are charged.
CREATE FUNCTION tracing_llm.open_in(account tracing_llm.accounts, unit text, but_for text)
RETURNS TABLE (charged numeric, held numeric) LANGUAGE sql STABLE AS $$
    SELECT
        coalesce(sum(CASE unit WHEN 'usd' THEN charged_usd ELSE charged_tokens END) FILTER (WHERE w.id IS NULL OR held_usd IS NULL), 0),
        coalesce(sum(CASE unit WHEN 'usd' THEN held_usd ELSE held_tokens END) FILTER (WHERE w.id IS NOT NULL), 0)
    FROM tracing_llm.open_calls c LEFT JOIN tracing_llm.recent_writers w ON w.id = c.writer
    WHERE c.time >= account.since AND c.time < account.until AND c.keys @> account.keys AND c.id <> but_for
$$;

-- Opens a call if charges and holds are below each limit. Gives a row for each, in their order, with
-- amounts in tokens or in trillionths of a dollar. `wanted` has the account of each limit.
DROP FUNCTION tracing_llm.admit;
CREATE FUNCTION tracing_llm.admit(opening tracing_llm.open_calls, wanted tracing_llm.accounts[], caps tracing_llm.limits[])
RETURNS TABLE (charged numeric, held numeric, sums tracing_llm.accounts) LANGUAGE plpgsql AS $$
DECLARE
    cap tracing_llm.limits;
    seen record;
    age interval;
    has_room boolean = true;
BEGIN
    PERFORM tracing_llm.open_accounts(wanted);
    -- This locks each limit's row, so that calls under one allowance are admitted in turn.
    INSERT INTO tracing_llm.limits SELECT DISTINCT ON (account, unit) * FROM unnest(caps) ORDER BY account, unit
    ON CONFLICT (account, unit) DO UPDATE SET amount = excluded.amount, name = excluded.name
    WHERE limits.name <> excluded.name;

    FOR place IN 1 .. cardinality(caps) LOOP
        cap = caps[place];
        SELECT tracing_llm.sums_of(wanted[place]) AS account, open_charged, open_held, summed_at, summed_in_turn, v.turn
        INTO STRICT seen FROM tracing_llm.limits l, tracing_llm.version v WHERE (l.account, l.unit) = (cap.account, cap.unit);
        sums = seen.account;
        charged = CASE cap.unit WHEN 'usd' THEN sums.charged_usd ELSE sums.charged_tokens END + seen.open_charged;
        held = seen.open_held;

        -- The last sum still has the calls that ended since, so it errs on the safe side. Going through
        -- all open calls can wait for as long as it leaves room, or no writer has had a turn.
        age = clock_timestamp() - seen.summed_at;
        IF (age < '1 s' AND charged + held < cap.amount OR age < '100 ms' AND seen.summed_in_turn = seen.turn) IS NOT TRUE THEN
            -- Only an index scan learns to pass over the rows of calls that have ended.
            SET LOCAL enable_bitmapscan = off;
            -- One statement, so that a call that ends meanwhile is either a hold or spend.
            SELECT tracing_llm.sums_of(wanted[place]) AS account, o.charged AS open_charged, o.held AS open_held,
                clock_timestamp() AS summed_at, v.turn AS summed_in_turn, v.turn
            INTO STRICT seen FROM tracing_llm.open_in(wanted[place], cap.unit, opening.id) o, tracing_llm.version v;
            SET LOCAL enable_bitmapscan = on;
            UPDATE tracing_llm.limits
            SET (open_charged, open_held, summed_at, summed_in_turn) = (seen.open_charged, seen.open_held, seen.summed_at, seen.turn)
            WHERE (account, unit) = (cap.account, cap.unit);
            sums = seen.account;
            charged = CASE cap.unit WHEN 'usd' THEN sums.charged_usd ELSE sums.charged_tokens END + seen.open_charged;
            held = seen.open_held;
        END IF;

        has_room = has_room AND charged + held < cap.amount;
        IF cap.unit = 'usd' THEN
            charged = charged * 1e12;
            held = held * 1e12;
        END IF;
        RETURN NEXT;
    END LOOP;

    IF has_room THEN
        INSERT INTO tracing_llm.open_calls SELECT opening.* ON CONFLICT DO NOTHING;
        FOR cap IN SELECT DISTINCT ON (account, unit) * FROM unnest(caps) LOOP
            UPDATE tracing_llm.limits SET open_held = open_held + CASE unit WHEN 'usd' THEN opening.held_usd ELSE opening.held_tokens END
            WHERE (account, unit) = (cap.account, cap.unit);
        END LOOP;
    END IF;
END $$;

CREATE OR REPLACE VIEW tracing_llm.recent_writers AS
SELECT * FROM tracing_llm.writers WHERE NOT is_settled AND seen_at > now() - interval '15 seconds';

-- Where it can be seen, a closed connection tells sooner than silence. A standby cannot see the primary's.
CREATE OR REPLACE VIEW tracing_llm.live_writers AS
SELECT * FROM tracing_llm.recent_writers
WHERE backend IS NULL OR pg_is_in_recovery() OR backend IN (SELECT pid FROM pg_stat_get_activity(NULL));

-- A writer that is not heard from may be dead, or cut off and still spending.
CREATE VIEW tracing_llm.lacking_writers AS
SELECT w.id, w.is_accepted, w.sent_until, CASE WHEN live.id IS NULL THEN 'vanished' ELSE 'behind' END AS kind,
    w.sent_until - interval '1 minute' AS since, coalesce(w.missed_at, 'infinity') AS until
FROM tracing_llm.writers w LEFT JOIN tracing_llm.live_writers live USING (id)
WHERE NOT w.is_settled AND (live.id IS NULL OR w.sent_until < now() - interval '5 seconds');

-- The documented views.

CREATE OR REPLACE VIEW tracing_llm.missing AS
SELECT kind, max(count) AS count, '-infinity'::timestamptz AS since, 'infinity'::timestamptz AS until
FROM tracing_llm.losses WHERE kind <> 'accepted' GROUP BY hash, kind
UNION ALL
SELECT kind, 1, since, until FROM tracing_llm.lacking_writers WHERE NOT is_accepted;

CREATE VIEW tracing_llm.accepted AS
SELECT max(count) AS count, '-infinity'::timestamptz AS since, 'infinity'::timestamptz AS until
FROM tracing_llm.losses WHERE kind = 'accepted' GROUP BY hash
UNION ALL
SELECT 1, since, until FROM tracing_llm.lacking_writers WHERE is_accepted;

CREATE OR REPLACE VIEW tracing_llm.budgets AS
SELECT name, unit, amount, since, until, CASE unit WHEN 'usd' THEN cost_usd ELSE tokens END AS spent,
    CASE unit WHEN 'usd' THEN charged_usd - cost_usd ELSE charged_tokens - tokens END + o.charged AS presumed, o.held
FROM tracing_llm.limits JOIN tracing_llm.accounts a ON id = account, tracing_llm.open_in(a, unit, '') o;

-- PostgreSQL's operators fail on JSON with a NUL or half a surrogate pair anywhere in it. Escaped
-- backslashes are respelled first, so that what follows one is not taken for an escape.
CREATE OR REPLACE VIEW tracing_llm.calls AS
SELECT id, time, state, usage_id, conversation_id, tags, service, agent, provider, model, trace_id,
    input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens,
    cost_usd, cost_max_usd, cost_gaps, input_usd, cache_read_usd, cache_write_usd, output_usd, fees_usd,
    uncached_usd, is_exact, is_unbounded, duplicates,
    CASE WHEN strpos(line, E'\\u') = 0 THEN line ELSE regexp_replace(
        replace(line, E'\\\\', E'\\u005c'),
        E'\\\\u0000|\\\\ud[89ab]..(?!\\\\ud[c-f])|(?<!\\\\ud[89ab]..)\\\\ud[c-f]..', E'\\\\ufffd', 'gi')
    END::json AS record
FROM (
    SELECT * FROM tracing_llm.sightings WHERE kind = 'call'
    UNION ALL
    SELECT * FROM tracing_llm.open_calls c WHERE NOT EXISTS (SELECT FROM tracing_llm.live_writers w WHERE w.id = c.writer)
) AS ended_or_interrupted;
