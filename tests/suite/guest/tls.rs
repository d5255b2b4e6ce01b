//! Real handshakes, from applications that are built with `ring`, with aws-lc and with neither.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use tempfile::NamedTempFile;
use tracing_llm::Report;

use crate::{
    cli::doctor::ports::{Authority, Port, Protocol},
    support::{
        Postgres,
        process::{isolated, succeed},
        repository,
    },
};

/// In a debug build, this has Graviola take the processor for one without AES.
const OLD_PROCESSOR: &str = "GRAVIOLA_CPU_DISABLE_aes";

/// The folder of `tests/hosts/tls`, built in each way.
static HOSTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let output = Command::new(repository().join("tests/hosts/build")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
});

/// A receiver and a database that speak only TLS.
struct Servers {
    receiver: Port,
    database: Postgres,
    authority: NamedTempFile,
}

impl Servers {
    fn start() -> Self {
        let authority = Authority::new();
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, authority.pem()).unwrap();
        let mut database = Postgres::start();
        let (certificate, key) = authority.issue("127.0.0.1", 3000);
        database.write("server.crt", &certificate.pem());
        database.write("server.key", &key.serialize_pem());
        database.run("ALTER SYSTEM SET ssl = on");
        database.restart();
        let receiver = Port::receiving(Protocol::Http, Some(authority.tls()));
        Self { receiver, database, authority: file }
    }

    fn store_url(&self) -> String {
        let authority = self.authority.path().display();
        format!("{}?sslmode=verify-full&sslrootcert={authority}", self.database.url())
    }

    fn host(&self, provider: &str) -> Command {
        let mut command = isolated(Command::new(Path::new(&*HOSTS).join(provider)));
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("https://{}", self.receiver.address))
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", self.authority.path())
            .env("TRACING_LLM_STORE", self.store_url());
        command
    }

    fn stored_calls(&self) -> u64 {
        Report::new([self.store_url()]).read().unwrap().summary.total.calls
    }
}

#[test]
#[ignore = "needs PostgreSQL, and builds three applications"]
fn export_and_the_store_have_tls_and_leave_the_choice_of_a_provider_to_the_application() {
    let servers = Servers::start();
    for (provider, calls) in ["neither", "ring", "aws-lc"].into_iter().zip(1..) {
        let said = succeed(&mut servers.host(provider));
        assert_eq!(said, "exported spans: 1\ninstalled by us: false\n", "{provider}");
        assert_eq!(servers.stored_calls(), calls, "{provider}");
    }
}

#[test]
#[ignore = "needs PostgreSQL, and builds three applications"]
fn on_an_older_processor_the_applications_provider_is_used() {
    let servers = Servers::start();
    for (provider, calls) in ["ring", "aws-lc"].into_iter().zip(1..) {
        let said = succeed(servers.host(provider).arg("install").env(OLD_PROCESSOR, "1"));
        assert_eq!(said, "exported spans: 1\n", "{provider}");
        assert_eq!(servers.stored_calls(), calls, "{provider}");
    }
}

#[test]
#[ignore = "needs PostgreSQL, and builds three applications"]
fn on_an_older_processor_with_no_provider_one_warning_says_what_to_install() {
    let servers = Servers::start();
    let mut host = servers.host("neither");
    host.env(OLD_PROCESSOR, "1");
    let mends = |said: &str| said.matches("install_default()").count();

    // With `prefer` too, a server that offers TLS is never spoken to in the clear.
    host.env("TRACING_LLM_STORE", servers.database.url()).env("OTEL_SDK_DISABLED", "true");
    let said = succeed(&mut host);
    assert!(mends(&said) == 1 && said.contains("had not reached the store"), "{said}");

    let said = succeed(host.env_remove("TRACING_LLM_STORE").env_remove("OTEL_SDK_DISABLED"));
    assert!(mends(&said) == 1 && said.contains("exported spans: 0"), "{said}");

    let plain = Port::receiving(Protocol::Http, None);
    let plain_database = Postgres::start();
    host.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", plain.address));
    let said = succeed(host.env("TRACING_LLM_STORE", plain_database.url()));
    assert_eq!(said, "exported spans: 1\ninstalled by us: false\n");
}

#[test]
#[ignore = "builds three applications"]
fn a_build_without_grpc_starts_where_the_environment_asks_for_it() {
    let receiver = Port::receiving(Protocol::Grpc, None);
    let said = succeed(
        isolated(Command::new(HOSTS.join("neither")))
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", receiver.address))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    );
    assert_eq!(said.matches("feature `grpc`").count(), 1, "{said}");
}
