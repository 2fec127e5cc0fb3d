use super::{CONFIG, HEADER, assert_fails, load, module};
use crate::config::Config;
use crate::context::Context;
use crate::status::{INVALID_PTX, UNSUPPORTED_PTX_VERSION};

#[test]
fn the_header_must_suit_the_device_and_the_driver() {
    let load = |config, text: &str| Context::new(config).load(text);
    assert!(load(Config { driver: 12080, ..CONFIG }, HEADER).is_ok());
    assert_fails(load(Config { driver: 12070, ..CONFIG }, HEADER), UNSUPPORTED_PTX_VERSION, "PTX 8.7");
    assert_fails(load(Config { sm: 90, ..CONFIG }, HEADER), INVALID_PTX, "newer than the device");
    assert_fails(load(CONFIG, &HEADER.replace("8.7", "8.6")), INVALID_PTX, "does not have the target");
}

#[test]
fn an_instruction_must_suit_the_target() {
    let text = module("min.NaN.f32 %r1, %r2, %r3;").replace("sm_120", "sm_75");
    assert_fails(Context::new(CONFIG).load(&text), INVALID_PTX, "needs sm_80");
}

#[test]
fn a_bad_statement_fails_the_load_and_is_quoted() {
    for (statement, words) in [
        ("frob.b32 %r1, %r2;", "`frob` is not a known instruction"),
        ("add.fast.s32 %r1, %r2, %r3;", "`.fast` is not known"),
        ("add.rz.f32 %r1, %r2, %r3;", "`.rz` is not known"),
        ("add.b32 %r1, %r2, %r3;", "the type must be"),
        ("add.s32 %r1, %r2;", "expected 3 operands"),
        ("add.s32 %r1, %r2, %rd3;", "has 64 bits where 32"),
        ("add.s32 %r8, %r2, %r3;", "`%r8` is not declared"),
        ("{ .reg .b32 inner; } mov.b32 inner, 1;", "`inner` is not declared"),
        ("fma.f32 %r1, %r1, %r2, %r3;", "needs one of these modifiers"),
        ("setp.lt.b32 %p1, %r1, %r2;", "does not have this comparison"),
        ("ld.param.b64 %rd1, [small];", "has only 4 bytes"),
        ("ld.global.b32 %r1, [arena];", "in the Shared space"),
        ("ld.relaxed.global.b32 %r1, [%rd0];", "cta gpu sys"),
        ("st.const.b32 [table], %r1;", "read-only"),
        ("atom.local.add.u32 %r1, [depot], 1;", "have atomics"),
        (".pragma \"faster\";", "unknown pragma"),
    ] {
        assert_fails(load(statement), INVALID_PTX, words);
        assert_fails(load(statement), INVALID_PTX, &format!("PTX line 13: {statement}"));
    }
    assert_fails(load("bra nowhere;"), INVALID_PTX, "`nowhere` is not defined");
}

#[test]
fn text_that_ends_inside_a_kernel_fails_the_load() {
    let text = module("@!%p1 ld.global.v2.b32 {%r1, %r2}, [%rd0+-8];");
    for end in text.find(".visible").unwrap() + 1..text.len() {
        assert_fails(Context::new(CONFIG).load(&text[..end]), INVALID_PTX, "PTX line");
    }
}
