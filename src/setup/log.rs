//! The log that [`init`](crate::init) sets up. It leaves out the prompts and replies that LLM
//! clients log, as export does.

use std::{error::Error, fmt, io};

use tracing::{
    Event, Subscriber,
    field::{Field, Value, Visit},
    level_filters::LevelFilter,
};
use tracing_subscriber::{
    Layer,
    field::{RecordFields, VisitOutput},
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::{DefaultVisitor, Format, Writer},
    },
    layer::Filter,
    registry::LookupSpan,
};

use crate::{
    content::{crate_of, is_content_key, is_llm_client},
    plumbing::env,
};

const DIRECTIVES: &str = "RUST_LOG";

pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let directives = env::text(DIRECTIVES).unwrap_or_default();
    let named_clients = clients_named_in(&directives);
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    let log = if io::IsTerminal::is_terminal(&io::stderr()) { log } else { log.with_ansi(false) };
    log.fmt_fields(WithoutContent)
        .event_format(WithholdClientEvents { format: Format::default(), named_clients })
        .with_filter(filter(&directives))
}

/// The LLM client crates that the filter's directives name. Only the start of a path counts:
/// `my_app::genai=debug` does not ask for what `genai` logs.
fn clients_named_in(directives: &str) -> Vec<String> {
    let crates = directives
        .split(',')
        .filter_map(|directive| directive.trim().split([':', '[', '=']).next());
    crates.filter(|name| is_llm_client(name)).map(str::to_owned).collect()
}

#[cfg(feature = "log")]
fn filter<S: Subscriber>(directives: &str) -> impl Filter<S> + use<S> {
    let filter = tracing_subscriber::EnvFilter::builder();
    filter.with_default_directive(LevelFilter::INFO.into()).parse_lossy(directives)
}

#[cfg(not(feature = "log"))]
fn filter<S: Subscriber>(directives: &str) -> impl Filter<S> + use<S> {
    use tracing_subscriber::filter::Targets;

    match directives.parse::<Targets>() {
        Ok(targets) if !directives.is_empty() => targets,
        _ => Targets::new().with_default(LevelFilter::INFO),
    }
}

/// Replaces the text of an LLM client's event with a notice, since such errors quote whole replies.
struct WithholdClientEvents {
    format: Format,
    /// The clients that `RUST_LOG` names, whose events are logged in full.
    named_clients: Vec<String>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, WithoutContent>
    for WithholdClientEvents
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, WithoutContent>,
        writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let metadata = event.metadata();
        let name = crate_of(metadata.target());
        if !is_llm_client(name) || self.named_clients.iter().any(|named| named == name) {
            return self.format.format_event(context, writer, event);
        }
        let fields = metadata.fields();
        let Some(field) = fields.field("message").or(fields.iter().next()) else { return Ok(()) };
        let text =
            format!("withheld, as it may quote a reply. {DIRECTIVES}=info,{name}=info shows it");
        let text = tracing::field::display(text);
        let values = [(&field, Some(&text as &dyn Value))];
        self.format.format_event(context, writer, &Event::new(metadata, &fields.value_set(&values)))
    }
}

/// Leaves out the fields that hold content. A client's span would put them on every line beneath it.
struct WithoutContent;

impl<'w> FormatFields<'w> for WithoutContent {
    fn format_fields<R: RecordFields>(&self, writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut visitor = SkipContent(DefaultVisitor::new(writer, true));
        fields.record(&mut visitor);
        visitor.0.finish()
    }
}

struct SkipContent<'w>(DefaultVisitor<'w>);

impl Visit for SkipContent<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        if !is_content_key(field.name()) {
            self.0.record_str(field, value);
        }
    }

    fn record_error(&mut self, field: &Field, value: &(dyn Error + 'static)) {
        self.0.record_error(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if !is_content_key(field.name()) {
            self.0.record_debug(field, value);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_module_of_the_application_does_not_name_the_client_of_that_name() {
        let named = super::clients_named_in("info,my_app::genai=debug, async_openai::client=trace");
        assert_eq!(named, ["async_openai"]);
    }
}
