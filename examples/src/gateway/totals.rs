//! The table of names: what StatsD's lines add up to, and how Prometheus and Graphite read that.

use std::collections::BTreeMap;
use std::fmt::Write;

/// A line must be shorter than this.
pub const MAX_LINE: usize = 512;
const MAX_NAME: usize = 100;
/// With this many names, a report still fits in one write.
pub const MAX_NAMES: usize = 4000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Counter,
    Gauge,
}

struct Metric {
    name: String,
    kind: Kind,
    value: f64,
}

/// Every counter's total since the start, and every gauge's value.
pub struct Totals {
    /// By their names in Prometheus.
    metrics: BTreeMap<String, Metric>,
    max_names: usize,
    pub(super) lines: u64,
    /// How many of those had come in at the last report to the upstream.
    pub(super) reported: u64,
    /// How many channels may still bring lines.
    pub(super) sources: usize,
    bad_lines: u64,
    /// Good lines whose name the table had no room for.
    refused_lines: u64,
    pub(super) is_forwarding: bool,
}

/// One line, such as `hits:2|c|@0.5` or `depth:-1|g`.
struct Sample<'a> {
    name: &'a str,
    kind: Kind,
    value: f64,
    is_change: bool,
}

impl<'a> Sample<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (name, rest) =
            str::from_utf8(line).ok().filter(|it| it.len() < MAX_LINE)?.split_once(':')?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        ((1..=MAX_NAME).contains(&name.len()) && name.bytes().all(is_plain)).then_some(())?;
        let mut fields = rest.split('|');
        let (text, kind) = (fields.next()?, fields.next()?);
        let value: f64 = text.parse().ok()?;
        // Other fields, such as tags, are left out.
        let rate =
            fields.find_map(|it| it.strip_prefix('@')).map_or(Ok(1.0), str::parse::<f64>).ok()?;
        match kind {
            "c" if value >= 0.0 && rate > 0.0 && rate <= 1.0 => {
                Some(Self { name, kind: Kind::Counter, value: value / rate, is_change: true })
            }
            "g" => Some(Self {
                name,
                kind: Kind::Gauge,
                value,
                is_change: text.starts_with(['+', '-']),
            }),
            _ => None,
        }
    }

    /// Spells the name in `room`, so that a line for a known name allocates nothing.
    fn name_in_prometheus<'r>(&self, room: &'r mut [u8; 1 + MAX_NAME]) -> Option<&'r str> {
        room[0] = b'_';
        for (place, byte) in room[1..].iter_mut().zip(self.name.bytes()) {
            *place = if matches!(byte, b'.' | b'-') { b'_' } else { byte };
        }
        let start = usize::from(!room[1].is_ascii_digit());
        str::from_utf8(&room[start..=self.name.len()]).ok()
    }
}

impl Totals {
    /// Makes an empty table.
    pub fn new(max_names: usize) -> Self {
        let metrics = BTreeMap::new();
        Self {
            metrics,
            max_names,
            lines: 0,
            reported: 0,
            sources: 0,
            bad_lines: 0,
            refused_lines: 0,
            is_forwarding: false,
        }
    }

    pub(super) fn take(&mut self, line: &[u8]) {
        if !line.is_empty() {
            self.lines += 1;
            self.bad_lines += u64::from(Sample::parse(line).and_then(|it| self.add(it)).is_none());
        }
    }

    /// Refuses a sample that would be taken for another metric, or make a total that is no number.
    fn add(&mut self, sample: Sample<'_>) -> Option<()> {
        let mut room = [0; _];
        let key = sample.name_in_prometheus(&mut room)?;
        let Sample { name, kind, value, is_change } = sample;
        (value.is_finite() && !key.starts_with("gateway_")).then_some(())?;
        let is_full = self.metrics.len() == self.max_names;
        let metric = match self.metrics.get_mut(key) {
            Some(metric) => metric,
            None if is_full => {
                self.refused_lines += 1;
                return Some(());
            }
            None => {
                let metric = Metric { name: name.into(), kind, value: 0.0 };
                self.metrics.entry(key.into()).or_insert(metric)
            }
        };
        let total = if is_change { metric.value + value } else { value };
        (metric.name == name && metric.kind == kind && total.is_finite())
            .then(|| metric.value = total)
    }

    fn own_counts(&self) -> [(&'static str, u64); 3] {
        [
            ("lines", self.lines),
            ("bad_lines", self.bad_lines),
            ("refused_lines", self.refused_lines),
        ]
    }

    pub(super) fn for_prometheus(&self) -> String {
        let mut text = String::new();
        for (name, count) in self.own_counts() {
            _ = writeln!(text, "# TYPE gateway_{name}_total counter\ngateway_{name}_total {count}");
        }
        for (name, Metric { kind, value, .. }) in &self.metrics {
            let kind = if *kind == Kind::Counter { "counter" } else { "gauge" };
            _ = writeln!(text, "# TYPE {name} {kind}\n{name} {value:?}");
        }
        text
    }

    /// These are totals too, so a report that is lost costs no count.
    pub(super) fn for_graphite(&self, seconds: u64) -> String {
        let line = |Metric { name, value, .. }: &Metric| format!("{name} {value:?} {seconds}\n");
        self.metrics.values().map(line).collect()
    }

    pub(super) fn status(&self) -> String {
        let counts: String =
            self.own_counts().iter().map(|(name, count)| format!("{name}={count} ")).collect();
        let upstream = if self.is_forwarding { "up" } else { "down" };
        format!("names={} {counts}upstream={upstream}\n", self.metrics.len())
    }
}

impl Drop for Totals {
    fn drop(&mut self) {
        if let late @ 1.. = self.lines - self.reported {
            eprintln!("gateway: the upstream has had no report of the last {late} lines");
        }
    }
}
