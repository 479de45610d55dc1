//! The way in for fuzzing.

use std::collections::VecDeque;
use std::io;

use fabricscope_model::Batch;

use super::bus::{Bus, Received, Wire};
use super::discovery::Discovery;
use super::mad::{self, Address, Mad};
use super::names::Names;
use super::sweep::Sweeper;
use crate::Failure;
use crate::batch_buffer::BatchBuffer;

/// Answers each request with the next attribute, padded with zeros. After the last, every request is lost.
struct Script<I> {
    attributes: I,
    replies: VecDeque<Received>,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Wire for Script<I> {
    fn send(&mut self, _: Address<'_>, request: &Mad) -> io::Result<()> {
        let (mut mad, attribute) = (*request, self.attributes.next());
        let bytes = attribute.into_iter().flatten().copied().chain(std::iter::repeat(0));
        mad[mad::DATA..].iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = byte);
        self.replies.push_back(Received { mad, lost: attribute.is_none() });
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Option<Received>> {
        Ok(self.replies.pop_front())
    }
}

/// Twice over, discovers a fabric that answers with `attributes`, and sweeps it twice.
pub fn read<'a>(attributes: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Batch>, Failure> {
    let (feed, buffer) = BatchBuffer::feed(true);
    let mut bus = Bus::new(Script { attributes, replies: VecDeque::new() }, &feed);
    let mut sweeper = Sweeper::new(Names::load(None)?, &feed);
    for _ in 0..2 {
        let mut discovery = Discovery::new();
        let found = std::iter::repeat_with(|| discovery.step(&mut bus)).find_map(Result::transpose);
        if let Some(Ok(fabric)) = found {
            sweeper.adopt(&fabric, &mut bus)?;
        }
        sweeper.sweep(&mut bus)?;
        sweeper.sweep(&mut bus)?;
    }
    Ok(buffer.take())
}
