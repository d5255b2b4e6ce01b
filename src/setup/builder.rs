use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tracing::Subscriber;
use tracing_subscriber::{Layer, layer::SubscriberExt, registry::LookupSpan};

use super::{
    Telemetry,
    child::{self, ChildSettings},
    enforce::BudgetSettings,
    env, files, log,
    telemetry::Running,
};
#[cfg(feature = "otel")]
use crate::export::{Export, ExportSettings, max_value_bytes};
use crate::{
    call::{CallSettings, Calls, CallsLayer},
    content::Content,
    layer::{MeteringLayer, Tree},
    model::{Error, Name, Record, WriterId},
    pipeline::{
        BackendSettings, Monitor, Pipeline, PipelineSettings, RecordHook, Sink, StoreSettings,
        Topic,
    },
    plumbing::{Env, unique_number},
    price::Prices,
    report::Budgets,
    store::{Outbox, PasswordSource, password_source, postgres::Store, without_password},
};

/// Sets up the layer.
///
/// ```
/// use tracing_subscriber::{EnvFilter, fmt, prelude::*};
///
/// let (llm_layer, telemetry) = tracing_llm::builder().build()?;
/// tracing_subscriber::registry()
///     .with(llm_layer)
///     // A global filter would hide spans from metering too, so this one is the log layer's own.
///     .with(fmt::layer().with_filter(EnvFilter::from_default_env()))
///     .init();
/// # Ok::<(), tracing_llm::Error>(())
/// ```
///
/// What is not set here comes from the environment:
///
/// | Variable | Sets | If unset |
/// | --- | --- | --- |
/// | `TRACING_LLM_LEDGER` | The [ledger](Self::ledger) | Totals stay in memory |
/// | `TRACING_LLM_STORE` | The URL of the [store](Self::store) | Totals are not shared between machines |
/// | `TRACING_LLM_PRICES` | A [file of plans](Prices::from_file) | List prices |
/// | `TRACING_LLM_BUDGETS` | A [file of budgets](crate::Budgets) to enforce | Only those set in code |
/// | `TRACING_LLM_TAGS` | The outermost tags, as `key=value,key=value` | None |
/// | `OTEL_EXPORTER_OTLP_ENDPOINT`, and the other `OTEL_*` | Export | Nothing is exported |
/// | `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` | [Content](Self::content), if `SPAN_ONLY` | No content |
/// | Those of [`child_env`](crate::child_env) | The parent process's trace, usage id and conversation | None |
#[must_use = "nothing is metered until `init` or `build`"]
pub struct Builder {
    env: Env,
    has_log: bool,
    ledger: Option<PathBuf>,
    store: Option<String>,
    store_password: Option<PasswordSource>,
    store_timeout: Duration,
    prices: Option<Prices>,
    content: Option<Content>,
    on_record: Option<Box<dyn Sink>>,
    ask_for_usage: bool,
    time_chunks: bool,
    explain_memory: usize,
    /// Whether the application has its own `tracing-opentelemetry` layer. `None` if that is not known.
    has_bridge: Option<bool>,
    deadline: Duration,
    pub(super) budgets: BudgetSettings,
    #[cfg(feature = "otel")]
    pub(super) export: ExportSettings,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            env: Env::Process,
            has_log: true,
            ledger: None,
            store: None,
            store_password: None,
            store_timeout: Self::DEFAULT_STORE_TIMEOUT,
            prices: None,
            content: None,
            on_record: None,
            ask_for_usage: true,
            time_chunks: false,
            explain_memory: Self::DEFAULT_EXPLAIN_MEMORY,
            has_bridge: None,
            deadline: Self::DEFAULT_SHUTDOWN_DEADLINE,
            budgets: BudgetSettings::default(),
            #[cfg(feature = "otel")]
            export: ExportSettings::default(),
        }
    }
}

impl Builder {
    /// How long shutdown waits for delivery unless [told](Self::shutdown_deadline): 2 seconds.
    pub const DEFAULT_SHUTDOWN_DEADLINE: Duration = Duration::from_secs(2);

    /// How long a budget or the reader waits for the store unless [told](Self::store_timeout): 2 seconds.
    pub const DEFAULT_STORE_TIMEOUT: Duration = Duration::from_secs(2);

    /// How many bytes the outlines of requests may take unless [told](Self::explain_memory): 16 MB.
    pub const DEFAULT_EXPLAIN_MEMORY: usize = 16_000_000;

    /// Takes none of the settings above from the environment, and no downloaded price list, as a
    /// test would want.
    pub fn ignore_env(self) -> Self {
        Self { env: Env::Ignored, ..self }
    }

    /// Has [`init`](Self::init) set up no log, for a program with a logger or a terminal UI of its
    /// own. Nothing is then printed, and warnings are in [`Telemetry::health`].
    ///
    /// ```
    /// let telemetry = tracing_llm::builder().without_log().init()?;
    /// // At the end of `main`:
    /// for warning in telemetry.shutdown().warnings {
    ///     eprintln!("{warning}");
    /// }
    /// # Ok::<(), tracing_llm::Error>(())
    /// ```
    pub fn without_log(self) -> Self {
        Self { has_log: false, ..self }
    }

    /// Appends each call to this file, and counts the calls that are in it or that others add.
    ///
    /// Its folder is made if need be. A pipe or `/dev/stdout` is only written to.
    pub fn ledger(self, path: impl Into<PathBuf>) -> Self {
        Self { ledger: Some(path.into()), ..self }
    }

    /// Sends each call to the PostgreSQL database at this URL, whose totals and budgets then cover
    /// every process that sends to it. It needs the feature `postgres`.
    ///
    /// Start-up does not wait for the database, and a call waits for it only under an enforced budget.
    /// With a [ledger](Self::ledger) as well, no outage loses a record.
    pub fn store(self, url: impl Into<String>) -> Self {
        Self { store: Some(url.into()), ..self }
    }

    /// Asks for the store's password before each connection, as for a token that expires.
    ///
    /// It is called on a thread of ours, and may block. If it fails, the store counts as unreachable
    /// until a later try succeeds. Child processes are not handed what it gives.
    pub fn store_password<E: fmt::Display>(
        self,
        ask: impl Fn() -> Result<String, E> + Send + Sync + 'static,
    ) -> Self {
        Self { store_password: Some(password_source(ask)), ..self }
    }

    /// Sets how long a budget or the reader waits for the store, before going on without it.
    pub fn store_timeout(self, store_timeout: Duration) -> Self {
        Self { store_timeout, ..self }
    }

    /// Prices calls with your own plans, or a newer catalog.
    pub fn prices(self, prices: Prices) -> Self {
        Self { prices: Some(prices), ..self }
    }

    /// Puts prompts and replies on exported spans.
    pub fn content(self, content: Content) -> Self {
        Self { content: Some(content), ..self }
    }

    /// Shows `hook` each record as the ledger gets it: priced, and not yet deduplicated.
    ///
    /// It runs on the thread that finished the call, so it should not wait. For the results of a batch
    /// that another process created, it may run on a thread of ours.
    pub fn on_record(self, hook: impl Fn(&Record) + Send + Sync + 'static) -> Self {
        Self { on_record: Some(Box::new(RecordHook(hook))), ..self }
    }

    /// Whether adapters add `stream_options.include_usage` to a stream that lacks it, where its host
    /// is known to accept that. They do by default. Apart from refusals, it is the only change made to traffic.
    pub fn ask_for_usage(self, ask: bool) -> Self {
        Self { ask_for_usage: ask, ..self }
    }

    /// Also records `gen_ai.client.inference.time_per_output_chunk`, at the cost of a clock reading
    /// and a histogram update for every chunk.
    pub fn time_every_chunk(self) -> Self {
        Self { time_chunks: true, ..self }
    }

    /// Sets how much memory the outlines of recent requests may take. An outline has the size and hash of
    /// each block of a request, and no text. It gives a record its [cache miss](Record::cache_miss) and
    /// [parts](Record::input_parts). With 0, no outline is made.
    pub fn explain_memory(self, bytes: usize) -> Self {
        Self { explain_memory: bytes, ..self }
    }

    /// Leaves spans to your own `tracing-opentelemetry` layer, of any version.
    ///
    /// One that is in the subscriber from the start is found without this. Call it if you add yours
    /// later, as through a `reload` handle.
    pub fn own_bridge(self) -> Self {
        Self { has_bridge: Some(true), ..self }
    }

    /// Sets how long [shutdown](Telemetry::shutdown) waits for delivery.
    pub fn shutdown_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Installs a global subscriber with the layer, and with log output on standard error.
    ///
    /// `RUST_LOG` filters the log alone, at `info` by default. What an LLM client logs may quote a
    /// reply, so it is withheld unless `RUST_LOG` names that crate. The logger of the `log` crate is
    /// left to you, to set before or after.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`], and if there is a global subscriber already.
    pub fn init(self) -> Result<Telemetry, Error> {
        let log = self.has_log.then(log::layer);
        // The subscriber is ours, so only the application's tracer provider could read a span's fields.
        #[cfg(feature = "otel")]
        let has_other_readers = self.export.tracer_provider.is_some();
        #[cfg(not(feature = "otel"))]
        let has_other_readers = false;
        let (layer, telemetry) = Self { has_bridge: Some(false), ..self }.build()?;
        telemetry.0.calls.tree.has_no_other_readers.store(!has_other_readers, Ordering::Relaxed);
        let subscriber = tracing_subscriber::registry().with(layer);
        // Not `with(log)` on the `Option`: a `None` layer enables every span and event, which costs time.
        let installed = match log {
            Some(log) => tracing::subscriber::set_global_default(subscriber.with(log)),
            None => tracing::subscriber::set_global_default(subscriber),
        };
        if installed.is_err() {
            return Err(Error::new(
                "a global tracing subscriber is installed already: add the layer from \
                 `tracing_llm::builder().build()` to it instead",
            ));
        }
        telemetry.0.calls.tree.pipeline.monitor.log_warnings();
        Ok(telemetry)
    }

    /// Makes the layer, to be added to your subscriber, and the handle on it.
    ///
    /// The layer has its own filter. Give your other layers theirs: a global one also hides spans
    /// from metering.
    ///
    /// # Errors
    ///
    /// If the file of plans, a budget or the store's URL is wrong, or the system refuses a thread.
    /// Anything else that is amiss is a [warning](crate::Health::warnings).
    pub fn build<S>(mut self) -> Result<(impl Layer<S> + Send + Sync + use<S>, Telemetry), Error>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        let env = self.env;
        let monitor = Arc::<Monitor>::default();
        let plans_path = env.path(env::PRICES);
        let mut prices = match (self.prices, &plans_path) {
            (Some(prices), _) => prices,
            (None, Some(path)) => files::plans(path)?,
            (None, None) => Prices::default(),
        };
        if env == Env::Process {
            prices = prices.with_downloaded_lists();
        }

        let budgets_path = if self.budgets.file.is_none() { env.path(env::BUDGETS) } else { None };
        if let Some(path) = &budgets_path {
            self.budgets.file = Some(files::budgets(path)?);
        }
        if self.budgets.file.as_ref().is_some_and(Budgets::is_empty) {
            monitor.warn_later(Topic::Budgets, "no budgets", || {
                "the file of budgets has no `[[budget]]`, so it caps nothing".to_owned()
            });
        }
        let on_warning = self.budgets.on_warning.take();
        let (layout, enforcement) = self.budgets.resolve()?;

        let mut inherited = child::inherited(env, &monitor);
        let service = env::service_name(env);
        #[cfg(feature = "otlp")]
        let service = service.or_else(|| self.export.service_name.clone());
        inherited.service = service.as_deref().and_then(Name::non_empty);
        let content = self.content.or_else(|| Content::from_env_value(&env.text(env::CONTENT)?));
        #[cfg(feature = "otel")]
        let content = {
            let max_bytes = max_value_bytes(env, &monitor);
            content.map(|content| content.within(max_bytes))
        };

        let instance = unique_number();
        let store_url = self.store.or_else(|| env.text(env::STORE));
        let store = store_url.as_deref().map(Store::new).transpose()?;
        let store = store.map(|store| StoreSettings {
            store: store.with_password_source(self.store_password),
            service: inherited.service.clone(),
            timeout: self.store_timeout,
            has_budgets: enforcement.rules.iter().any(|rule| rule.is_enforced),
        });
        let ledger = self.ledger.or(env.path(env::LEDGER));
        let ledger = ledger.as_deref().map(Outbox::checked_path).transpose()?;
        let for_children = ChildSettings {
            ledger: ledger.clone(),
            store_url,
            plans: plans_path.and_then(|path| std::path::absolute(path).ok()),
            budgets: budgets_path.and_then(|path| std::path::absolute(path).ok()),
        };

        #[cfg(feature = "otel")]
        let settings = super::export::with_variables(self.export, env, &monitor);
        #[cfg(feature = "otel")]
        let mut export = Export::start(settings, content.clone(), env, instance, &monitor);
        #[cfg(feature = "otel")]
        let metrics = std::mem::take(&mut export.sinks);
        #[cfg(feature = "otel")]
        let spans = Some(export.spans());
        #[cfg(not(feature = "otel"))]
        let metrics = None;
        #[cfg(not(feature = "otel"))]
        let spans = None;

        let sinks = self.on_record.into_iter().chain(on_warning).chain(metrics).collect();
        let pipeline = Pipeline::start(PipelineSettings {
            writer: WriterId(instance),
            prices,
            layout,
            enforcement,
            backend: BackendSettings { ledger, store },
            sinks,
            explain_memory: self.explain_memory,
            monitor: Arc::clone(&monitor),
        })?;

        let tree = Tree::new(pipeline, spans, inherited);
        if let Some(exists) = self.has_bridge {
            tree.other_bridge.assume(exists);
        }
        let settings = CallSettings {
            content,
            ask_for_usage: self.ask_for_usage,
            time_chunks: self.time_chunks,
        };
        let calls = Arc::new(Calls::new(Arc::clone(&tree), settings));
        let layer =
            MeteringLayer(tree).and_then(CallsLayer(Arc::clone(&calls))).and_then(for_children);
        #[cfg(feature = "otel")]
        let layer = export.layer(layer, Arc::clone(&calls.tree));
        #[cfg(not(feature = "otel"))]
        let layer = crate::layer::filtered(layer, crate::layer::ForMetering);
        let telemetry = Telemetry(Arc::new(Running {
            calls,
            #[cfg(feature = "otel")]
            export: export.into_shutdown(self.deadline),
            deadline: self.deadline,
            has_shut_down: false.into(),
        }));
        Ok((layer, telemetry))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("env", &self.env)
            .field("ledger", &self.ledger.as_deref().map(without_password))
            .field("content", &self.content)
            .finish_non_exhaustive()
    }
}
