//! Builds Prometheus's metric families from figures that have been gathered.

use prometheus::TextEncoder;
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};

use crate::meters::Timing;

/// The values of a sample's labels.
pub trait Labels {
    fn values(self) -> Vec<String>;
}

impl Labels for () {
    fn values(self) -> Vec<String> {
        Vec::new()
    }
}

impl<T: ToString, const N: usize> Labels for [T; N] {
    fn values(self) -> Vec<String> {
        self.iter().map(T::to_string).collect()
    }
}

/// A family's name with its labels' names, as in `name{first,second}`, and what it means.
pub type Head<'a> = (&'a str, &'a str);

#[derive(Default)]
pub struct Families(Vec<MetricFamily>);

impl Families {
    /// A counter if its name ends in `_total`, as Prometheus's convention is, and otherwise a gauge.
    pub fn numbers(&mut self, head: Head<'_>, samples: impl IntoIterator<Item = (impl Labels, f64)>) {
        if head.0.split('{').next().is_some_and(|name| name.ends_with("_total")) {
            self.add(head, MetricType::COUNTER, samples, |metric, value| {
                let mut counter = Counter::default();
                counter.set_value(value);
                metric.set_counter(counter);
            });
        } else {
            self.add(head, MetricType::GAUGE, samples, |metric, value| {
                let mut gauge = Gauge::default();
                gauge.set_value(value);
                metric.set_gauge(gauge);
            });
        }
    }

    /// The same, of one sample with no labels.
    pub fn number(&mut self, head: Head<'_>, value: f64) {
        self.numbers(head, [((), value)]);
    }

    /// Histograms of seconds.
    pub fn timings(&mut self, head: Head<'_>, samples: impl IntoIterator<Item = (impl Labels, Timing)>) {
        self.add(head, MetricType::HISTOGRAM, samples, |metric, timing| {
            let buckets = timing.cumulative().map(|(bound, count)| {
                let mut bucket = Bucket::default();
                bucket.set_upper_bound(bound.as_secs_f64());
                bucket.set_cumulative_count(count);
                bucket
            });
            let mut histogram = Histogram::default();
            histogram.set_bucket(buckets.collect());
            histogram.set_sample_count(timing.count());
            histogram.set_sample_sum(timing.total.as_secs_f64());
            metric.set_histogram(histogram);
        });
    }

    fn add<T>(
        &mut self,
        (signature, help): Head<'_>,
        kind: MetricType,
        samples: impl IntoIterator<Item = (impl Labels, T)>,
        set: impl Fn(&mut Metric, T),
    ) {
        let (name, labels) = signature.trim_end_matches('}').split_once('{').unwrap_or((signature, ""));
        let pair = |(name, value): (&str, String)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value);
            pair
        };
        let metrics = samples.into_iter().map(|(values, sample)| {
            let mut metric = Metric::from_label(labels.split(',').zip(values.values()).map(pair).collect());
            set(&mut metric, sample);
            metric
        });
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(kind);
        family.set_metric(metrics.collect());
        self.0.extend((!family.get_metric().is_empty()).then_some(family));
    }

    pub fn into_text(self) -> String {
        TextEncoder::new().encode_to_string(&self.0).expect("every family has a name and a sample")
    }
}
