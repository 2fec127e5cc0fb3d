use stand_in_common::gpu::Gpu;

use super::{CONFIG, assert_fails, launch, load, module, one_block, run};
use crate::context::Context;
use crate::execute::Shape;
use crate::memory::Memory;
use crate::status::{ILLEGAL_INSTRUCTION, INVALID_HANDLE, INVALID_VALUE, LAUNCH_FAILED, NOT_FOUND, OUT_OF_MEMORY};

#[test]
fn a_shape_must_be_within_the_limits() {
    let (mut context, function) = load("").unwrap();
    let mut launch = |grid, block| launch(&mut context, function, Shape { grid, block, shared_bytes: 0 });
    assert!(launch([2, 2, 2], [16, 2, 2]).is_ok());
    assert_fails(launch([1; 3], [13, 5, 1]), INVALID_VALUE, "the function allows 64");
    for (grid, block) in
        [([0, 1, 1], [1; 3]), ([1 << 31, 1, 1], [1; 3]), ([1, 65536, 1], [1; 3]), ([1; 3], [1025, 1, 1])]
    {
        assert_fails(launch(grid, block), INVALID_VALUE, "out of range");
    }
}

#[test]
fn large_shared_memory_needs_the_opt_in() {
    let (mut context, function) = load("").unwrap();
    let shared = |shared_bytes| Shape { shared_bytes, ..one_block(1) };
    assert!(launch(&mut context, function, shared(49_152)).is_ok());
    assert_fails(launch(&mut context, function, shared(49_153)), INVALID_VALUE, "allows 49152");
    assert_fails(context.allow_shared(function, 101_377), INVALID_VALUE, "the device has 101376");
    context.allow_shared(function, 101_376).unwrap();
    assert!(launch(&mut context, function, shared(101_376)).is_ok());
}

#[test]
fn a_function_goes_with_its_module() {
    let mut context = Context::new(CONFIG);
    let module = context.load(&module("")).unwrap();
    assert_fails(context.function(module, "other"), NOT_FOUND, "`other`");
    let function = context.function(module, "k").unwrap();
    context.unload(module).unwrap();
    assert_fails(launch(&mut context, function, one_block(1)), INVALID_HANDLE, "not live");
    assert_fails(context.unload(module), INVALID_HANDLE, "not live");
}

#[test]
fn memory_has_a_capacity_and_exact_bounds() {
    let mut memory = Memory::new(100);
    let address = memory.allocate(61).unwrap();
    assert_fails(memory.allocate(40), OUT_OF_MEMORY, "39 are free");
    assert!(memory.range(address + 1, 60).unwrap().iter().all(|&byte| byte != 0));
    assert_fails(memory.range(address + 1, 61), INVALID_VALUE, "no allocation holds");
    assert_fails(memory.regions.free(address + 1), INVALID_VALUE, "no allocation starts");
    memory.regions.free(address).unwrap();
    memory.allocate(100).unwrap();
    assert_fails(memory.range(address, 1), INVALID_VALUE, "no allocation holds");
}

#[test]
fn a_fault_names_its_thread_and_line() {
    let outcome = run(8, "setp.eq.u32 %p1, %r0, 5;\n@%p1 trap;");
    assert_fails(outcome, LAUNCH_FAILED, "block 0, thread 5: the thread trapped\n  PTX line 14: @%p1 trap;");
    assert_fails(run(2, "list: .branchtargets end; brx.idx %r0, list; end:"), ILLEGAL_INSTRUCTION, "thread 1");
}
