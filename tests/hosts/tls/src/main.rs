//! Makes one call, and says what became of it. With the argument `install`, it installs its
//! provider of cryptography first.

use std::time::Duration;

use rustls::crypto::CryptoProvider;
use tracing_llm::{Call, Format, Usage};

fn main() -> Result<(), tracing_llm::Error> {
    let installs = std::env::args().any(|argument| argument == "install");
    if installs {
        use_own_tls();
    }
    let telemetry = tracing_llm::builder().shutdown_deadline(Duration::from_secs(20)).init()?;
    let call = Call::builder(Format::OpenAiChat).provider("openai").model("gpt-4o").start();
    call.usage(Usage::new(100, 20));

    eprintln!("exported spans: {}", telemetry.shutdown().exported_spans);
    if !installs {
        eprintln!("installed by us: {}", CryptoProvider::get_default().is_some());
        use_own_tls();
    }
    Ok(())
}

/// As most applications do it: rustls installs the one provider that the build has turned on, and
/// panics if there are two.
#[allow(deprecated, reason = "applications call it all the same")]
fn use_own_tls() {
    if cfg!(any(feature = "ring", feature = "aws-lc")) {
        rustls::ClientConfig::builder();
    }
}
