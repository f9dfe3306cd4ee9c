//! Cron schedules: checks them, and rewrites the forms that Nomad would read differently from cron.

mod daylight;

use chrono::{Datelike, NaiveDate};
use croner::Weekday;
use croner::parser::{CronParser, Seconds, Year};

pub use daylight::ClockChange;

use crate::names::checked_type;

checked_type! {
    /// Five cron fields, or a shorthand such as `@daily`, that match at least one time.
    Cron, "schedule", cron
}

/// What one of the five fields counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
}

/// Cron accepts both 0 and 7 for Sunday.
const SUNDAY_AS_7: u8 = 7;

impl Cron {
    /// Rewrites two forms of weekday that Nomad misreads. It takes any number with a leading zero,
    /// such as `05`, for Sunday, and the range from Sunday to Sunday for the whole week.
    ///
    /// This is not part of parsing, because a stored schedule is parsed too and must keep its hash.
    #[must_use]
    pub fn with_plain_weekdays(self) -> Self {
        let Some((rest, weekdays)) = self.0.rsplit_once(' ') else { return self };
        let entries = weekdays.split(',').map(|entry| {
            let days: Vec<_> = entry.split('-').map(without_leading_zero).collect();
            let is_sunday = |day: &&str| {
                day.split('/').next().is_some_and(|day| Unit::Weekday.value(day) == Ok(0))
            };
            if days.len() == 2 && days.iter().all(is_sunday) {
                "0".to_owned()
            } else {
                days.join("-")
            }
        });
        Self(format!("{rest} {}", entries.collect::<Vec<_>>().join(",")))
    }

    /// Whether both the day and the weekday are restricted, and one of them starts with `*`, as in
    /// `0 0 */2 * MON`. Cron then needs both to match, and Nomad either.
    pub fn steps_days_beside_weekdays(&self) -> bool {
        let fields: Vec<_> = self.0.split(' ').collect();
        let [_, _, day, _, weekday] = fields[..] else { return false };
        let is_restricted = |field: &str| field.split(',').all(|entry| !matches!(entry, "*" | "?"));
        is_restricted(day)
            && is_restricted(weekday)
            && (day.starts_with('*') || weekday.starts_with('*'))
    }
}

fn without_leading_zero(text: &str) -> &str {
    let rest = text.strip_prefix('0');
    rest.filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit())).unwrap_or(text)
}

fn cron(text: &str) -> Result<String, String> {
    const SHORTHANDS: [&str; 6] =
        ["@hourly", "@daily", "@weekly", "@monthly", "@yearly", "@annually"];
    const UNITS: [Unit; 5] = [Unit::Minute, Unit::Hour, Unit::Day, Unit::Month, Unit::Weekday];

    let fields: Vec<_> = text.split_whitespace().collect();
    match fields[..] {
        ["@midnight"] => return Ok("@daily".to_owned()),
        [shorthand] if SHORTHANDS.contains(&shorthand) => return Ok(shorthand.to_owned()),
        [zone, ..] if zone.contains("TZ=") => return Err("give the zone as `timeZone`".into()),
        [_, _, _, _, _] if !text.contains(['@', '+']) => {}
        _ => {
            return Err("write five fields (minute, hour, day, month, weekday), as in \
                        \"*/5 * * * *\", or one of @hourly, @daily, @weekly, @monthly and @yearly"
                .into());
        }
    }
    let fields = UNITS.into_iter().zip(fields).map(|(unit, field)| unit.field(field));
    let schedule = fields.collect::<Result<Vec<_>, _>>()?.join(" ");
    let Some(cron) = parse(&schedule) else {
        return Err("write each field as *, or as a list of values, ranges and steps".into());
    };
    // Nomad accepts 30 February, and then never runs the job.
    if matches_any_date(&cron) { Ok(schedule) } else { Err("no date ever matches it".into()) }
}

fn parse(schedule: &str) -> Option<croner::Cron> {
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true);
    parser.build().parse(schedule).ok()
}

impl Unit {
    /// The unit's name, minimum and maximum.
    fn describe(self) -> (&'static str, u8, u8) {
        match self {
            Self::Minute => ("minute", 0, 59),
            Self::Hour => ("hour", 0, 23),
            Self::Day => ("day", 1, 31),
            Self::Month => ("month", 1, 12),
            Self::Weekday => ("weekday", 0, 6),
        }
    }

    fn field(self, text: &str) -> Result<String, String> {
        let entries = text.split(',').map(|entry| self.entry(entry));
        Ok(entries.collect::<Result<Vec<_>, _>>()?.join(","))
    }

    /// Checks one entry of a field's list, and rewrites it only if Nomad would misread it.
    fn entry(self, text: &str) -> Result<String, String> {
        let (name, min, max) = self.describe();
        if self.is_calendar_rule(text) {
            return Ok(text.to_owned());
        }
        let (range, step) = match text.split_once('/') {
            Some(("" | "?", step)) => ("*", Some(self.step(step)?)),
            Some((range, step)) => (range, Some(self.step(step)?)),
            None => (text, None),
        };
        let (first, last) = match range.split_once('-') {
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if matches!(range, "*" | "?") => (min, max),
            None if step.is_some() => (self.value(range)?, max),
            None => return self.value(range).map(|_| range.to_owned()),
        };
        if self == Self::Weekday
            && let Some(days) = around_sunday(first, last, step.unwrap_or(1))
        {
            return Ok(days);
        }
        match step {
            _ if first > last => Err(format!(
                "the {name} range {range} runs backwards; write {first}-{max},{min}-{last}"
            )),
            // Nomad refuses a step as long as the field's cycle, so write its one value.
            Some(step) if step > max => Ok(first.to_string()),
            Some(step) => Ok(format!("{range}/{step}")),
            None => Ok(range.to_owned()),
        }
    }

    /// Whether `text` is a last day (`L`), a nearest working day (`15W`), or like `5L` or `5#2`.
    fn is_calendar_rule(self, text: &str) -> bool {
        let text = text.to_ascii_uppercase();
        let value = match self {
            Self::Day if matches!(&*text, "L" | "LW") => return true,
            Self::Day => text.strip_suffix('W'),
            Self::Weekday => text
                .strip_suffix('L')
                .or_else(|| text.strip_suffix(['1', '2', '3', '4', '5'])?.strip_suffix('#')),
            Self::Minute | Self::Hour | Self::Month => None,
        };
        value.is_some_and(|value| self.value(value).is_ok())
    }

    fn value(self, text: &str) -> Result<u8, String> {
        let (name, min, max) = self.describe();
        let (words, max) = match self {
            Self::Month => ("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC", max),
            Self::Weekday => ("SUN MON TUE WED THU FRI SAT", SUNDAY_AS_7),
            Self::Minute | Self::Hour | Self::Day => ("", max),
        };
        let mut words = words.split_whitespace().zip(min..=max);
        let named = words.find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, it)| it);
        let number = text.parse().ok().filter(|it| text.len() <= 2 && (min..=max).contains(it));
        named.or(number).ok_or_else(|| format!("each {name} must be from {min} to {max}"))
    }

    fn step(self, text: &str) -> Result<u8, String> {
        let (name, min, max) = self.describe();
        let cycle = max - min + 1;
        text.parse().ok().filter(|step| (1..=cycle).contains(step)).ok_or_else(|| {
            format!(
                "a step restarts with each cycle of its field, so the {name}'s must be from 1 to \
                 {cycle}; for a longer gap, list the times or step the next field"
            )
        })
    }
}

/// Expands a range that ends on Sunday or starts at 7 into a list of days. Nomad reads every Sunday
/// as 0, so `MON-SUN` would match no day.
fn around_sunday(first: u8, last: u8, step: u8) -> Option<String> {
    let days = match (first, last) {
        (SUNDAY_AS_7, last) => 0..=last % 7,
        (0, SUNDAY_AS_7) => 0..=6,
        (1.., 0 | SUNDAY_AS_7) => first..=SUNDAY_AS_7,
        _ => return None,
    };
    let days: Vec<_> = days.step_by(step.into()).map(|day| (day % 7).to_string()).collect();
    Some(days.join(","))
}

/// Searches 28 years, after which the calendar repeats. Croner's own search would try thousands.
fn matches_any_date(cron: &croner::Cron) -> bool {
    let matches = |year, month, day| {
        NaiveDate::from_ymd_opt(year, month, day).is_some_and(|date| matches_date(cron, date))
    };
    let mut months = (1..=12).filter(|month| cron.pattern.month_match(*month).unwrap_or(false));
    months.any(|month| (2000..2028).any(|year| (1..=31).any(|day| matches(year, month, day))))
}

fn matches_date(croner::Cron { pattern, .. }: &croner::Cron, date: NaiveDate) -> bool {
    let weekday = Weekday::from_days_from_sunday(date.weekday().num_days_from_sunday());
    pattern.month_match(date.month()).unwrap_or(false)
        && pattern.day_match(date.year(), date.month(), date.day(), weekday).unwrap_or(false)
}
