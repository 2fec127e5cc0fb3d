//! Gives each shared buffer its place in the shared memory of its parallel loop.
//!
//! A loop gets one stretch of shared memory, as NVIDIA allows more than 48 KiB only in that way. The buffers are laid
//! out from the widest scalars to the narrowest. So `[3] of u8` and `[2] of f64` go at the offsets 16 and 0.
//!
//! That order leaves no gaps, and every buffer is aligned. The size of the stretch is then the plain sum of the arrays,
//! which is what the runtime has already checked against the device's limit.

use std::cmp::Reverse;

use super::Outcome;
use crate::{Buffer, KernelIr, Op, Storage};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let module = &mut kernel.module;
    kernel.body.walk(&mut |stmt| {
        let Op::Parallel(info) = &stmt.op else { return };
        let mut buffers: Vec<Buffer> = info.shared.items.iter().flat_map(|item| item.buffers.clone()).collect();
        buffers.sort_by_key(|&buffer| Reverse(module.buffer(buffer).ty.bytes()));
        let mut offset = 0u64;
        for buffer in buffers {
            module.buffer_mut(buffer).storage = Storage::Shared(Some(offset));
            offset = offset.saturating_add(module.buffer(buffer).bytes());
        }
    });
    Ok(None)
}
