//! The settings that `fabricscope` and `fabricscope-agent` read alike.

mod listen;
mod log;
mod mesh;
mod mesh_list;
mod names;
mod period;
mod secrets;

pub use listen::{DEFAULT_LISTEN, listen_address, parse_listen};
pub use log::{LOG_VARIABLE, start_log};
pub use mesh::MeshOptions;
pub use mesh_list::read_mesh_list;
pub use names::{device_name, fabric_name, label_name};
pub use period::Period;
pub use secrets::{read_secret, read_variable, secret, token};
