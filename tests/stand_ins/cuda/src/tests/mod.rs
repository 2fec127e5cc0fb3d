//! Each test has a context of its own, except the one in `calls`.

mod accesses;
mod barriers;
mod calls;
mod instructions;
mod launches;
mod loads;

use stand_in_common::gpu::Gpu;
use stand_in_common::machine::Launch;

use crate::config::Config;
use crate::context::{Context, Handle};
use crate::execute::Shape;
use crate::status::Result;

const HEADER: &str = ".version 8.7\n.target sm_120\n.address_size 64\n";
const CONFIG: Config = Config { sm: 120, ..Config::DEFAULT };

/// A module with the kernel `k`. Its body finds a buffer in `%rd0`, and its thread's number in `%r0`.
fn module(body: &str) -> String {
    format!(
        "{HEADER}
        .extern .shared .align 16 .b8 arena[];
        .const .align 4 .b8 table[8] = {{1, 2, 3, 4, 5}};
        .global .align 4 .u32 counter = 7;
        .visible .entry k(.param .u32 small, .param .u64 .ptr .global .align 1 buffer) .maxntid 64 {{
            .local .align 8 .b8 depot[16];
            .reg .pred %p<4>; .reg .b16 %rs<4>; .reg .b32 %r<8>; .reg .b64 %rd<8>;
            ld.param.b64 %rd0, [buffer];
            mov.u32 %r0, %tid.x;
            {body}
            ret;
        }}"
    )
}

fn load(body: &str) -> Result<(Context, Handle)> {
    let mut context = Context::new(CONFIG);
    let module = context.load(&module(body))?;
    context.function(module, "k").map(|function| (context, function))
}

/// Launches `k` on a fresh buffer of 256 bytes, and gives the words that it then holds.
fn launch(context: &mut Context, function: Handle, shape: Shape) -> Result<Vec<u32>> {
    let buffer = context.memory.allocate(256)?;
    context.admit(function, shape)?;
    context.run(&Launch {
        function,
        shape,
        arguments: vec![5u32.to_le_bytes().into(), buffer.to_le_bytes().into()],
    })?;
    Ok(context.memory.range(buffer, 256)?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

fn one_block(threads: u32) -> Shape {
    Shape { grid: [1; 3], block: [threads, 1, 1], shared_bytes: 64 }
}

fn run(threads: u32, body: &str) -> Result<Vec<u32>> {
    let (mut context, function) = load(body)?;
    launch(&mut context, function, one_block(threads))
}

/// Stores `%r1` in the thread's word of the buffer.
const STORE: &str = "mad.wide.u32 %rd7, %r0, 4, %rd0; st.global.b32 [%rd7], %r1;";

/// What each thread leaves in `%r1`.
fn results(threads: u32, body: &str) -> Vec<u32> {
    run(threads, &format!("{body} {STORE}")).unwrap()[..threads as usize].to_vec()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, code: u32, words: &str) {
    let Err(failure) = outcome else { panic!("expected a failure with `{words}`") };
    assert!(failure.code == code && failure.reason.contains(words), "expected {code} and `{words}`: {failure:?}");
}
