//! Other people's databases: poolers, roles, encodings, and all the ways to name one.

use std::{
    net::TcpListener,
    process::Command,
    sync::{Arc, Mutex},
};

use serde_json::json;

use super::*;
use crate::{
    budgets::{exhaust, five_cents, request},
    support::{Pooler, process::succeed},
};

#[test]
#[ignore = "needs PostgreSQL"]
fn through_a_pooler_the_cap_holds_and_other_clients_find_nothing_of_ours() {
    let server = Postgres::start();
    server.run("ALTER DATABASE llm SET default_transaction_isolation = serializable");
    let pooler = Pooler::in_front_of(server.port.address);
    let url = pooler.url_as("llm:llm");
    let spend = || {
        let replica =
            Replica::with(&server, |it| it.store(&url).enforce(five_cents()).budget_wait(PATIENCE));
        let admitted = replica.run(|| exhaust(request).0);
        assert_eq!(replica.telemetry.shutdown().offline_calls, 0);
        admitted
    };
    let admitted: usize = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(spend)).map(|replica| replica.join().unwrap()).iter().sum()
    });
    Store::new(&url).unwrap().rebuild().unwrap();
    assert_eq!((admitted, report(&url).total.cost_usd), (15, cost_of(15)));

    let left = "SELECT current_setting('transaction_isolation'),
        (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name'),
        (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory');";
    for found in server.psql(&url, &left.repeat(20)).unwrap().lines() {
        assert_eq!(found, "serializable|0|0|0");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_roles_need_no_superuser_and_take_nothing_from_others() {
    let server = Postgres::without_roles();
    server.run(
        "CREATE ROLE admin LOGIN CREATEROLE PASSWORD 'admin'; ALTER DATABASE llm OWNER TO admin",
    );
    let admin = server.url_as("admin:admin");
    server.psql(&admin, include_str!("../../../deploy/postgres/roles.sql")).unwrap();
    let replica = Replica::of(&server);
    replica.call(1);
    assert_eq!(replica.total(), report(server.read_only_url()).total);
    server.psql(&server.read_only_url(), "SELECT pg_advisory_xact_lock(1)").unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_is_named_in_all_the_ways_of_libpq() {
    let (server, folder) = (Postgres::start(), Folder::new());
    let (url, address) = (server.url_as("llm:llm"), server.port.address);
    let port = address.port().to_string();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let doctor = |url: &str, variables: &[(&str, &str)]| {
        Ran::of(folder.command(["doctor", "--store", url]).envs(variables.iter().copied()))
    };
    for url in [
        format!("{url}?target_session_attrs=primary&keepalives_count=3&client_encoding=LATIN1"),
        format!("\"{url}\""),
        format!("host=127.0.0.1 port={port} user = llm password='llm' dbname=llm"),
        format!("postgres://llm:llm@/llm?hostaddr=127.0.0.1&port={port}"),
        format!(
            "postgres://postgres@:{port}/llm?host={}&sslmode=require",
            server.folder().display()
        ),
        format!("postgres://llm:llm@{},{address}/llm", silent.local_addr().unwrap()),
    ] {
        doctor(&url, &[]).exits(0).prints("on first use");
    }
    let all = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGUSER", "llm"),
        ("PGPASSWORD", "llm"),
        ("PGDATABASE", "llm"),
    ];
    doctor("postgres://", &all).exits(0).prints("on first use");
    doctor(&url, &[("PGUSER", "nobody"), ("PGDATABASE", "none")]).exits(0);

    for (variable, value, cause) in [
        ("PGCHANNELBINDING", "require", "channel binding"),
        ("PGREQUIRESSL", "1", "TLS"),
        ("PGTARGETSESSIONATTRS", "standby", "read only"),
        ("PGREQUIREAUTH", "scram-sha-256", "PGREQUIREAUTH"),
        ("PGSSLCRL", "revoked.pem", "PGSSLCRL"),
        ("PGGSSENCMODE", "require", "PGGSSENCMODE"),
        ("PGSERVICE", "production", "PGSERVICE"),
    ] {
        doctor(&url, &[(variable, value)]).exits(1).prints(cause);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_password_that_expires_is_asked_for_anew() {
    let server = Postgres::start();
    let token = Arc::new(Mutex::new(Ok("llm".to_owned())));
    let current = Arc::clone(&token);
    let replica = Replica::with(&server, |it| {
        it.store(server.url_as("llm")).store_password(move || current.lock().unwrap().clone())
    });
    replica.call(1);
    assert_eq!(replica.total().coverage, Coverage::Complete);

    *token.lock().unwrap() = Err("the vault is sealed");
    server.run("ALTER ROLE llm PASSWORD 'next'");
    server.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'llm'");
    replica.call(1);
    eventually(|| replica.telemetry.health().warnings.iter().any(|it| it.contains("is sealed")));
    *token.lock().unwrap() = Ok("next".to_owned());
    eventually(|| report(server.url_as("postgres")).total.calls == 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_certificates_of_the_manuals_recipes_connect() {
    let (mut server, folder) = (Postgres::start(), Folder::new());
    let self_signed = "openssl req -new -x509 -days 365 -nodes -text -out server.crt -keyout server.key -subj /CN=db";
    // Before OpenSSL 3.2, this one is of X.509 version 1.
    let by_a_root = "openssl req -new -x509 -nodes -out root.crt -keyout root.key -subj /CN=root &&
        openssl req -new -nodes -text -out server.csr -keyout server.key -subj /CN=db &&
        openssl x509 -req -in server.csr -text -days 365 -CA root.crt -CAkey root.key -CAcreateserial -out server.crt";
    for (recipe, protocol) in [(self_signed, "1.3"), (by_a_root, "1.3"), (by_a_root, "1.2")] {
        succeed(Command::new("sh").args(["-c", recipe]).current_dir(folder.path("")));
        server.write("server.crt", &folder.read("server.crt"));
        server.write("server.key", &folder.read("server.key"));
        server.run(&format!(
            "ALTER SYSTEM SET ssl = on; ALTER SYSTEM SET ssl_max_protocol_version = 'TLSv{protocol}'"
        ));
        server.restart();
        for query in ["sslmode=prefer", "sslmode=require&channel_binding=require"] {
            let store = Store::new(&format!("{}?{query}", server.url_as("llm:llm"))).unwrap();
            assert!(store.status().unwrap().is_encrypted, "{query}");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_name_breaks_the_views_json() {
    let line = |id, name| {
        let line = json!({"v": 2, "id": id, "time": "2026-12-01T00:00:00Z", "usage_id": name, "state": "unreported"});
        format!("{line}\n")
    };
    let (server, _folder) =
        filled(&[line("a", "nul\0here"), line("b", r"not\u0000"), line("c", "\\\0")]);
    let names = server.run("SELECT record ->> 'usage_id' FROM tracing_llm.calls ORDER BY id");
    assert_eq!(names, "nul\u{fffd}here\nnot\\u0000\n\\\u{fffd}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn doctor_finds_a_database_that_cannot_hold_every_name() {
    let (server, folder) = (Postgres::start(), Folder::new());
    server.run("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let url = server.url_as("postgres").replace("/llm", "/latin");
    folder.run(&format!("doctor --store {url}")).exits(1).prints("LATIN1");
}
