//! Counts in full, under the event's own name.

use criterion::Throughput;
use criterion::measurement::ValueFormatter;

use crate::event::Event;

/// What criterion is given for a count of 0, as it drops a benchmark that has one. It is a power
/// of two so that the mean of equal samples is exact, and far below one event in any sample.
pub(super) const FLOOR: f64 = 1.0 / (1_u64 << 40) as f64;

pub(super) struct CountFormatter {
    unit: &'static str,
    bits: &'static str,
    bytes: &'static str,
    elements: &'static str,
}

impl CountFormatter {
    pub fn new(event: Event) -> Self {
        // The trait wants static strings.
        let unit = |items: &str| &*format!("{items}{event}").leak();
        Self {
            unit: unit(""),
            bits: unit("bits/"),
            bytes: unit("bytes/"),
            elements: unit("elements/"),
        }
    }
}

impl ValueFormatter for CountFormatter {
    fn format_value(&self, value: f64) -> String {
        format!("{} {}", in_full(without_floor(value)), self.unit)
    }

    fn format_throughput(&self, throughput: &Throughput, value: f64) -> String {
        let mut values = [without_floor(value)];
        let unit = self.scale_throughputs(value, throughput, &mut values);
        format!("{} {unit}", in_full(values[0]))
    }

    fn scale_values(&self, _typical: f64, _values: &mut [f64]) -> &'static str {
        self.unit
    }

    fn scale_throughputs(
        &self,
        _: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        let (amount, unit) = match *throughput {
            Throughput::Bits(bits) => (bits, self.bits),
            Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => (bytes, self.bytes),
            Throughput::Elements(elements) | Throughput::ElementsAndBytes { elements, .. } => {
                (elements, self.elements)
            }
        };
        // Criterion works out the change itself, for a rate that falls as the count rises.
        values
            .iter_mut()
            .for_each(|value| *value = amount as f64 / *value);
        unit
    }

    fn scale_for_machines(&self, _values: &mut [f64]) -> &'static str {
        self.unit
    }
}

fn without_floor(value: f64) -> f64 {
    if value < 2.0 * FLOOR { 0.0 } else { value }
}

/// Every whole digit, and enough decimals for five significant ones and for a mean of ten samples.
fn in_full(value: f64) -> String {
    if !value.is_finite() {
        return "n/a".to_owned();
    }
    let decimals = (4.0 - value.log10().floor()).clamp(1.0, 16.0) as usize;
    let digits = format!("{value:.decimals$}");
    digits
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_keep_every_digit_and_the_floor_reads_as_zero() {
        let formatter = CountFormatter::new(Event::CYCLES);
        for (value, text) in [
            (FLOOR, "0"),
            (1000.0, "1000"),
            (123_456_789_012.0, "123456789012"),
            (10_000.1, "10000.1"),
            (0.000_012_5, "0.0000125"),
        ] {
            assert_eq!(formatter.format_value(value), format!("{text} cycles:u"));
        }
    }

    #[test]
    fn throughput_is_items_per_event() {
        let formatter = CountFormatter::new(Event::CYCLES);
        let format = |throughput, value| formatter.format_throughput(&throughput, value);
        assert_eq!(format(Throughput::Bytes(4), 10.0), "0.4 bytes/cycles:u");
        assert_eq!(format(Throughput::Bits(4), FLOOR), "n/a bits/cycles:u");
        assert_eq!(format(Throughput::Elements(0), 1.0), "0 elements/cycles:u");
    }
}
