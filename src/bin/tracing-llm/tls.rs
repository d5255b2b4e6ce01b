//! The tool is an application, so it chooses the provider of cryptography for its own process.

use std::panic;

use rustls::ClientConfig;

/// Installs the library's own provider, if this processor allows it. Else it installs the one that the
/// tool was built with, if any, as by `--features cli,rustls/ring`.
pub fn install_provider() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if graviola::util::is_cpu_supported() {
        let _ = rustls_graviola::default_provider().install_default();
        return;
    }
    // Only a builder has rustls install the provider of its features, and it panics if there is none.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    #[allow(deprecated, reason = "nothing else finds that provider")]
    let _ = panic::catch_unwind(ClientConfig::builder);
    panic::set_hook(hook);
}
