//! Half precision. The `half` crate rounds an `f64` twice, and is what the suites compare with.

const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7C00;

/// The value of those bits. A NaN keeps its payload, and so whether it signals.
pub fn widen(bits: u16) -> f64 {
    let exponent = bits >> 10 & 31;
    let fraction = bits & 0x3FF;
    let magnitude = match exponent {
        31 => f64::from_bits(f64::INFINITY.to_bits() | u64::from(fraction) << 42),
        0 => f64::from(fraction) * spacing(1),
        _ => f64::from(fraction | 0x400) * spacing(exponent),
    };
    if bits & SIGN == 0 { magnitude } else { -magnitude }
}

/// The bits of the nearest value, with ties to even. A NaN becomes quiet.
pub fn narrow(value: f64) -> u16 {
    let magnitude = if value.is_nan() {
        INFINITY | 0x200 | (value.to_bits() >> 42) as u16 & 0x3FF
    } else if value.abs() >= 65536.0 {
        INFINITY
    } else {
        let exponent = ((value.abs().to_bits() >> 52) as u16).saturating_sub(1023 - 15).max(1);
        // The leading bit adds one to the exponent, and so does a carry.
        ((exponent - 1) << 10) + (value.abs() / spacing(exponent)).round_ties_even() as u16
    };
    if value.is_sign_negative() { SIGN | magnitude } else { magnitude }
}

/// The distance between the values that have this biased exponent.
fn spacing(exponent: u16) -> f64 {
    f64::from_bits((1023 - 25 + u64::from(exponent)) << 52)
}

#[test]
fn every_value_returns_and_every_tie_goes_to_even() {
    assert_eq!([0x3C00, 0xC100, 1, 0x7BFF].map(widen), [1.0, -2.5, 1.0 / 16_777_216.0, 65504.0]);
    for bits in 0..INFINITY {
        let tie = (widen(bits) + widen(bits + 1).min(65536.0)) / 2.0;
        let values = [widen(bits), -widen(bits), tie.next_down(), tie, tie.next_up()];
        assert_eq!(values.map(narrow), [bits, SIGN | bits, bits, bits + bits % 2, bits + 1]);
    }
    assert_eq!([INFINITY, 0xFC01].map(|bits| narrow(widen(bits))), [INFINITY, 0xFE01]);
}
