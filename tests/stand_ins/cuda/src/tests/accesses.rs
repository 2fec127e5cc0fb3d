use super::{assert_fails, results, run};
use crate::status::{ILLEGAL_ADDRESS, INVALID_ADDRESS_SPACE, MISALIGNED_ADDRESS};

#[test]
fn every_space_has_exact_bounds() {
    for (space, base, size) in
        [("global", "%rd0", 256), ("shared", "arena", 64), ("local", "depot", 16), ("const", "table", 8)]
    {
        let read = |offset: i32| run(1, &format!("ld.{space}.b8 %r1, [{base}+{offset}];"));
        assert!(read(0).is_ok() && read(size - 1).is_ok());
        assert_fails(read(size), ILLEGAL_ADDRESS, "outside");
        assert_fails(read(-1), ILLEGAL_ADDRESS, "");
    }
}

#[test]
fn accesses_are_aligned() {
    for body in [
        "ld.global.b32 %r1, [%rd0+2];",
        "st.shared.v2.b32 [arena+4], {1, 2};",
        "atom.global.add.u64 %rd1, [%rd0+4], 1;",
    ] {
        assert_fails(run(1, body), MISALIGNED_ADDRESS, "not aligned");
    }
}

#[test]
fn an_address_works_only_in_its_space() {
    let generic = "mov.b64 %rd1, arena; cvta.shared.u64 %rd2, %rd1; st.b32 [%rd2+4], 9;";
    assert_eq!(results(1, &format!("{generic} cvta.to.shared.u64 %rd3, %rd2; ld.shared.b32 %r1, [%rd3+4];")), [9]);
    for misuse in
        ["ld.shared.b32 %r1, [%rd2];", "ld.b32 %r1, [%rd1];", "ld.local.b32 %r1, [%rd1];", "ld.const.b32 %r1, [%rd0];"]
    {
        assert_fails(run(1, &format!("{generic} {misuse}")), ILLEGAL_ADDRESS, misuse);
    }
    assert_fails(run(1, "cvta.const.u64 %rd1, table; st.b32 [%rd1], 0;"), INVALID_ADDRESS_SPACE, "read-only");
    assert_fails(run(1, "cvta.local.u64 %rd1, depot; red.add.u32 [%rd1], 1;"), INVALID_ADDRESS_SPACE, "no atomics");
}

#[test]
fn a_non_coherent_load_excludes_stores_to_its_bytes() {
    let load = "ld.global.nc.b32 %r1, [%rd0];";
    let store = "st.global.b8 [%rd0+3], 1;";
    assert_fails(run(1, &format!("{load} {store}")), ILLEGAL_ADDRESS, "both stores");
    assert_fails(run(1, &format!("{store} {load}")), ILLEGAL_ADDRESS, "both stores");
    assert!(run(1, &format!("{load} st.global.b8 [%rd0+4], 1;")).is_ok());
}

#[test]
fn a_widened_load_skips_its_unused_bytes() {
    let load = "ld.const.v4.b32 {%r1, %r2, %r3, %r4}, [table];";
    assert_fails(run(1, load), ILLEGAL_ADDRESS, "outside");
    assert_eq!(results(1, &format!(".pragma \"used_bytes_mask 0xff\"; {load}")), [0x0403_0201]);
}

#[test]
fn what_is_fresh_holds_garbage() {
    for body in ["", "ld.global.b32 %r1, [%rd0+8];", "ld.shared.b32 %r1, [arena];", "ld.local.b32 %r1, [depot+4];"] {
        assert!(f32::from_bits(results(1, body)[0]).is_nan(), "{body}");
    }
}

#[test]
fn variables_and_parameters_hold_their_values() {
    assert_eq!(results(1, "ld.const.b32 %r1, [table+4];"), [5]);
    assert_eq!(results(1, "ld.param.b32 %r1, [small];"), [5]);
    assert_eq!(results(3, "atom.global.add.u32 %r1, [counter], 2;"), [7, 9, 11]);
    assert_eq!(results(2, "st.local.b32 [depot], %r0; bar.sync 0; ld.local.b32 %r1, [depot];"), [0, 1]);
}
