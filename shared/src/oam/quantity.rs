//! Amounts with units.

use super::field::{Field, FromField};
use crate::model::app::Amount;

/// Megahertz. A core counts as 1,000.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cpu(pub u32);

/// Mebibytes, which Nomad calls MB.
#[derive(Debug, Clone, Copy)]
pub(super) struct Memory(pub u32);

impl FromField for Cpu {
    fn read(field: Field<'_>) -> Option<Self> {
        /// More than any one machine has.
        const LIMIT: u32 = 1024 * 1000;
        /// Few containers want more cores than this, and Nomad's own files count in megahertz.
        const LIKELY: u32 = 32 * 1000;

        let mhz = split(field).and_then(|(number, unit)| match unit.to_lowercase().as_str() {
            "" | "ghz" => number.scaled(1000, 1),
            "m" if unit == "m" => number.scaled(1, 1),
            "mhz" => number.scaled(1, 1),
            _ => None,
        });
        let mhz = mhz.filter(|mhz| (1..=LIMIT).contains(mhz));
        if let (Some(mhz), Some((_, ""))) = (mhz, split(field))
            && mhz > LIKELY
        {
            let cores = field.node.text().unwrap_or_default().trim();
            field
                .warn(format_args!("with no unit this is {cores} cores; did you mean {cores}MHz?"));
        }
        mhz.map(Self).or_else(|| field.expected("up to 1024 cores, as in 0.5, 100m or 250MHz"))
    }
}

impl FromField for Memory {
    fn read(field: Field<'_>) -> Option<Self> {
        /// The least that Nomad accepts.
        const MIN: u32 = 10;
        /// 16 TiB: more than any one machine has.
        const MAX: u32 = 1 << 24;

        let megabytes = split(field).and_then(|(number, unit)| {
            let bytes = match unit.strip_suffix('B').unwrap_or(unit) {
                "" => 1,
                "k" | "K" => 1_000,
                "M" => 1_000_000,
                "G" => 1_000_000_000,
                "T" => 1_000_000_000_000,
                "Ki" => 1 << 10,
                "Mi" => 1 << 20,
                "Gi" => 1 << 30,
                "Ti" => 1 << 40,
                _ => return None,
            };
            number.scaled(bytes, 1 << 20)
        });
        let megabytes = megabytes.filter(|megabytes| (MIN..=MAX).contains(megabytes));
        megabytes
            .map(Self)
            .or_else(|| field.expected("10Mi to 16Ti with a unit, as in 64Mi or 2Gi"))
    }
}

impl FromField for Amount {
    fn read(field: Field<'_>) -> Option<Self> {
        let text = field.node.text().unwrap_or_default();
        let amount = match text.strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|it| *it <= 100).map(Self::Percent),
            None => text.parse::<u16>().ok().map(|count| Self::Count(count.into())),
        };
        amount.or_else(|| field.expected("a count such as 2, or a share from 0% to 100%"))
    }
}

/// An exact decimal, so that 0.1 cores is 100 MHz and not 101.
struct Decimal {
    numerator: u64,
    denominator: u64,
}

impl Decimal {
    /// `self * multiplier / divisor`, rounded up.
    fn scaled(&self, multiplier: u64, divisor: u64) -> Option<u32> {
        let product = u128::from(self.numerator) * u128::from(multiplier);
        product.div_ceil(u128::from(self.denominator) * u128::from(divisor)).try_into().ok()
    }
}

fn split(field: Field<'_>) -> Option<(Decimal, &str)> {
    let text = field.node.text()?.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text.strip_suffix(unit)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let numerator = [whole, fraction].concat().parse().ok()?;
    let denominator = 10_u64.checked_pow(fraction.len().try_into().ok()?)?;
    Some((Decimal { numerator, denominator }, unit.trim_start()))
}
