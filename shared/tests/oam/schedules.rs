//! Nomad must read a schedule as cron does.

use nomadpaas_shared::model::app::{Cron, Kind};
use nomadpaas_shared::oam::Manifest;

use crate::{manifest, with_spec};

#[test]
fn what_nomad_would_misread_is_rewritten_once() {
    for (given, stored) in [
        ("0 0 * * 1-7", "0 0 * * 1,2,3,4,5,6,0"),
        ("0 0 * * 0-7", "0 0 * * 0,1,2,3,4,5,6"),
        ("0 0 * * 2,5-7", "0 0 * * 2,5,6,0"),
        ("0 0 * * mon-SUN/2", "0 0 * * 1,3,5,0"),
        ("0 0 * * 7-2", "0 0 * * 0,1,2"),
        ("/5 * * * *", "*/5 * * * *"),
        ("*/60 */24 * * */7", "0 0 * * 0"),
        ("5/60 * * * *", "5 * * * *"),
    ] {
        assert_eq!(given.parse::<Cron>().unwrap().as_str(), stored);
        assert_eq!(stored.parse::<Cron>().unwrap().as_str(), stored);
    }
}

#[test]
fn what_nomad_reads_rightly_keeps_its_spelling() {
    for text in ["0/15 9-17/2 ? JAN-jun SUN-FRI", "0 0 L */12 *", "0 0 15W * *", "0 0 * * 5#3"] {
        assert_eq!(text.parse::<Cron>().unwrap().as_str(), text);
    }
}

#[test]
fn a_refused_schedule_names_the_field_and_its_rule() {
    for (text, rule) in [
        ("*/90 * * * *", "the minute's must be from 1 to 60"),
        ("0 */0 * * *", "the hour's must be from 1 to 24"),
        ("61 * * * *", "each minute must be from 0 to 59"),
        ("0 0 * * 1,,2", "each weekday must be from 0 to 7"),
        ("0 22-2 * * *", "write 22-23,0-2"),
    ] {
        let error = text.parse::<Cron>().unwrap_err().to_string();
        assert!(error.contains(rule), "{error}");
    }
}

fn cron_task(schedule: &str, zone: &str) -> Manifest {
    manifest(with_spec(&format!(
        "components: [{{name: job, type: cron-task, \
         properties: {{image: a, schedule: '{schedule}', timeZone: {zone}}}}}]"
    )))
}

#[test]
fn a_weekday_that_nomad_would_misread_is_respelled_in_a_file_and_not_in_the_store() {
    for (given, read) in [
        ("0 9 * * 05", "0 9 * * 5"),
        ("00 09 01 02 01-05/2,06", "00 09 01 02 1-5/2,6"),
        ("0 9 * * 05L", "0 9 * * 5L"),
        ("0 9 * * 00", "0 9 * * 0"),
        ("0 9 * * 0-0", "0 9 * * 0"),
        ("0 9 * * 3,SUN-sun/2", "0 9 * * 3,0"),
        ("0 9 * * 0-3", "0 9 * * 0-3"),
        ("@weekly", "@weekly"),
    ] {
        let Kind::CronTask(schedule, _) = &cron_task(given, "UTC").app.components[0].kind else {
            panic!("it is a cron-task")
        };
        assert_eq!(schedule.cron.as_str(), read);
        assert_eq!(given.parse::<Cron>().unwrap().as_str(), given);
    }
}

#[test]
fn a_run_that_nomad_would_skip_repeat_or_add_gives_a_warning() {
    let cases: [(&str, &str, &[&str]); 14] = [
        ("30 2 * * *", "Europe/Paris", &["skips the run at 02:30", "at 02:30 twice"]),
        ("30 2 * * *", "America/New_York", &["skips the run at 02:30"]),
        ("0 1 * * SUN", "America/New_York", &["at 01:00 twice"]),
        ("15 2 1 * *", "Australia/Lord_Howe", &["skips the run at 02:15"]),
        ("@daily", "America/Santiago", &["skips the run at 00:00"]),
        ("0 9 * * SAT", "America/Santiago", &["on that Sun too"]),
        ("0 0 */2 * MON", "UTC", &["either the day or the weekday"]),
        ("0 0 1,15 * MON", "UTC", &[]),
        ("0 0 */2 * *", "UTC", &[]),
        ("0 3 * * *", "Europe/Paris", &[]),
        ("30 2 * * MON-FRI", "Europe/Paris", &[]),
        ("30 2 1 * *", "Europe/Paris", &[]),
        ("*/5 * * * *", "Europe/Paris", &[]),
        ("30 2 * * *", "Asia/Tokyo", &[]),
    ];
    for (schedule, zone, expected) in cases {
        let warnings = cron_task(schedule, zone).warnings;
        assert_eq!(warnings.len(), expected.len(), "{schedule} in {zone}: {warnings:?}");
        for (warning, words) in warnings.iter().zip(expected) {
            assert!(warning.detail.contains(words), "{schedule} in {zone}: {warning:?}");
        }
    }
}
