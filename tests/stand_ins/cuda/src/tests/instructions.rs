//! The corners where PTX differs from Rust, or that are easy to get wrong.

use super::results;

#[track_caller]
fn check(cases: &[(&str, u32)]) {
    for &(body, expected) in cases {
        assert_eq!(results(1, body), [expected], "{body}");
    }
}

#[test]
fn integers() {
    check(&[
        ("mul.hi.s32 %r1, -2, 3;", u32::MAX),
        ("mul.hi.u64 %rd1, -1, -1; cvt.u32.u64 %r1, %rd1;", u32::MAX - 1),
        ("mad.wide.s16 %r1, -2, 3, 1;", -5i32 as u32),
        ("div.s32 %r1, -2147483648, -1;", 1 << 31),
        ("rem.s32 %r1, -7, 2;", u32::MAX),
        ("add.cc.u64 %rd1, -1, 1; addc.u32 %r1, 2, 3;", 6),
        ("sub.cc.u64 %rd1, 0, 1; subc.u32 %r1, 5, 3;", 1),
        ("add.s16x2 %r1, 0x0001ffff, 0x00010001;", 0x0002_0000),
        ("min.s16x2 %r1, 0x0001ffff, 0x00020001;", 0x0001_ffff),
    ]);
}

#[test]
fn bits() {
    check(&[
        ("shl.b32 %r1, 1, 32;", 0),
        ("shr.s32 %r1, -8, 200;", u32::MAX),
        ("shf.l.wrap.b32 %r1, 0x80000000, 1, 33;", 3),
        ("shf.r.clamp.b32 %r1, 5, 6, 40;", 6),
        ("bfe.s32 %r1, 0x80000000, 28, 8;", -8i32 as u32),
        ("bfi.b32 %r1, 0xff, 0x1001, 4, 4;", 0x10f1),
        ("prmt.b32 %r1, 0x33221180, 0x77665544, 0x8071U;", 0xff80_7711),
        ("bfind.s32 %r1, -1;", u32::MAX),
        ("bfind.shiftamt.u32 %r1, 1;", 31),
        ("clz.b32 %r1, 0;", 32),
        ("mov.b32 {%rs1, %rs2}, 0x12345678; mov.b32 %r1, {%rs2, %rs1};", 0x5678_1234),
        ("{ .reg .b32 %r1; mov.b64 {%r1, %r2}, 0x300000004; } mov.b32 %r1, %r2;", 3),
    ]);
}

#[test]
fn floats() {
    check(&[
        ("min.f32 %r1, 0f00000000, 0f80000000;", 0x8000_0000),
        ("max.f32 %r1, 0f7FC00000, 0fBF800000;", 0xBF80_0000),
        ("max.NaN.f32 %r1, 0f7FC00000, 0fBF800000;", 0x7FFF_FFFF),
        ("add.rn.f32 %r1, 0f00000001, 0f00000001;", 2),
        ("add.rn.ftz.f32 %r1, 0f00000001, 0f00000001;", 0),
        ("fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002;", 2f32.powi(-46).to_bits()),
        ("copysign.f32 %r1, 0f80000000, 0f3F800000;", 0xBF80_0000),
        ("mul.rn.f32x2 %rd1, 0x4000000000000000, 0x4000000000000000; mov.b64 {_, %r1}, %rd1;", 0x4080_0000),
        ("st.global.b32 [%rd0], 1; red.global.add.f32 [%rd0], 0f00000001; ld.global.b32 %r1, [%rd0];", 0),
        ("st.shared.b32 [arena], 1; red.shared.add.f32 [arena], 0f00000001; ld.shared.b32 %r1, [arena];", 2),
    ]);
}

#[test]
fn conversions() {
    check(&[
        ("cvt.s32.s8 %r1, 0x180;", -128i32 as u32),
        ("cvt.sat.u8.s32 %r1, -4;", 0),
        ("cvt.rzi.s8.f32 %r1, 0fC3800000;", -128i32 as u32),
        ("cvt.rni.s32.f32 %r1, 0f40200000;", 2),
        ("cvt.rzi.s32.f32 %r1, 0f7FC00000;", 0),
        ("cvt.rzi.s32.f64 %r1, 0d7FF8000000000000;", 1 << 31),
        ("cvt.rn.f32.u64 %r1, -1;", 0x5F80_0000),
        ("cvt.rz.f32.u64 %r1, -1;", 0x5F7F_FFFF),
        ("cvt.rp.f32.f64 %r1, 0d3FF0000000000001;", 0x3F80_0001),
        ("cvt.rmi.f32.f32 %r1, 0fBF000000;", 0xBF80_0000),
        ("st.local.b8 [depot], 0x80; ld.local.s8 %rs1, [depot]; cvt.u32.u16 %r1, %rs1;", 0xFF80),
    ]);
}

#[test]
fn half_precision() {
    for (body, expected) in [
        ("cvt.rn.f16.f32 %rs1, 0f477FF000;", 0x7C00),
        ("cvt.rz.f16.f32 %rs1, 0f477FF000;", 0x7BFF),
        ("cvt.rm.f16.f32 %rs1, 0f80000001;", 0x8001),
        ("cvt.rn.f16.f32 %rs1, 0fFFC00000;", 0x7FFF),
        // By way of `f32`, this would be a tie.
        ("cvt.rn.f16.f64 %rs1, 0d3FF0020000000001;", 0x3C01),
        ("cvt.rn.f16.s32 %rs1, -2049;", 0xE800),
        ("mov.b16 %rs2, 0x4100; cvt.rni.f16.f16 %rs1, %rs2;", 0x4000),
        ("mov.b16 %rs2, 0xFC00; cvt.rzi.s16.f16 %rs1, %rs2;", 0x8000),
        ("mov.b16 %rs2, 1; add.rn.f16 %rs1, %rs2, %rs2;", 2),
        ("mov.b16 %rs2, 0x3C01; mov.b16 %rs3, 0xBC02; fma.rn.f16 %rs1, %rs2, %rs2, %rs3;", 0x10),
        ("mov.b16 %rs2, 0x3C00; st.b16 [%rd0], %rs2; red.add.noftz.f16 [%rd0], %rs2; ld.b16 %rs1, [%rd0];", 0x4000),
    ] {
        check(&[(&format!("{body} cvt.u32.u16 %r1, %rs1;"), expected)]);
    }
    check(&[
        ("mov.b16 %rs1, 1; cvt.f32.f16 %r1, %rs1;", 0x3380_0000),
        ("mov.b16 %rs1, 0xC000; cvt.f64.f16 %rd1, %rs1; mov.b64 {_, %r1}, %rd1;", 0xC000_0000),
        ("cvt.rn.f16x2.f32 %r1, 0f3F800000, 0f40000000;", 0x3C00_4000),
        ("mov.b32 %r2, 0x4000BC00; mul.rn.f16x2 %r1, %r2, %r2;", 0x4400_3C00),
        ("mov.b32 %r2, 0x4000BC00; mov.b32 %r3, 0; setp.lt.f16x2 %p1|%p2, %r2, %r3; selp.b32 %r1, 1, 0, %p1;", 1),
    ]);
}

#[test]
fn comparisons_and_branches() {
    check(&[
        ("setp.ne.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r1, 1, 0, %p1;", 0),
        ("setp.neu.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r1, 1, 0, %p1;", 1),
        ("setp.lt.s16 %p1, -1, 0; selp.b32 %r1, 1, 0, %p1;", 1),
        ("mov.pred %p1, 0; setp.gt.and.u32 %p1|%p2, 1, 2, !%p1; selp.b32 %r1, 1, 0, %p2;", 1),
        ("mov.b32 %r1, 0; to: .branchtargets a, b; brx.idx 1, to; a: add.s32 %r1, %r1, 1; b: add.s32 %r1, %r1, 2;", 2),
    ]);
}
