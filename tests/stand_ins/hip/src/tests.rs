//! Small gfx942 kernels, in machine code, that break one rule each.

use stand_in_common::gpu::Gpu;
use stand_in_common::machine::Launch;

use crate::config::{Arch, Config};
use crate::decode::{self, Registers};
use crate::device::Device;
use crate::execute::Shape;
use crate::load::{CodeObject, Descriptor, Kernel, Metadata, file_size};
use crate::memory::{GARBAGE, Memory};
use crate::status::{INVALID_IMAGE, LAUNCH_FAILED, NO_BINARY_FOR_GPU, OUT_OF_MEMORY, Result};

/// `s_load_dwordx2 s[4:5], s[0:1], 0x0` and `v_lshlrev_b32 v1, 2, v0`
const START: &[u32] = &[0xC006_0100, 0, 0x2402_0082];
/// `global_store_dword v1, v2, s[4:5]`
const STORE_V2: &[u32] = &[0xDC70_8000, 0x0004_0201];
/// `global_store_dword v1, v0, s[0:1]`
const STORE_TO_ARGUMENTS: &[u32] = &[0xDC70_8000, 1];
/// `ds_write_b32 v1, v0`
const STORE_TO_LDS: &[u32] = &[0xD81A_0000, 1];
/// `scratch_store_dword v1, v0, off`
const STORE_TO_SCRATCH: &[u32] = &[0xDC70_6000, 0x007F_0001];
/// `v_xor_b32 v2, 0x100, v1` and `ds_read_b32 v2, v2`
const LOAD_FROM_OTHER_WAVE: &[u32] = &[0x2A04_02FF, 0x100, 0xD86C_0000, 0x0200_0002];
const BARRIER: &[u32] = &[0xBF8A_0000];
const END: &[u32] = &[0xBF81_0000];

const REGISTERS: Registers = Registers { ordinary: 8, total: 8 };

fn program(parts: &[&[u32]]) -> Result<decode::Program, String> {
    let code: Vec<_> = parts.concat().into_iter().flat_map(u32::to_le_bytes).collect();
    decode::program(&code, Arch::Gfx942, REGISTERS)
}

/// Runs one workgroup, in which the output, the LDS and each lane's scratch memory have `bytes`.
fn run(body: &[&[u32]], threads: u32, bytes: usize) -> Result<Vec<u32>> {
    let metadata = Metadata {
        name: "k".into(),
        symbol: "k.kd".into(),
        arguments: std::iter::once(0..8).collect(),
        argument_bytes: 8,
        lds_bytes: bytes,
        scratch_bytes: bytes,
        max_threads: 128,
    };
    let descriptor = Descriptor {
        lds_bytes: bytes,
        scratch_bytes: bytes,
        entry_offset: 0,
        registers: REGISTERS,
        wants_arguments: true,
        user_registers: 2,
        wants_group_index: [true, false, false],
        thread_dimensions: 1,
    };
    let program = program(&[START, &body.concat(), END]).unwrap();
    let kernel = Kernel { arch: Arch::Gfx942, metadata, descriptor, entry: 0, program };
    let mut device = Device::new(Config { name: "gfx942".into(), memory: 1 << 20 });
    let module = device.map(CodeObject { segments: Vec::new(), kernels: vec![kernel] });
    let output = device.memory.allocate(bytes)?;
    let shape = Shape { grid: [1; 3], block: [threads, 1, 1], shared_bytes: 0 };
    let function = device.function(module, "k")?;
    device.admit(function, shape)?;
    device.run(&Launch { function, shape, arguments: vec![output.to_le_bytes().into()] })?;
    Ok(device.memory.range(output, bytes, false)?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

#[test]
fn bounds_are_exact() {
    for (store, space) in [(STORE_V2, "allocation"), (STORE_TO_LDS, "LDS"), (STORE_TO_SCRATCH, "scratch memory")] {
        assert!(run(&[store], 3, 12).is_ok());
        let reason = run(&[store], 3, 11).unwrap_err().reason;
        assert!(reason.contains("lane 2") && reason.ends_with(space), "{reason}");
    }
}

#[test]
fn arguments_are_read_only() {
    assert!(run(&[STORE_TO_ARGUMENTS], 1, 4).unwrap_err().reason.contains("not in writable memory"));
}

#[test]
fn fresh_registers_and_memory_hold_garbage() {
    assert_eq!(run(&[STORE_V2], 1, 8).unwrap(), [GARBAGE; 2]);
}

#[test]
fn a_missing_barrier_changes_the_result() {
    let swapped: Vec<_> = (64..128).chain(0..64).collect();
    assert_eq!(run(&[STORE_TO_LDS, BARRIER, LOAD_FROM_OTHER_WAVE, STORE_V2], 128, 512).unwrap(), swapped);
    assert_ne!(run(&[STORE_TO_LDS, LOAD_FROM_OTHER_WAVE, STORE_V2], 128, 512).unwrap(), swapped);
}

#[test]
fn a_long_branch_goes_where_its_register_says() {
    // `s_getpc_b64 s[6:7]`, `s_add_u32 s6, s6, 20`, `s_addc_u32 s7, s7, high` and `s_setpc_b64 s[6:7]`
    let jump = |high: u32| [0xBE86_1C00, 0x8006_FF06, 20, 0x8207_8007 + (high << 8), 0xBE80_1D06];
    // `v_mov_b32 v2, 1`
    let run = |high| run(&[&jump(high), END, &[0x7E04_0281], STORE_V2], 1, 4);
    assert_eq!(run(0).unwrap(), [1]);
    assert!(run(1).unwrap_err().reason.contains("the target is not"));
}

#[test]
fn a_launch_keeps_to_the_metadata() {
    assert_eq!(run(&[], 129, 4).unwrap_err().code, LAUNCH_FAILED);
}

#[test]
fn what_is_not_understood_does_not_load() {
    let cases: [(&[&[u32]], &str); 4] = [
        (&[&[0xBF92_0002], END], "`s_trap 2` at 0x0: the instruction is not known"),
        (&[&[0xD101_0000, 0x0802_0100], END], "the modifier `mul` is not supported"),
        (&[&[0x7E10_0280], END], "`v8` is not an operand that the kernel has"),
        (&[START], "control leaves the code"),
    ];
    for (code, expected) in cases {
        let reason = program(code).err().unwrap();
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn only_a_shared_object_for_the_device_loads() {
    let failure = |kind: u8, arch: Arch| {
        let mut header = [0; 64];
        header[..8].copy_from_slice(b"\x7fELF\x02\x01\x01\x40");
        (header[16], header[18], header[48]) = (kind, 224, arch.machine());
        assert_eq!(file_size(|size| &header[..size]), Some(64));
        CodeObject::parse(&header, Arch::Gfx942).err().unwrap()
    };
    let relocatable = 1;
    let shared = 3;
    assert_eq!(failure(shared, Arch::Gfx1100).code, NO_BINARY_FOR_GPU);
    assert_eq!(failure(relocatable, Arch::Gfx942).code, INVALID_IMAGE);
    assert!(failure(relocatable, Arch::Gfx942).reason.contains("not a shared object"));
    assert!(failure(shared, Arch::Gfx942).reason.contains("metadata note"));
}

#[test]
fn freed_memory_is_gone_and_capacity_returns() {
    let mut memory = Memory::new(100);
    let address = memory.allocate(100).unwrap();
    assert_eq!(memory.allocate(1).unwrap_err().code, OUT_OF_MEMORY);
    memory.free(address).unwrap();
    assert_ne!(memory.allocate(100).unwrap(), address);
    assert!(memory.range(address, 1, false).is_err() && memory.free(address).is_err());
}
