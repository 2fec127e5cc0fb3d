//! The corners of single instructions, written as the disassembler prints them.

use super::{Path, Registers, Result, instruction};
use crate::config::Arch::{self, Gfx942, Gfx1100};
use crate::execute::{EXEC, Shared, Wave};
use crate::memory::{GARBAGE, Memory};

/// What each lane leaves in `v0`. It starts with `0xAAAABBBB` there, `inputs` in `v1` to `v3`, and its
/// own number in `v4`. Lane 5 is inactive.
fn lanes(arch: Arch, text: &str, inputs: [u32; 3]) -> Result<[u32; 64]> {
    let registers = Registers { ordinary: 8, total: 8 };
    let mut path = Path::default();
    let mut wave = Wave::new(arch.lanes(), registers.total, 8);
    let global = &mut Memory::new(0);
    let mut shared = Shared { global, lds: vec![0; 8], entry: 0 };
    wave.vectors[..4].copy_from_slice(&[0xAAAA_BBBB, inputs[0], inputs[1], inputs[2]].map(|value| [value; 64]));
    wave.vectors[4] = std::array::from_fn(|lane| lane as u32);
    wave.set_pair(EXEC, !(1 << 5));
    for line in text.split("; ") {
        instruction(line, arch, registers, &mut path)?(&mut wave, &mut shared)?;
    }
    Ok(wave.vectors[0])
}

#[track_caller]
fn check(arch: Arch, cases: &[(&str, [u32; 3], u32)]) {
    for &(text, inputs, expected) in cases {
        assert_eq!(lanes(arch, text, inputs).map(|all| format!("{:x}", all[0])), Ok(format!("{expected:x}")), "{text}");
    }
}

#[test]
fn a_result_of_16_bits_keeps_or_clears_the_other_half() {
    let sdwa = "v_cvt_f16_f32_sdwa v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:DWORD";
    check(
        Gfx942,
        &[
            ("v_cvt_f16_f32_e32 v0, v1", [0x3F80_0000, 0, 0], 0x3C00),
            (sdwa, [0x3F80_0000, 0, 0], 0x3C00_BBBB),
            ("v_min3_i16 v0, v1, v2, v3", [1, 0xFFFF, 2], 0xAAAA_FFFF),
            ("v_max3_u16 v0, v1, v2, v3 op_sel:[1,0,0,1]", [0x9_0001, 3, 2], 0x0009_BBBB),
            ("v_mad_u16 v0, v1, v2, v3", [2, 3, 4], 0xAAAA_000A),
            ("v_mad_legacy_u16 v0, v1, v2, v3", [2, 3, 4], 10),
        ],
    );
    check(
        Gfx1100,
        &[
            ("v_cvt_f16_f32_e32 v0.l, v1", [0x3F80_0000, 0, 0], 0xAAAA_3C00),
            ("v_cvt_f16_f32_e64 v0.h, -v1 op_sel:[0,1]", [0x3F80_0000, 0, 0], 0xBC00_BBBB),
            ("v_cvt_f32_f16_e32 v0, v1.h", [0x0001_3C00, 0, 0], 0x3380_0000),
            ("v_swap_b16 v0.h, v1.l", [0x1111_2222, 0, 0], 0x2222_BBBB),
        ],
    );
}

#[test]
fn floats() {
    let class = "v_cmp_class_f16_e32 vcc, v1, v2; v_cndmask_b32_e64 v0, 0, 1, vcc";
    check(
        Gfx942,
        &[
            ("v_add_f16_e32 v0, 0.5, v1", [0x3C00, 0, 0], 0x3E00),
            ("v_fma_f16 v0, v1, v1, -v2", [0x3C01, 0x3C02, 0], 0xAAAA_0010),
            ("v_min_f16_e32 v0, v1, v2", [0x7C01, 0x3C00, 0], 0x7E01),
            ("v_ldexp_f16_e32 v0, v1, v2", [0x3C00, 0xFFE8, 0], 1),
            ("v_pk_mul_f16 v0, v1, 2.0 op_sel_hi:[1,0]", [0x3C00_4000, 0, 0], 0x4000_4400),
            ("v_pack_b32_f16 v0, v1, -v2", [1, 2, 0], 0x8002_0001),
            (
                "v_fma_mix_f32 v0, -v1, v2, 1.0 op_sel:[1,0,0] op_sel_hi:[1,0,1]",
                [0x4000 << 16, 1 << 30, 0],
                0xC040_0000,
            ),
            ("v_fma_mixhi_f16 v0, v1, v1, v2", [0x4000_0000, 0x3F80_0000, 0], 0x4500_BBBB),
            ("v_med3_f32 v0, v1, v2, v3", [3, 1, 2], 2),
            ("v_med3_f32 v0, v1, v2, v3", [3, 0x7FC0_0000, 2], 2),
            ("v_fract_f32_e32 v0, v1", [0x8000_0001, 0, 0], 0x3F7F_FFFF),
            ("v_frexp_exp_i32_f32_e32 v0, v1", [1, 0, 0], -148_i32 as u32),
            (class, [0x8001, 1 << 4, 0], 1),
            (class, [0x7C00, !(1 << 9), 0], 0),
            (class, [0x7E00, 1 << 1, 0], 1),
        ],
    );
}

#[test]
fn integers() {
    check(
        Gfx1100,
        &[
            ("v_dot4_i32_iu8 v0, v1, v2, v3 neg_lo:[1,0,0]", [0x02FF, 0x03FF, 1], -248_i32 as u32),
            ("v_sad_u8 v0, v1, v2, v3", [0x0901, 0x0204, 100], 110),
            ("v_mad_i32_i16 v0, v1.l, v2.l, v3", [0xFFFF, 2, 1], u32::MAX),
            ("v_cvt_pk_i16_i32 v0, v1, v2", [1 << 20, 1 << 31, 0], 0x8000_7FFF),
            ("s_bfm_b32 s0, 3, 4; s_bitset0_b32 s0, 37; v_mov_b32_e32 v0, s0", [0; 3], 0x50),
            ("s_pack_hl_b32_b16 s0, 0x12345678, 1; v_mov_b32_e32 v0, s0", [0; 3], 0x0001_1234),
            ("s_cmp_eq_u32 0, 1; s_cmov_b32 s0, 1; v_mov_b32_e32 v0, s0", [0; 3], GARBAGE),
        ],
    );
}

#[test]
fn registers_are_indexed_within_their_bounds() {
    let read = "s_set_gpr_idx_on 2, gpr_idx(SRC0); v_mov_b32_e32 v5, v1; s_set_gpr_idx_off; v_mov_b32_e32 v0, v5";
    check(Gfx942, &[(read, [1, 2, 3], 3)]);
    check(
        Gfx1100,
        &[
            ("s_mov_b32 m0, 1; v_movreld_b32_e32 v1, 9; v_movrels_b32_e32 v0, v1", [1, 2, 3], 9),
            ("s_mov_b32 m0, 7; v_movrels_b32_e32 v0, v1", [1, 2, 3], GARBAGE),
        ],
    );
    assert!(lanes(Gfx1100, "s_mov_b32 m0, 7; v_movreld_b32_e32 v1, 9", [0; 3]).unwrap_err().contains("past the"));
    assert!(lanes(Gfx942, "s_set_gpr_idx_on 0, gpr_idx(DST); v_not_b32_e32 v0, v0", [0; 3]).is_err());
}

#[test]
fn a_flat_address_names_its_space() {
    let text = "v_mov_b64_e32 v[6:7], src_shared_base; flat_store_dword v[6:7], v1 offset:4; ds_read_b32 v0, v2";
    assert_eq!(lanes(Gfx942, text, [7, 4, 0]).unwrap()[0], 7);
    let text = "v_mov_b64_e32 v[6:7], src_private_base; flat_load_dword v0, v[6:7] offset:8";
    assert!(lanes(Gfx942, text, [0; 3]).unwrap_err().ends_with("scratch memory"));
}

#[test]
fn lanes_read_other_lanes() {
    const OLD: u32 = 0xAAAA_BBBB;
    let at = |arch, text: &str| lanes(arch, text, [0; 3]).map(|all| [0, 1, 6, 16, 31].map(|lane| all[lane])).unwrap();
    let dpp = |arch, control| at(arch, &format!("v_add_u32_dpp v0, v4, v1 {control}"));
    assert_eq!(dpp(Gfx942, "row_shr:1 row_mask:0xf bank_mask:0xf"), [OLD, 0, OLD, OLD, 30]);
    assert_eq!(dpp(Gfx942, "row_shl:1 row_mask:0xf bank_mask:0xd bound_ctrl:1"), [1, 2, OLD, 17, 0]);
    assert_eq!(dpp(Gfx942, "row_bcast:15 row_mask:0xa bank_mask:0xf"), [OLD, OLD, OLD, 15, 15]);
    assert_eq!(dpp(Gfx942, "quad_perm:[3,2,0,1] row_mask:0xf bank_mask:0xf"), [3, 2, 4, 19, 29]);
    assert_eq!(at(Gfx1100, "v_mov_b32_dpp v0, v4 row_ror:1 row_mask:0xf bank_mask:0xf fi:1"), [15, 0, 5, 31, 30]);
    assert_eq!(at(Gfx1100, "v_mov_b32_dpp v0, v4 dpp8:[7,6,5,4,3,2,5,0]"), [7, 6, 0, 23, 24]);
    assert_eq!(at(Gfx1100, "v_permlanex16_b32 v0, v4, 0x45, -1"), [21, 20, 16, OLD, 15]);
}
