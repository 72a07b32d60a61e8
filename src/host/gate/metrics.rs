//! What `GET /metrics` tells. No label holds a name that a user chose.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use super::answer::GateDecision;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) struct Metrics {
    registry: Registry,
    reviews: Family<[(&'static str, String); 1], Counter>,
    durations: Histogram,
    strangers: Counter,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut all = Self {
            registry: Registry::with_prefix("holdfast_gate"),
            reviews: Family::default(),
            durations: Histogram::new(exponential_buckets(0.025, 2.0, 11)),
            strangers: Counter::default(),
        };
        all.registry.register("reviews", "Admission reviews, by decision", all.reviews.clone());
        all.registry.register(
            "rejected_callers",
            "Calls without the token or the client certificate",
            all.strangers.clone(),
        );
        all.registry.register_with_unit(
            "review_duration",
            "Time to judge an upgrade",
            Unit::Seconds,
            all.durations.clone(),
        );
        // An alert on a rate misses a series that appears with its first event.
        GateDecision::ALL.into_iter().for_each(|decision| drop(all.counter(decision)));
        all
    }

    fn counter(&self, decision: GateDecision) -> Counter {
        self.reviews.get_or_create(&[("decision", decision.word())]).clone()
    }

    pub(super) fn count(&self, decision: GateDecision, took: Duration) {
        self.counter(decision).inc();
        if decision != GateDecision::Ignored {
            self.durations.observe(took.as_secs_f64());
        }
    }

    pub(super) fn count_stranger(&self) {
        self.strangers.inc();
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }
}
