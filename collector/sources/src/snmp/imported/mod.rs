//! SNMP values as snmp_exporter and Telegraf pass them on, under the names of their MIB objects.
//!
//! The names lead back to OIDs (`objects`), and the values make up an agent in memory (`cells`), which the `reader`
//! surveys and polls as it would a device.

mod advice;
mod cells;
mod objects;
mod reader;

pub(crate) use reader::SnmpNames;
