//! Stands in for export when the `otel` feature is off.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tracing::{Subscriber, span};
use tracing_subscriber::registry::LookupSpan;

use crate::{
    layer::{BoxedLayer, MeteringLayer, Tree},
    meter::{Annotation, Sink, Vitals},
    model::Error,
    model::Name,
};

#[derive(Default)]
pub(crate) struct Settings {}

pub(crate) struct Export;

impl Export {
    pub(crate) fn start(_: Settings, _: bool, _: u64, _: &Arc<Vitals>) -> Result<Self, Error> {
        Ok(Self)
    }

    pub(crate) fn sink(&self, _: &Vitals) -> Option<Box<dyn Sink>> {
        None
    }

    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        metering: MeteringLayer,
    ) -> BoxedLayer<S> {
        metering.alone()
    }

    pub(crate) fn shutdown(self, _: Duration, _: &Vitals) {}
}

pub(crate) enum ExportedSpan {}

impl ExportedSpan {
    pub(crate) fn find(_: &span::Id, _: &Tree) -> Option<Self> {
        None
    }

    pub(crate) fn ids(&self) -> Option<(Name, Name)> {
        match *self {}
    }

    pub(crate) fn is_recording(&self) -> bool {
        match *self {}
    }

    pub(crate) fn end(self, _: Arc<Annotation>, _: (Timestamp, Duration), _: &Vitals) {
        match self {}
    }
}

pub(crate) fn child_env() -> Vec<(&'static str, String)> {
    Vec::new()
}
