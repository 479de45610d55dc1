//! The published schema of the Kafka samples topic.

include!(concat!(env!("OUT_DIR"), "/fabricscope.v1.rs"));
