//! libibumad, loaded at run time so that the binary starts without it.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::io;
use std::time::Duration;

use libloading::Library;

use super::bus::{Received, Wire};
use super::mad::{self, Address, Mad};
use crate::options::infiniband::Options;
use crate::{Failure, FailureKind};

const LIBRARY: &str = "libibumad.so.3";
/// The most that libibumad puts before a datagram.
const MAX_HEADER: usize = 64;
const PERMISSIVE_LID: c_int = 0xffff;
/// The well-known key of queue pair 1, which serves the performance agents.
const QP1_KEY: c_int = 0x8001_0000_u32.cast_signed();
/// The kernel repeats a request after this many milliseconds, this often, and then hands it back as lost.
const RESEND_MS: c_int = 200;
const RESENDS: c_int = 2;

#[repr(C, align(8))]
struct Buffer([u8; MAX_HEADER + mad::SIZE]);

/// `struct umad_ca_pair`: the devices and ports that carry subnet management and all other datagrams.
#[repr(C)]
#[derive(Default)]
struct Pair {
    smi_name: [u8; 20],
    smi_port: u32,
    gsi_name: [u8; 20],
    gsi_port: u32,
}

/// A local port. The library chooses for an empty name, and for port 0.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Place {
    adapter: CString,
    port: u8,
}

impl Place {
    fn name(&self) -> *const c_char {
        if self.adapter.is_empty() { std::ptr::null() } else { self.adapter.as_ptr() }
    }
}

impl Pair {
    /// Its two places, if they are on different devices, as they are on a multi-plane adapter.
    fn places(&self) -> Option<[Place; 2]> {
        let place = |name: &[u8], port: u32| {
            let adapter = CStr::from_bytes_until_nul(name).ok().filter(|name| !name.is_empty())?.into();
            Some(Place { adapter, port: port.try_into().ok()? })
        };
        let (smi, gsi) = (place(&self.smi_name, self.smi_port)?, place(&self.gsi_name, self.gsi_port)?);
        (smi.adapter != gsi.adapter).then_some([smi, gsi])
    }
}

/// The signatures are those of `infiniband/umad.h`.
struct Functions {
    init: unsafe extern "C" fn() -> c_int,
    open_port: unsafe extern "C" fn(*const c_char, c_int) -> c_int,
    close_port: unsafe extern "C" fn(c_int) -> c_int,
    register: unsafe extern "C" fn(c_int, c_int, c_int, u8, *mut c_long) -> c_int,
    size: unsafe extern "C" fn() -> usize,
    set_addr: unsafe extern "C" fn(*mut c_void, c_int, c_int, c_int, c_int) -> c_int,
    send: unsafe extern "C" fn(c_int, c_int, *mut c_void, c_int, c_int, c_int) -> c_int,
    recv: unsafe extern "C" fn(c_int, *mut c_void, *mut c_int, c_int) -> c_int,
    status: unsafe extern "C" fn(*mut c_void) -> c_int,
    /// From rdma-core 56.
    pair: Option<unsafe extern "C" fn(*const c_char, u8, *mut Pair, c_uint) -> c_int>,
    /// The pointers above are valid while this lives.
    _library: Library,
}

impl Functions {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: libibumad's initialisers have no preconditions, and each symbol is given its header's type.
        unsafe {
            let library = Library::new(LIBRARY)?;
            Ok(Self {
                init: *library.get("umad_init")?,
                open_port: *library.get("umad_open_port")?,
                close_port: *library.get("umad_close_port")?,
                register: *library.get("umad_register")?,
                size: *library.get("umad_size")?,
                set_addr: *library.get("umad_set_addr")?,
                send: *library.get("umad_send")?,
                recv: *library.get("umad_recv")?,
                status: *library.get("umad_status")?,
                pair: library.get("umad_get_smi_gsi_pair_by_ca_name").ok().map(|symbol| *symbol),
                _library: library,
            })
        }
    }
}

/// A registration for one class of datagram, and the open port that it is on.
#[derive(Clone, Copy, Default)]
struct Agent {
    port: c_int,
    id: c_int,
}

/// The open port of a local adapter; the two of a multi-plane one.
pub(super) struct Umad {
    functions: Functions,
    ports: Vec<c_int>,
    /// For directed routes and for performance queries.
    agents: [Agent; 2],
    last_used: Agent,
    header: usize,
    wait_ms: c_int,
}

fn setup(detail: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Setup, detail)
}

/// libibumad returns a negated `errno`.
fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(result) }
}

impl Umad {
    /// Opens the port. `timeout` is how long to wait if the kernel neither answers nor gives a request up.
    pub(super) fn open(options: &Options, timeout: Duration) -> Result<Self, Failure> {
        let functions = Functions::load().map_err(|_| {
            setup(format!("cannot load {LIBRARY}; install libibumad3 (Debian) or libibumad (Red Hat)"))
        })?;
        // SAFETY: it has no preconditions.
        unsafe { (functions.init)() };
        let wait_ms =
            c_int::try_from(timeout.as_millis()).unwrap_or(c_int::MAX).max(RESEND_MS * (RESENDS + 2));
        let (agents, last_used) = Default::default();
        let mut umad = Self { functions, ports: Vec::new(), agents, last_used, header: 0, wait_ms };
        let [smi, gsi] = umad.places(options)?;
        let general = umad.open_port(&gsi)?;
        let subnet = if smi == gsi { general } else { umad.open_port(&smi)? };
        umad.agents =
            [umad.register(subnet, mad::DIRECTED_CLASS)?, umad.register(general, mad::PERFORMANCE_CLASS)?];
        // SAFETY: it has no preconditions. The header's size is set by the open.
        umad.header = unsafe { (umad.functions.size)() };
        if umad.header > MAX_HEADER {
            return Err(setup(format!("{LIBRARY} has an unknown header of {} bytes", umad.header)));
        }
        Ok(umad)
    }

    /// Where to send directed routes, and where performance queries.
    fn places(&self, options: &Options) -> Result<[Place; 2], Failure> {
        let place = |adapter: &Option<String>, port| {
            let adapter = CString::new(adapter.as_deref().unwrap_or_default());
            Ok(Place {
                adapter: adapter.map_err(|_| setup("an InfiniBand adapter's name holds a NUL"))?,
                port,
            })
        };
        let chosen: Place = place(&options.adapter, options.port.map_or(0, u8::from))?;
        if options.smi_adapter.is_some() {
            return Ok([place(&options.smi_adapter, 0)?, chosen]);
        }
        let mut pair = Pair::default();
        // SAFETY: the name is null or a C string, and the pair has the header's layout. Both outlive the call.
        let found = self
            .functions
            .pair
            .is_some_and(|find| unsafe { find(chosen.name(), chosen.port, &raw mut pair, 1) == 0 });
        Ok(pair.places().filter(|_| found).unwrap_or([chosen.clone(), chosen]))
    }

    fn open_port(&mut self, place: &Place) -> Result<c_int, Failure> {
        // SAFETY: the name is null or a C string that outlives the call.
        let port = checked(unsafe { (self.functions.open_port)(place.name(), place.port.into()) }).map_err(|error| {
            let which = if place.adapter.is_empty() { "this machine".into() } else { place.adapter.to_string_lossy() };
            setup(match error.raw_os_error() {
                Some(libc::EIO) => "cannot open /dev/infiniband/umad*; run as root, or grant access to it".into(),
                _ => format!("found no usable InfiniBand port on {which}; is ib_umad loaded? RoCE ports cannot do this"),
            })
        })?;
        self.ports.push(port);
        Ok(port)
    }

    fn register(&self, port: c_int, class: u8) -> Result<Agent, Failure> {
        // SAFETY: the port is open, and a null mask registers for replies only.
        let registered = unsafe { (self.functions.register)(port, class.into(), 1, 0, std::ptr::null_mut()) };
        let id = checked(registered).map_err(|error| {
            setup(format!(
                "the port refuses management datagrams ({error}); use a physical InfiniBand port, and on a multi-plane \
                 adapter add an SMI device and name it in infiniband.smi_adapter"
            ))
        })?;
        Ok(Agent { port, id })
    }
}

impl Wire for Umad {
    fn send(&mut self, to: Address<'_>, request: &Mad) -> io::Result<()> {
        let (agent, lid, queue_pair, key) = match to {
            Address::Route(_) => (self.agents[0], PERMISSIVE_LID, 0, 0),
            Address::Lid(lid) => (self.agents[1], lid.into(), 1, QP1_KEY),
        };
        self.last_used = agent;
        let mut buffer = Buffer([0; _]);
        buffer.0[self.header..][..mad::SIZE].copy_from_slice(request);
        let pointer = (&raw mut buffer).cast();
        // SAFETY: the buffer is aligned, and holds a header and `mad::SIZE` bytes.
        let sent = unsafe {
            (self.functions.set_addr)(pointer, lid, queue_pair, 0, key);
            (self.functions.send)(agent.port, agent.id, pointer, mad::SIZE as c_int, RESEND_MS, RESENDS)
        };
        checked(sent).map(drop)
    }

    fn receive(&mut self) -> io::Result<Option<Received>> {
        loop {
            let (mut buffer, mut length) = (Buffer([0; _]), mad::SIZE as c_int);
            let pointer = (&raw mut buffer).cast();
            // SAFETY: the buffer is aligned, and holds a header and `length` bytes.
            let (result, status) = unsafe {
                (
                    (self.functions.recv)(self.last_used.port, pointer, &raw mut length, self.wait_ms),
                    (self.functions.status)(pointer),
                )
            };
            let interrupted = io::Error::last_os_error().kind() == io::ErrorKind::Interrupted;
            match checked(result) {
                Ok(_) => {
                    let mad = std::array::from_fn(|position| buffer.0[self.header + position]);
                    return Ok(Some(Received { mad, lost: status != 0 }));
                }
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Ok(None),
                Err(error) if interrupted || error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for Umad {
    fn drop(&mut self) {
        for &port in &self.ports {
            // SAFETY: the port is open, and is not used again. Closing it ends its registrations.
            unsafe { (self.functions.close_port)(port) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pair_of_two_devices_opens_two_ports() {
        let pair = |smi: &str, gsi: &str| {
            let name = |name: &str| std::array::from_fn(|at| name.as_bytes().get(at).copied().unwrap_or(0));
            Pair { smi_name: name(smi), smi_port: 2, gsi_name: name(gsi), gsi_port: 1 }.places()
        };
        let place = |adapter: &CStr, port| Place { adapter: adapter.into(), port };
        assert_eq!(pair("smi0", "mlx5_0"), Some([place(c"smi0", 2), place(c"mlx5_0", 1)]));
        assert_eq!([pair("mlx5_0", "mlx5_0"), pair("", "mlx5_0"), pair("", "")], [None, None, None]);
    }
}
