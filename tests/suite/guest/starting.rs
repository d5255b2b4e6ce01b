//! Nothing but the user's own plans, budgets and store stops a program, and nothing is printed unasked.

use std::{fs, io, sync::Mutex};

use tracing_llm::Report;
use tracing_subscriber::{fmt, layer::SubscriberExt, registry};

use crate::support::{
    Receiver,
    process::{child, init, role, succeed},
    responses::*,
};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const UNPRICED_URL: &str = "https://llm.example.com/v1/chat/completions";

#[test]
fn a_setting_that_cannot_be_used_is_one_warning_and_calls_count() {
    if role().is_some() {
        let telemetry = init();
        call_chat("", 100, 20);
        return assert_eq!(telemetry.reader().summary().total.calls, 1);
    }
    let receiver = Receiver::start();
    let with_tls = receiver.server.url.replace("http", "https");
    let folder = tempfile::tempdir().unwrap();
    for (settings, cause) in [
        (&[("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift")][..], "PROTOCOL is \"thrift\""),
        (&[("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "localhost:4318")], "starts with http://"),
        (&[("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "a b=c")], "the name of header 1"),
        (
            &[
                ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &*with_tls),
                ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
            ],
            "cannot read missing.pem",
        ),
        (&[("TRACING_LLM_BACKEND", "datadgo")], "datadog, grafana-cloud"),
        (&[("TRACING_LLM_TAGS", "acme")], "key=value"),
        (&[("TRACING_LLM_LEDGER", folder.path().to_str().unwrap())], "cannot use the ledger"),
    ] {
        let mut command = child("agent");
        let log = succeed(command.env(ENDPOINT, &receiver.server.url).envs(settings.to_vec()));
        let [line] = log.lines().collect::<Vec<_>>()[..] else { panic!("{settings:?}: {log}") };
        assert!(line.contains("WARN") && line.contains(cause), "{line}");
        assert!(line.contains("docs/reference/warnings.md#"), "{line}");
    }
}

#[test]
fn the_users_own_plans_budgets_and_store_must_be_right() {
    if role().is_some() {
        return eprint!("{}", tracing_llm::init().unwrap_err());
    }
    for (variable, value, cause) in [
        ("TRACING_LLM_PRICES", "missing.toml", "missing.toml"),
        ("TRACING_LLM_BUDGETS", "missing.toml", "missing.toml"),
        ("TRACING_LLM_STORE", "mysql://db/llm", "postgres://"),
        ("TRACING_LLM_LEDGER", "postgres://db/llm", "TRACING_LLM_STORE"),
    ] {
        let error = succeed(child("agent").env(variable, value));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_ledgers_folder_is_made() {
    if role().is_some() {
        let _telemetry = init();
        return call_chat("", 100, 20);
    }
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join("state/agent/ledger.jsonl");
    assert_eq!(succeed(child("agent").env("TRACING_LLM_LEDGER", &ledger)), "");
    assert_eq!(Report::new([&ledger]).read().unwrap().summary.total.calls, 1);
}

/// An application's logger, for the `log` crate.
struct Logger(Mutex<Vec<String>>);

static LOGGER: Logger = Logger(Mutex::new(Vec::new()));

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
fn a_logger_of_the_log_crate_can_be_set_before_init_or_after() {
    let Some(role) = role() else {
        return ["before", "after"].into_iter().for_each(|when| drop(succeed(&mut child(when))));
    };
    let set_logger = || {
        log::set_logger(&LOGGER).unwrap();
        log::set_max_level(log::LevelFilter::Info);
    };
    if role == "before" {
        set_logger();
    }
    let level = log::max_level();
    let telemetry = init();
    assert_eq!(log::max_level(), level);
    if role == "after" {
        set_logger();
    }
    log::info!("asking");
    call_chat("", 100, 20);

    assert_eq!(*LOGGER.0.lock().unwrap(), ["asking"]);
    assert_eq!(telemetry.reader().summary().total.calls, 1);
}

#[test]
fn with_no_log_nothing_is_printed_and_health_has_the_warnings() {
    let Some(role) = role() else {
        for role in ["without_log", "own subscriber"] {
            assert_eq!(succeed(child(role).env("TRACING_LLM_TAGS", "acme")), "", "{role}");
        }
        return;
    };
    let telemetry = if role == "without_log" {
        tracing_llm::builder().without_log().init().unwrap()
    } else {
        let (layer, telemetry) = tracing_llm::builder().build().unwrap();
        tracing::subscriber::set_global_default(registry().with(layer)).unwrap();
        telemetry
    };
    tracing::error!("the application's own");
    assert!(tracing::debug_span!("plain").is_disabled());
    post(UNPRICED_URL).body(chat("", 100, 20).to_string().as_bytes());

    let warnings = telemetry.shutdown().warnings;
    assert!(warnings[0].ends_with("#settings)") && warnings[1].ends_with("#prices)"));
    assert!(warnings.len() == 2 && !warnings.concat().contains('\n'), "{warnings:?}");
}

#[test]
fn a_warning_of_the_set_up_reaches_a_log_that_is_installed_afterwards() {
    if role().is_none() {
        let log = succeed(child("agent").env("TRACING_LLM_TAGS", "acme"));
        let [warning, "called"] = log.lines().collect::<Vec<_>>()[..] else { panic!("{log}") };
        return assert!(warning.contains("TRACING_LLM_TAGS"), "{log}");
    }
    let (layer, _telemetry) = tracing_llm::builder().build().unwrap();
    let subscriber = registry().with(layer).with(fmt::layer().with_writer(io::stderr));
    tracing::subscriber::set_global_default(subscriber).unwrap();
    call_chat("", 100, 20);
    eprintln!("called");
}

#[test]
fn a_ledger_that_can_be_opened_only_later_gets_every_call() {
    use crate::support::{Metered, process::eventually};

    let folder = tempfile::tempdir().unwrap();
    let in_the_way = folder.path().join("volume");
    fs::write(&in_the_way, "").unwrap();
    let ledger = in_the_way.join("ledger.jsonl");
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    call_chat("", 100, 20);
    assert_eq!(metered.telemetry.health().lost_records, 1);

    fs::remove_file(&in_the_way).unwrap();
    eventually(|| metered.telemetry.health().lost_records == 0);
    call_chat("", 100, 20);
    let total = Report::new([&ledger]).read().unwrap().summary.total;
    assert_eq!((total.calls, total.coverage), (2, tracing_llm::Coverage::Complete));
    assert_eq!(metered.total().calls, 2);
}
