//! Copies and fills.

use std::ffi::c_void;

use doorbell_sys::*;

use crate::state::{Locked, Outcome, State, valid};
use crate::work::{Action, Work};

#[derive(Clone, Copy)]
pub enum Side {
    Host(u64),
    Device(u64),
    /// As that device sees it, whichever is current.
    Peer(usize, u64),
}

impl Side {
    pub fn of(kind: CUmemorytype, host: u64, device: u64) -> Self {
        if kind == CU_MEMORYTYPE_HOST { Self::Host(host) } else { Self::Device(device) }
    }
}

/// What the real driver takes of an upload from pageable memory before it waits for the stream.
const STAGING_BYTES: usize = 2 << 20;

pub fn rows(copy: &CUDA_MEMCPY2D) -> Outcome<Vec<(Side, Side, usize)>> {
    valid(copy.WidthInBytes <= copy.srcPitch.min(copy.dstPitch))?;
    let side = |kind, host: u64, device: u64, offset: usize| {
        Side::of(kind, host + offset as u64, device + offset as u64)
    };
    Ok(Vec::from_iter((0..copy.Height).map(|row| {
        let to = (copy.dstY + row) * copy.dstPitch + copy.dstXInBytes;
        let from = (copy.srcY + row) * copy.srcPitch + copy.srcXInBytes;
        (
            side(copy.dstMemoryType, copy.dstHost as u64, copy.dstDevice, to),
            side(copy.srcMemoryType, copy.srcHost as u64, copy.srcDevice, from),
            copy.WidthInBytes,
        )
    })))
}

impl Locked {
    pub fn copy(
        &mut self,
        stream: CUstream,
        copies: impl IntoIterator<Item = (Side, Side, usize)>,
    ) -> Outcome {
        let key = self.stream(stream)?;
        let Work { action, uses } = self.copy_work(copies)?;
        let Action::Copy(list, _) = &action else { unreachable!() };
        let is_pageable = |address| self.memory.find(address).is_none();
        let (writes, reads) = list.first().map(|it| (is_pageable(it.0), is_pageable(it.1))).unzip();
        if !self.is_lenient || self.at(key).capture.is_some() || writes == reads {
            return self.enqueue(stream, action, uses);
        }
        if reads == Some(true) && list.iter().map(|it| it.2).sum::<usize>() <= STAGING_BYTES {
            let read = |from, size| unsafe { std::slice::from_raw_parts(from as _, size) }.into();
            let staged = list.iter().map(|&(to, from, size)| (to, read(from, size)));
            return self.enqueue(stream, Action::Write(staged.collect()), uses);
        }
        self.enqueue(stream, action, uses)?;
        let marks = [self.tail(key)];
        self.wait(&marks)
    }
}

impl State {
    pub fn copy_work(
        &mut self,
        copies: impl IntoIterator<Item = (Side, Side, usize)>,
    ) -> Outcome<Work> {
        let (mut list, mut uses, mut are_host) = (Vec::new(), Vec::new(), [false; 2]);
        for (to, from, size) in copies {
            let mut reach = |side, write| {
                let (address, ids) = match side {
                    Side::Host(address) => self.host_range(address, size, write)?,
                    Side::Device(address) => self.device_range(address, size, write)?,
                    Side::Peer(device, address) => self.range_on(device, address, size, write)?,
                };
                uses.extend(ids);
                Outcome::Ok(address)
            };
            list.push((reach(to, true)?, reach(from, false)?, size));
            are_host = [to, from].map(|side| matches!(side, Side::Host(_)));
        }
        self.random.shuffle(&mut list);
        Ok(Work { action: Action::Copy(list, are_host), uses })
    }

    fn fill(&mut self, stream: CUstream, address: u64, pattern: &[u8], count: usize) -> Outcome {
        self.stream(stream)?;
        valid(address.is_multiple_of(pattern.len() as u64))?;
        let (address, uses) = self.device_range(address, pattern.len() * count, true)?;
        self.enqueue(stream, Action::Fill { address, pattern: pattern.into(), count }, uses)
    }
}

exports! {
    fn cuMemcpyHtoDAsync_v2(state, to: CUdeviceptr, from: *const c_void, size: usize, stream: CUstream) {
        state.copy(stream, [(Side::Device(to), Side::Host(from as u64), size)])?;
    }

    fn cuMemcpyDtoHAsync_v2(state, to: *mut c_void, from: CUdeviceptr, size: usize, stream: CUstream) {
        state.copy(stream, [(Side::Host(to as u64), Side::Device(from), size)])?;
    }

    fn cuMemcpyDtoDAsync_v2(state, to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream) {
        state.copy(stream, [(Side::Device(to), Side::Device(from), size)])?;
    }

    fn cuMemcpyPeerAsync(state, to: CUdeviceptr, to_context: CUcontext, from: CUdeviceptr, from_context: CUcontext, size: usize, stream: CUstream) {
        state.stream(stream).and_then(|key| state.not_capturing(key))?;
        let (to, from) = (Side::Peer(state.device_of(to_context)?, to), Side::Peer(state.device_of(from_context)?, from));
        state.copy(stream, [(to, from, size)])?;
    }

    fn cuMemcpy2DAsync_v2(state, copy: *const CUDA_MEMCPY2D, stream: CUstream) {
        state.copy(stream, rows(&*copy)?)?;
    }

    fn cuMemcpyBatchAsync(state, to: *mut CUdeviceptr, from: *mut CUdeviceptr, sizes: *mut usize, count: usize,
        attributes: *mut CUmemcpyAttributes, firsts: *mut usize, attribute_count: usize, failed: *mut usize, stream: CUstream) {
        valid(stream.addr() > 1 && (1..=count).contains(&attribute_count) && *firsts == 0 && (*attributes).srcAccessOrder != 0)?;
        // Unlike the other copies, it hands registered memory's address to the device as it is.
        let faults = |address| state.memory.find(address).is_some() && state.memory.behind(address).is_none();
        if (0..count).any(|i| faults(*to.add(i)) || faults(*from.add(i))) {
            return state.device().map(|device| state.kill(device, CUDA_ERROR_ILLEGAL_ADDRESS));
        }
        let side = |address| Side::Host(state.memory.behind(address).unwrap_or(address));
        let copies = Vec::from_iter((0..count).map(|i| (side(*to.add(i)), side(*from.add(i)), *sizes.add(i))));
        state.copy(stream, copies)?;
    }

    fn cuMemsetD8Async(state, address: CUdeviceptr, value: u8, count: usize, stream: CUstream) {
        state.fill(stream, address, &[value], count)?;
    }

    fn cuMemsetD16Async(state, address: CUdeviceptr, value: u16, count: usize, stream: CUstream) {
        state.fill(stream, address, &value.to_ne_bytes(), count)?;
    }

    fn cuMemsetD32Async(state, address: CUdeviceptr, value: u32, count: usize, stream: CUstream) {
        state.fill(stream, address, &value.to_ne_bytes(), count)?;
    }
}
