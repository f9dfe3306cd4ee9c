//! Images whose names tell the model of Nomad how to behave, and whose tags name their deploys.

use std::time::Duration;

use crate::history::Serial;

/// How long a slow image takes to run, or to fail.
pub const START: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
pub enum Fortune {
    Starting,
    Running,
    Failed,
}

pub fn prompt(serial: Serial) -> String {
    format!("prompt:{serial}")
}

pub fn slow(serial: Serial, broken_on: Option<&str>) -> String {
    format!("slow-and-broken-on-{}:{serial}", broken_on.unwrap_or("none"))
}

pub fn serial(image: &str) -> Serial {
    image.rsplit(':').next().unwrap().parse().unwrap()
}

pub fn fortune(image: &str, cluster: &str, age: Duration) -> Fortune {
    if image.starts_with("slow") && age < START {
        Fortune::Starting
    } else if image.contains(&format!("broken-on-{cluster}:")) {
        Fortune::Failed
    } else {
        Fortune::Running
    }
}
