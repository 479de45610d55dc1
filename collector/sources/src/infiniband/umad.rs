//! libibumad, loaded at run time so that the binary starts without it.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_long, c_void};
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
                _library: library,
            })
        }
    }
}

/// An open port of a local adapter.
pub(super) struct Umad {
    functions: Functions,
    port: c_int,
    /// The registrations for directed routes and for performance queries.
    agents: [c_int; 2],
    header: usize,
    wait_ms: c_int,
}

/// libibumad returns a negated `errno`.
fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(result) }
}

impl Umad {
    /// Opens the port. `timeout` is how long to wait if the kernel neither answers nor gives a request up.
    pub(super) fn open(options: &Options, timeout: Duration) -> Result<Self, Failure> {
        let setup = |detail: String| Failure::new(FailureKind::Setup, detail);
        let functions = Functions::load().map_err(|_| {
            setup(format!("cannot load {LIBRARY}; install libibumad3 (Debian) or libibumad (Red Hat)"))
        })?;
        let adapter = options.adapter.as_deref().map(CString::new).transpose();
        let adapter = adapter.map_err(|_| setup("infiniband.adapter is not a name".into()))?;
        let (name, number) =
            (adapter.as_ref().map_or(std::ptr::null(), |a| a.as_ptr()), options.port.map_or(0, u8::from));
        // SAFETY: the name is null or a C string that outlives the call. The header's size is set by the open.
        let (port, header) = unsafe {
            (functions.init)();
            ((functions.open_port)(name, number.into()), (functions.size)())
        };
        let port = checked(port).map_err(|error| {
            let which = options.adapter.as_deref().unwrap_or("this machine");
            setup(match error.raw_os_error() {
                Some(libc::EIO) => {
                    "cannot open /dev/infiniband/umad*; run as root, or grant access to it".into()
                }
                _ => format!(
                    "found no usable InfiniBand port on {which}; is ib_umad loaded? RoCE ports cannot do this"
                ),
            })
        })?;
        let wait_ms =
            c_int::try_from(timeout.as_millis()).unwrap_or(c_int::MAX).max(RESEND_MS * (RESENDS + 2));
        let mut umad = Self { functions, port, agents: [0; 2], header, wait_ms };
        if header > MAX_HEADER {
            return Err(setup(format!("{LIBRARY} has an unknown header of {header} bytes")));
        }
        for (agent, class) in umad.agents.iter_mut().zip([mad::DIRECTED_CLASS, mad::PERFORMANCE_CLASS]) {
            // SAFETY: the port is open, and a null mask registers for replies only.
            let registered =
                unsafe { (umad.functions.register)(port, class.into(), 1, 0, std::ptr::null_mut()) };
            *agent = checked(registered).map_err(|error| {
                setup(format!(
                    "the port refuses management datagrams ({error}); use a physical InfiniBand port"
                ))
            })?;
        }
        Ok(umad)
    }
}

impl Wire for Umad {
    fn send(&mut self, to: Address<'_>, request: &Mad) -> io::Result<()> {
        let (agent, lid, queue_pair, key) = match to {
            Address::Route(_) => (self.agents[0], PERMISSIVE_LID, 0, 0),
            Address::Lid(lid) => (self.agents[1], lid.into(), 1, QP1_KEY),
        };
        let mut buffer = Buffer([0; _]);
        buffer.0[self.header..][..mad::SIZE].copy_from_slice(request);
        let pointer = (&raw mut buffer).cast();
        // SAFETY: the buffer is aligned, and holds a header and `mad::SIZE` bytes.
        let sent = unsafe {
            (self.functions.set_addr)(pointer, lid, queue_pair, 0, key);
            (self.functions.send)(self.port, agent, pointer, mad::SIZE as c_int, RESEND_MS, RESENDS)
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
                    (self.functions.recv)(self.port, pointer, &raw mut length, self.wait_ms),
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
        // SAFETY: the port is open, and is not used again. Closing it ends its registrations.
        unsafe { (self.functions.close_port)(self.port) };
    }
}
