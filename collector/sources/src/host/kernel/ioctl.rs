//! The ethtool ioctl, which alone gives a driver's own statistics. Layouts are those of `linux/ethtool.h`.

#![allow(unsafe_code, reason = "the kernel writes through a pointer inside the request")]

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;

use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_GENERIC;

use super::netlink::Bytes;
use crate::host::optic::{DIAGNOSTICS, Region};
use crate::host::port::Driver;

const GSET: u32 = 0x01;
const GDRVINFO: u32 = 0x03;
const GSTRINGS: u32 = 0x1b;
const GSTATS: u32 = 0x1d;
const GMODULEEEPROM: u32 = 0x43;
const SS_STATS: u32 = 1;
const NAME_BYTES: usize = 32;
const STATISTICS_TRIES: usize = 3;
/// A multiple of every page size that Linux uses.
const FENCE_BYTES: usize = 64 << 10;

/// Zeroed memory that ends at a fence. The kernel may write as many statistics as the driver has by then, whatever
/// was asked for; at the fence the call fails instead of overwriting something else.
struct Fenced {
    start: *mut libc::c_void,
    length: usize,
}

impl Fenced {
    fn new(least: usize) -> io::Result<Self> {
        let length = least.next_multiple_of(FENCE_BYTES);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping, at an address that the kernel chooses, touches no existing memory.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), length + FENCE_BYTES, libc::PROT_NONE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let fenced = Self { start, length };
        // SAFETY: the range lies within the mapping just made.
        let failed = unsafe { libc::mprotect(start, length, libc::PROT_READ | libc::PROT_WRITE) } != 0;
        if failed { Err(io::Error::last_os_error()) } else { Ok(fenced) }
    }
}

impl AsMut<[u8]> for Fenced {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: `length` bytes from `start` are mapped, initialised and owned by `self`, which is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.length) }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that nothing borrows any more.
        unsafe { libc::munmap(self.start, self.length + FENCE_BYTES) };
    }
}

/// Sends a request that begins with the words `head`, and gives the reply, which has at least `room` bytes.
fn call(device: &str, head: &[u32], room: usize) -> io::Result<Fenced> {
    let (socket, mut buffer) = (Socket::new(NETLINK_GENERIC)?, Fenced::new(room)?);
    buffer
        .as_mut()
        .iter_mut()
        .zip(head.iter().flat_map(|word| word.to_ne_bytes()))
        .for_each(|(to, by)| *to = by);
    // SAFETY: `ifreq` is plain data, for which all zeros is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    let name = device.bytes().take(libc::IFNAMSIZ - 1);
    request.ifr_name.iter_mut().zip(name).for_each(|(to, byte)| *to = byte as libc::c_char);
    request.ifr_ifru.ifru_data = buffer.start.cast();
    // SAFETY: the kernel reads `request`, and writes upwards from `buffer.start`, no further than its fence.
    let failed = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) } < 0;
    if failed { Err(io::Error::last_os_error()) } else { Ok(buffer) }
}

pub(super) fn driver(device: &str) -> io::Result<Driver> {
    let mut reply = call(device, &[GDRVINFO], 196)?;
    let mut text = |at: usize| Bytes(&reply.as_mut()[at..at + NAME_BYTES]).text();
    Ok(Driver::new(text(4), text(68)))
}

pub(super) fn speed_mbps(device: &str) -> io::Result<u32> {
    let mut reply = call(device, &[GSET], 44)?;
    let mut half = |at: usize| u32::from(u16::from_ne_bytes([reply.as_mut()[at], reply.as_mut()[at + 1]]));
    Ok(half(28) << 16 | half(12))
}

/// Bytes of the flat image that kernels before 5.13 offer in place of pages.
pub(super) fn module(device: &str, region: &Region) -> io::Result<Vec<u8>> {
    let base = if region.i2c == DIAGNOSTICS { 256 } else { 128 * usize::from(region.page) };
    let (offset, length) = (base + region.bytes.start, region.bytes.len());
    let mut reply = call(device, &[GMODULEEEPROM, 0, offset as u32, length as u32], 16 + length)?;
    Ok(reply.as_mut()[16..16 + length].to_vec())
}

pub(super) fn statistics(device: &str, each: &mut dyn FnMut(&[u8], u64)) -> io::Result<()> {
    names_and_values(|head, room| call(device, head, room), each)
}

/// Names are read with every set of values: moving PFC to another priority renames counters and keeps their number.
fn names_and_values<B: AsMut<[u8]>>(
    mut call: impl FnMut(&[u32], usize) -> io::Result<B>,
    each: &mut dyn FnMut(&[u8], u64),
) -> io::Result<()> {
    const GSSET_INFO: u32 = 0x37;
    let word = |reply: &mut B, at: usize| Bytes(&reply.as_mut()[at..]).u32().unwrap_or_default();
    let [low, high] = if cfg!(target_endian = "little") { [1 << SS_STATS, 0] } else { [0, 1 << SS_STATS] };
    for _ in 0..STATISTICS_TRIES {
        let count = word(&mut call(&[GSSET_INFO, 0, low, high], 20)?, 16);
        if count == 0 {
            return Err(ErrorKind::Unsupported.into());
        }
        let room = 2 * count as usize + 1;
        let mut names = call(&[GSTRINGS, SS_STATS, count], room * NAME_BYTES)?;
        let mut values = call(&[GSTATS, count], room * size_of::<u64>())?;
        // If the number has changed, new kernels answer with none, and old ones with the new number.
        if word(&mut names, 8) == count && word(&mut values, 4) == count {
            let names = names.as_mut()[12..].chunks(NAME_BYTES).take(count as usize);
            for (name, value) in names.zip(values.as_mut()[8..].as_chunks().0) {
                each(Bytes(name).name().trim_ascii(), u64::from_ne_bytes(*value));
            }
            return Ok(());
        }
    }
    Err(io::Error::other("the driver's list of statistics keeps changing"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a driver that has `counts[n]` statistics at the nth call, and from then on the last of `counts`.
    fn read(counts: &[u32], old_kernel: bool) -> io::Result<Vec<(String, u64)>> {
        let (mut calls, mut read) =
            (counts.iter().chain(std::iter::repeat(counts.last().unwrap())), Vec::new());
        let call = |head: &[u32], room: usize| {
            let has = *calls.next().unwrap();
            let count = if old_kernel || head.last() == Some(&has) { has } else { 0 };
            let name = |n| format!("{:\0<32}", format!("[{n}]: of_{has}.nic")).into_bytes();
            let (words, rest): (_, Vec<u8>) = match head[0] {
                GSTRINGS => (vec![0, 0, count], (0..count).flat_map(name).collect()),
                GSTATS => (vec![0, count], (0..count.into()).flat_map(u64::to_ne_bytes).collect()),
                _ => (vec![0, 0, 0, 0, has], Vec::new()),
            };
            let mut reply: Vec<u8> = words.into_iter().flat_map(u32::to_ne_bytes).chain(rest).collect();
            assert!(reply.len() <= room);
            reply.resize(room, 0);
            Ok(reply)
        };
        names_and_values(call, &mut |name, value| read.push((Bytes(name).text(), value)))?;
        Ok(read)
    }

    #[test]
    fn a_count_that_changes_between_calls_is_read_again() {
        for old_kernel in [false, true] {
            let read = read(&[3, 3, 4], old_kernel).unwrap();
            assert_eq!((read.len(), &read[3]), (4, &("[3]: of_4.nic".to_owned(), 3)));
        }
        assert!(read(&[3, 4, 3, 4, 3, 4, 3, 4, 3], false).is_err());
    }

    #[test]
    fn there_is_no_cap_on_the_number_of_names() {
        assert_eq!(read(&[70_000], false).unwrap()[69_999], ("[69999]: of_70000.nic".to_owned(), 69_999));
    }

    #[test]
    fn the_kernel_cannot_write_past_the_fence() {
        let buffer = Fenced::new(1).unwrap();
        let zeros = std::fs::File::open("/dev/zero").unwrap();
        // SAFETY: the range is the mapping's own, fence included.
        let written = unsafe { libc::read(zeros.as_raw_fd(), buffer.start, buffer.length + FENCE_BYTES) };
        assert!(written <= buffer.length as isize);
    }
}
