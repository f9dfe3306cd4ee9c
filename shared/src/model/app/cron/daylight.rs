//! What daylight saving time does to a schedule.
//!
//! Cron runs a job of a fixed time once on the day that the clocks change. Nomad only compares the
//! schedule with the wall clock, so it misses a time that is skipped and hits a repeated one twice.

use std::iter::successors;
use std::ops::Range;

use chrono::{
    Datelike, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone as _, Timelike,
    Weekday,
};
use chrono_tz::Tz;

use super::{Cron, matches_date, parse};
use crate::model::app::TimeZone;

/// Years for which the time zone database projects each zone's present rule. The calendar repeats
/// after 28 years, so these have every date on which a change can fall.
const YEARS: Range<i32> = 2028..2056;

/// Clocks change at a multiple of this, in UTC.
const QUARTER_HOUR: TimeDelta = TimeDelta::minutes(15);

/// How a change of the clocks makes Nomad depart from a schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClockChange {
    /// The run at this time does not happen.
    Skips(NaiveTime),
    /// The run at this time happens twice.
    Repeats(NaiveTime),
    /// An extra run on this weekday. Nomad detects a new day at midnight, so where the clocks skip
    /// midnight it repeats the previous day's runs.
    AddsDay(Weekday),
}

impl Cron {
    /// The first example of each kind of [`ClockChange`] that this schedule meets in `zone`.
    pub fn clock_changes(&self, zone: &TimeZone) -> Vec<ClockChange> {
        let (Some(cron), Ok(zone)) = (parse(self.as_str()), zone.as_str().parse::<Tz>()) else {
            return Vec::new();
        };
        let has_hour = |hour| cron.pattern.hour_match(hour).unwrap_or(false);
        // A schedule for every hour keeps its pace in real time, which is what cron does too.
        let is_hourly = (0..24).all(has_hour);
        let first_run = |from: NaiveDateTime, to: NaiveDateTime| {
            let minutes = successors(Some(from), |it| Some(*it + TimeDelta::minutes(1)));
            let run = minutes.take_while(|it| *it < to).find(|it| {
                has_hour(it.hour())
                    && cron.pattern.minute_match(it.minute()).unwrap_or(false)
                    && matches_date(&cron, it.date())
            });
            run.filter(|_| !is_hourly).map(|it| it.time())
        };

        let (mut skips, mut repeats, mut adds_day) = (None, None, None);
        for (from, to) in jumps(zone) {
            if to < from {
                repeats = repeats.or_else(|| first_run(to, from).map(ClockChange::Repeats));
                continue;
            }
            skips = skips.or_else(|| first_run(from, to).map(ClockChange::Skips));
            let eve = (from - QUARTER_HOUR).date();
            if (from.hour(), to.hour()) == (0, 1)
                && (1..23).any(has_hour)
                && !has_hour(23)
                && matches_date(&cron, eve)
                && !matches_date(&cron, to.date())
            {
                adds_day = adds_day.or(Some(ClockChange::AddsDay(to.weekday())));
            }
        }
        [skips, repeats, adds_day].into_iter().flatten().collect()
    }
}

/// Each change of the zone's clocks, as the local times that they jump from and to.
fn jumps(zone: Tz) -> impl Iterator<Item = (NaiveDateTime, NaiveDateTime)> {
    let offset = move |utc: NaiveDateTime| {
        TimeDelta::seconds(zone.offset_from_utc_datetime(&utc).fix().local_minus_utc().into())
    };
    // No zone changes its clocks twice in a week, so only a week with a change is searched.
    let start = NaiveDate::from_ymd_opt(YEARS.start, 1, 1).map(|day| day.and_time(NaiveTime::MIN));
    let weeks = successors(start, |it| Some(*it + TimeDelta::weeks(1)));
    let weeks = weeks.take_while(|it| YEARS.contains(&it.year()));
    let changing = weeks.filter(move |it| offset(*it) != offset(*it + TimeDelta::weeks(1)));
    changing.filter_map(move |week| {
        let before = offset(week);
        let last = |from, step: TimeDelta| {
            let times = successors(Some(from), |it: &NaiveDateTime| Some(*it + step));
            times.take_while(|it| offset(*it) == before).last()
        };
        let at = last(last(week, TimeDelta::hours(6))?, QUARTER_HOUR)? + QUARTER_HOUR;
        Some((at + before, at + offset(at)))
    })
}
