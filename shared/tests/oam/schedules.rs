//! Nomad must read a schedule as cron does.

use nomadpaas_shared::model::app::Cron;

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
