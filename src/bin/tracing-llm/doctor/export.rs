//! Whether the endpoint takes what the library would send.

use tracing_llm::{Otlp, Probe, Signal};

use super::Finding;

pub(super) fn check() -> Vec<Finding> {
    match Otlp::from_env().and_then(|otlp| otlp.as_ref().map(Otlp::probe).transpose()) {
        Err(error) => vec![Finding::fault(
            "export",
            error,
            "Correct that OTEL_EXPORTER_OTLP_* variable: until then the application exports nothing",
        )],
        Ok(None) => vec![Finding::note(
            "export",
            "no endpoint is set, or export is turned off, so nothing is sent",
            "For traces and metrics, set OTEL_EXPORTER_OTLP_ENDPOINT, and leave OTEL_SDK_DISABLED unset",
        )],
        Ok(Some(probes)) => {
            let takes_traces =
                |probe: &Probe| probe.signal == Signal::Traces && probe.fault.is_none();
            let traces_arrive = probes.iter().any(takes_traces);
            probes.into_iter().map(|probe| finding(probe, traces_arrive)).collect()
        }
    }
}

fn finding(Probe { signal, endpoint, fault, .. }: Probe, traces_arrive: bool) -> Finding {
    let check = signal.as_str();
    let Some(fault) = fault else {
        return Finding::ok(check, format_args!("{endpoint} took the probe"));
    };
    let cause = format!("{endpoint}: {}", fault.cause);
    match (signal, fault.is_unsupported) {
        // Some backends, such as Jaeger, take traces and no metrics.
        (Signal::Metrics, true) if traces_arrive => Finding::note(check, cause, fault.mend),
        // No traces arrive either, so the address is more likely wrong.
        (Signal::Metrics, true) => Finding::fault(
            check,
            format_args!("{endpoint}: there is no receiver of metrics at this address"),
            "Check the port and the path",
        ),
        _ => Finding::fault(check, cause, fault.mend),
    }
}
