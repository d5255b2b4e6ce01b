//! Reads the price lists ahead of the calls, at the start and whenever newer ones have been saved.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{Monitor, Pipeline, Topic};
use crate::plumbing::lock;

/// How often to look for newer lists.
const INTERVAL: Duration = Duration::from_secs(20);

impl Pipeline {
    /// Without this, the first call reads the lists.
    pub(super) fn warm_prices_up(&self) {
        let (prices, monitor) = (self.prices.clone(), Arc::clone(&self.monitor));
        let thread = thread::Builder::new().name("tracing-llm-prices".to_owned());
        let _ = thread.spawn(move || warn(&monitor, prices.warm_up()));
        if self.prices.uses_downloads() {
            self.process().background.tick_soon();
        }
    }

    /// Returns when it is next due.
    pub(super) fn tick_prices(&self) -> Option<Duration> {
        if !self.prices.uses_downloads() {
            return None;
        }
        let age = lock(&self.lists_seen_at).elapsed();
        if age < INTERVAL {
            return Some(INTERVAL - age);
        }
        *lock(&self.lists_seen_at) = Instant::now();
        warn(&self.monitor, self.prices.renew_downloads());
        Some(INTERVAL)
    }
}

fn warn(monitor: &Monitor, warnings: Vec<String>) {
    for warning in warnings {
        monitor.warn(Topic::Prices, &warning, || warning.clone());
    }
}
