//! Running totals, in constant memory.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::admission::Load;
use crate::coder::model::Usage;

pub struct Stats {
    start: Instant,
    totals: Mutex<Totals>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    answers: u64,
    failures: u64,
    hits: u64,
    compactions: u64,
    time: Duration,
    input: u64,
    largest_input: u64,
    cached: u64,
    output: u64,
}

/// What one answer took.
pub struct Sample {
    pub time: Duration,
    pub usage: Usage,
    /// Whether signed reasoning was found in the cache.
    pub hit: bool,
    pub compacted: bool,
}

impl Default for Stats {
    fn default() -> Self {
        Self { start: Instant::now(), totals: Mutex::default() }
    }
}

impl Stats {
    pub fn add(&self, sample: &Sample) {
        let mut totals = self.totals.lock();
        totals.answers += 1;
        totals.hits += u64::from(sample.hit);
        totals.compactions += u64::from(sample.compacted);
        totals.time += sample.time;
        totals.input += sample.usage.input;
        totals.largest_input = totals.largest_input.max(sample.usage.input);
        totals.cached += sample.usage.cached;
        totals.output += sample.usage.output;
    }

    pub fn add_failure(&self) {
        self.totals.lock().failures += 1;
    }

    #[expect(clippy::cast_precision_loss, reason = "averages need no more than 52 bits")]
    pub fn report(&self, cache_size: u32, Load { running, waiting }: Load) -> Value {
        let totals = *self.totals.lock();
        let average = |total: f64| total / totals.answers.max(1) as f64;
        json!({
            "uptime_s": self.start.elapsed().as_secs_f64(),
            "answers": totals.answers,
            "failures": totals.failures,
            "active_sessions": running,
            "queued": waiting,
            "cache_size": cache_size,
            "hit_count": totals.hits,
            "hit_rate": average(totals.hits as f64),
            "compactions": totals.compactions,
            "avg_latency_ms": average(totals.time.as_secs_f64() * 1000.0),
            "avg_context_tokens_used": average(totals.input as f64),
            "max_context_tokens_used": totals.largest_input,
            "avg_cached_tokens": average(totals.cached as f64),
            "avg_response_tokens": average(totals.output as f64),
        })
    }
}
