//! TLS, passwords and bad URLs.

use super::*;
use crate::{cli::doctor::ports::Authority, support::Port};

const PASSWORD: &str = "hunter2-secret";

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_follows_sslmode() {
    let (mut server, folder) = (Postgres::start(), Folder::new());
    let [authority, stranger] = [(); 2].map(|()| Authority::new());
    folder.write("own.pem", authority.pem()).write("other.pem", stranger.pem());
    // Whether it is encrypted, or `None` if it is refused.
    let connect = |server: &Postgres, mode: &str, roots: &str| {
        let roots = if roots.is_empty() {
            String::new()
        } else {
            format!("&sslrootcert={}", folder.path(roots).display())
        };
        let store =
            Store::new(&format!("{}?sslmode={mode}{roots}", server.url_as("llm:llm"))).unwrap();
        store.status().ok().map(|status| status.is_encrypted)
    };
    let plain =
        ["disable", "prefer", "require", "verify-full"].map(|mode| connect(&server, mode, ""));
    assert_eq!(plain, [Some(false), Some(false), None, None]);

    for (name, is_its_own) in [("127.0.0.1", true), ("other.example", false)] {
        let (certificate, key) = authority.issue(name, 3000);
        server.write("server.crt", &certificate.pem());
        server.write("server.key", &key.serialize_pem());
        server.run("ALTER SYSTEM SET ssl = on");
        server.restart();
        for (mode, roots, expected) in [
            ("disable", "", Some(false)),
            ("prefer", "", Some(true)),
            ("require", "", Some(true)),
            ("require", "other.pem", None),
            ("verify-ca", "own.pem", Some(true)),
            ("verify-ca", "other.pem", None),
            ("verify-full", "own.pem", is_its_own.then_some(true)),
            ("verify-full", "other.pem", None),
            ("verify-full", "", None),
        ] {
            assert_eq!(
                connect(&server, mode, roots),
                expected,
                "{mode} with {roots:?}, for {name}"
            );
        }
    }
}

/// All that the tool and the library say about a store.
fn all_said_of(url: &str) -> String {
    let folder = Folder::new();
    let mut said = String::new();
    for command in [
        "report URL",
        "report URL --json",
        "report URL --html page",
        "report URL --compare --since 7d",
        "calls URL",
        "report a URL",
        "push a --store URL",
        "push URL --store URL",
        "store rebuild --store URL",
        "doctor --store URL",
        "doctor --ledger URL --json",
        "mcp URL",
        "report --help",
        "push --help",
        "import codex . --ledger URL",
    ] {
        let arguments = command.split(' ').map(|word| if word == "URL" { url } else { word });
        let ran = Ran::of(folder.write("a", "").command(arguments).env(STORE, url));
        said += &format!("{command}: {}{}\n", ran.stdout, ran.stderr);
    }
    said += &std::fs::read_to_string(folder.path("page")).unwrap_or_default();
    said +=
        &format!("{:?} {:?} {:?}", Store::new(url), Report::new([url]), Report::new([url]).read());
    for builder in [tracing_llm::builder().store(url), tracing_llm::builder().ledger(url)] {
        said += &format!("{builder:?}");
        said += &match builder.ignore_env().build::<tracing_subscriber::Registry>() {
            Ok((_, telemetry)) => {
                format!("{:?} {:?} {telemetry:?}", telemetry.reader(), telemetry.shutdown())
            }
            Err(error) => format!("{error} {error:?}"),
        };
    }
    said
}

#[track_caller]
fn assert_says(url: &str, cause: &str) {
    let said = all_said_of(url);
    let leaks: Vec<_> =
        said.lines().filter(|line| PASSWORD.split('-').any(|half| line.contains(half))).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
    assert!(said.contains(cause), "no {cause:?} in {said}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_password_is_never_shown_whether_it_is_right_or_wrong() {
    let server = Postgres::start();
    let url = server.url_as(&format!("llm:{PASSWORD}"));
    assert_says(&url, "password authentication failed");
    server.run(&format!("ALTER ROLE llm PASSWORD '{PASSWORD}'"));
    assert_says(&url, "schema version 2");
    assert_says(&format!("{}?password={PASSWORD}", server.url_as("llm")), "schema version 2");
}

#[test]
fn a_malformed_url_stops_the_start_with_its_cause_and_without_its_password() {
    let port = Port::claim();
    for (url, cause) in [
        ("mysql://app:PASSWORD@HOST/llm", "must start with postgres://"),
        ("postgres://app:PASSWORD@127.0.0.1:port/llm", "port"),
        ("postgres://app:hunter2@secret@HOST/llm", "write @ as %40"),
        ("postgres://app:PASSWORD@HOST/llm?sslmode=sometimes", "sslmode must be"),
        ("postgres://app:PASSWORD@HOST/llm?sslrootcert=absent.pem", "cannot read absent.pem"),
        ("postgres://app:PASSWORD@HOST/llm?colour=red", "colour"),
        ("postgres://app@HOST/llm?password=hunter2&secret", "follows the password"),
        ("\"postgres://app:PASSWORD@HOST/llm", "must start with postgres://"),
        ("jdbc:postgresql://HOST/llm?password=PASSWORD", "must start with postgres://"),
        ("app:PASSWORD@HOST/llm", "must start with postgres://"),
        ("Host=127.0.0.1;Password=PASSWORD", "must start with postgres://"),
        ("host=127.0.0.1 password=hunter2 secret", "must start with postgres://"),
        ("host=127.0.0.1 password='PASSWORD", "not closed"),
    ] {
        let url = url.replace("PASSWORD", PASSWORD).replace("HOST", &port.address.to_string());
        let error = tracing_llm::builder()
            .ignore_env()
            .store(&url)
            .build::<tracing_subscriber::Registry>()
            .err()
            .unwrap();
        assert!(error.is_store() && error.to_string().contains(cause), "{error}");
        assert_says(&url, cause);
    }
}

#[test]
fn a_store_that_is_down_stops_neither_the_start_nor_a_call_inside_a_runtime() {
    let (port, runtime) =
        (Port::claim(), tokio::runtime::Builder::new_current_thread().build().unwrap());
    let url = format!("postgres://app:{PASSWORD}@{}/llm", port.address);
    runtime.block_on(async {
        let metered = crate::support::Metered::with(|it| {
            it.store(&url).enforce(crate::budgets::five_cents())
        });
        crate::budgets::answer(crate::budgets::request().admit().await.unwrap());
        let total = metered.telemetry.reader().summary_async().await.total;
        assert_eq!((total.cost_usd, total.coverage), (cost_of(1), Coverage::Partial));

        let health = metered.telemetry.shutdown();
        assert_eq!((health.unsent_records, health.offline_calls), (1, 1));
        assert!(health.warnings.iter().any(|it| it.contains("refused")), "{health:?}");
        assert!(!format!("{health:?} {:?}", metered.receiver.exported().spans).contains(PASSWORD));
    });
    let words = format!("host=127.0.0.1 port={} user=app password={PASSWORD}", port.address.port());
    for url in [format!("'{url}'"), words, url] {
        assert_says(&url, "refused");
    }
    let ran = Ran::of(Folder::new().command(["report"]).env(STORE, PASSWORD));
    assert!(!ran.warns("must start with postgres://").stderr.contains(PASSWORD));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_dashboards_role_can_neither_write_nor_hold_up_writers() {
    let (server, _folder) = filled(&[]);
    for statement in [
        "DELETE FROM tracing_llm.sightings",
        "SELECT tracing_llm.take_turn()",
        "SELECT FROM tracing_llm.limits FOR SHARE",
        "BEGIN; LOCK tracing_llm.version IN SHARE MODE",
        "CREATE TABLE t ()",
    ] {
        let refusal = server.psql(
            &server.url_as("grafana:grafana"),
            &format!("SET default_transaction_read_only = off; {statement}"),
        );
        assert!(refusal.unwrap_err().contains("permission denied"), "{statement}");
    }
}
