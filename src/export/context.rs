//! Carries a trace from one process to its child.

use std::collections::HashMap;

use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{SpanBuilder, SpanContext, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::plumbing::{Env, env};

/// Each variable, with the header that it stands for.
const CARRIERS: [(&str, &str); 2] = [("TRACEPARENT", "traceparent"), ("TRACESTATE", "tracestate")];

const RESOURCE_ATTRIBUTES: &str = "OTEL_RESOURCE_ATTRIBUTES";
pub(super) const INSTANCE_ID: &str = "service.instance.id";

pub(crate) fn child_env() -> Vec<(&'static str, String)> {
    let contexts = [tracing::Span::current().context(), Context::current()];
    let mut variables = Vec::new();
    if let Some(context) = contexts.iter().find(|context| context.span().span_context().is_valid())
    {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(context, &mut headers);
        variables.extend(
            CARRIERS.map(|(name, header)| (name, headers.remove(header).unwrap_or_default())),
        );
    }
    // Two processes with one instance id would overwrite each other's series.
    if let Some(attributes) = env::text(RESOURCE_ATTRIBUTES) {
        let is_shared = |pair: &&str| pair.split('=').next().map(str::trim) != Some(INSTANCE_ID);
        let shared: Vec<_> = attributes.split(',').filter(is_shared).collect();
        variables.push((RESOURCE_ATTRIBUTES, shared.join(",")));
    }
    variables
}

pub(super) fn inherited(env: Env) -> Option<SpanContext> {
    let header = |(name, header): (&str, &str)| Some((header.to_owned(), env.text(name)?));
    let headers: HashMap<_, _> = CARRIERS.into_iter().filter_map(header).collect();
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

/// Puts root spans beneath the parent process's span, if there is one.
#[derive(Clone)]
pub(super) struct ChildTracer {
    pub(super) tracer: SdkTracer,
    pub(super) remote_parent: Option<SpanContext>,
}

impl Tracer for ChildTracer {
    type Span = <SdkTracer as Tracer>::Span;

    #[inline]
    fn build_with_context(&self, builder: SpanBuilder, parent: &Context) -> Self::Span {
        if let Some(remote) = &self.remote_parent
            && !parent.has_active_span()
        {
            let parent = parent.with_remote_span_context(remote.clone());
            return self.tracer.build_with_context(builder, &parent);
        }
        self.tracer.build_with_context(builder, parent)
    }
}
