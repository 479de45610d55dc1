//! A host, as its agent's `/metrics` shows it.

use std::fmt::Write;
use std::time::UNIX_EPOCH;

use crate::fabric::{Counter, Device};
use crate::load::Load;

pub fn page(load: &Load, host: Device) -> String {
    let mut page = String::new();
    let _a_string_takes_all = write(&mut page, load, host);
    load.count(host);
    page
}

fn write(page: &mut String, load: &Load, host: Device) -> std::fmt::Result {
    let at = load.now();
    let ports: Vec<_> = host
        .ports()
        .map(|port| (format!(r#"device="{host}",port="{port}""#), load.fabric.read(port, at)))
        .collect();
    for counter in Counter::all() {
        let (name, priority) = counter.signal();
        let index = priority.map(|priority| format!(r#",priority="{priority}""#)).unwrap_or_default();
        for (labels, read) in &ports {
            write!(page, "fabric_{name}_total{{{labels}{index}}} ")?;
            match counter {
                Counter::PausedNanos(_) => writeln!(page, "{}", read(counter) as f64 / 1e9)?,
                _ => writeln!(page, "{}", read(counter))?,
            }
        }
    }
    for (labels, _) in &ports {
        writeln!(page, "fabric_link_up{{{labels}}} 1\nfabric_speed_bps{{{labels}}} 400000000000")?;
    }
    writeln!(page, r#"fabric_fact_info{{device="{host}",fact="role",value="host"}} 1"#)?;
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    writeln!(page, r#"fabricscope_device_read_timestamp_seconds{{device="{host}"}} {now}"#)
}
