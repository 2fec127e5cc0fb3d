"""Derives coefficients.rs. With mpmath installed, run `python3 src/maths/generate.py`.

A polynomial is a weighted least-squares fit at Chebyshev nodes, which is close to the best in the
maximum norm. Its coefficients are rounded one at a time, from the lowest power up, and the rest
are fitted again to make up for each rounding. It gets the fewest terms that meet its tolerance.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpmath import mp, mpf

mp.prec = 400
NODES = 96
SAMPLES = 1000


@dataclass
class Format:
    name: str
    digits: int
    bits: int
    # Words of 2/pi: a zero, and then enough for the largest exponent.
    words: int

    def round(self, value: mpf) -> mpf:
        with mp.workprec(self.digits):
            return +value

    def literal(self, value: mpf) -> str:
        """The shortest decimal that rounds to the same float."""
        forms = (f"{float(value):.{places}e}" for places in range(1, 17))
        shortest = next(
            form for form in forms if self.round(mpf(form)) == self.round(value)
        )
        return repr(float(shortest))

    def parts(self, value: mpf, count: int) -> str:
        """A tuple of floats that add up to the value."""
        parts: list[mpf] = []
        for _ in range(count):
            parts.append(self.round(value - sum(parts)))
        return f"({', '.join(map(self.literal, parts))})"


@dataclass
class Polynomial:
    name: str
    meaning: str
    function: Callable[[mpf], mpf]
    # What turns an error of the polynomial into a relative error of the result.
    weight: Callable[[mpf], mpf]
    interval: tuple[float, float]
    # For each format, the bits of the result that the approximation must get right.
    bits: tuple[float, float] = (26.5, 55.5)

    def sample(self, count: int) -> list[tuple[mpf, mpf, mpf]]:
        low, high = self.interval
        cosines = (mp.cos(mp.pi * (k + 0.5) / count) for k in range(count))
        nodes = (low + (high - low) * (1 + cosine) / 2 for cosine in cosines)
        return [(x, self.function(x), self.weight(x)) for x in nodes]

    def fit(self, terms: int, form: Format) -> list[mpf]:
        nodes = self.sample(NODES)
        moments = [sum(w * w * x**k for x, _, w in nodes) for k in range(2 * terms)]
        targets = [sum(w * w * y * x**k for x, y, w in nodes) for k in range(terms)]
        fixed: list[mpf] = []
        while free := range(len(fixed), terms):
            normal = mp.matrix([[moments[i + j] for j in free] for i in free])
            rest = [targets[i] - mp.fdot(fixed, moments[i:]) for i in free]
            fixed.append(form.round(mp.lu_solve(normal, rest)[0]))
        return fixed

    def shortest(self, form: Format, bits: float) -> list[mpf]:
        """The coefficients, from the highest power down."""
        samples = self.sample(SAMPLES)
        for terms in range(1, 30):
            found = self.fit(terms, form)
            errors = (
                w * (mp.fdot(found, [x**k for k in range(terms)]) - y)
                for x, y, w in samples
            )
            if all(abs(error) < 2**-bits for error in errors):
                return found[::-1]
        raise ValueError(f"{self.name} cannot reach {bits} bits in {form.name}")


def odd_series(name: str, function: Callable[[mpf], mpf], limit: float) -> Polynomial:
    return Polynomial(
        f"{name}_series",
        f"`({name}(r) - r) / r^3` at `x = r^2`, for `|r| <= {limit}`",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, limit**2),
    )


FORMATS = [Format("f32", 24, 32, 8), Format("f64", 53, 64, 20)]
POLYNOMIALS = [
    odd_series("sin", mp.sin, 0.795),
    Polynomial(
        "cos_series",
        "`(cos(r) - 1 + r^2 / 2) / r^4` at `x = r^2`, for `|r| <= 0.795`",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2 / mp.cos(mp.sqrt(z)),
        (0, 0.795**2),
    ),
    odd_series("asin", mp.asin, 0.5),
    odd_series("atan", mp.atan, 0.5),
    Polynomial(
        "exp_series",
        "`(exp(x) - 1 - x) / x^2`, for `|x| <= 0.347`",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
        (-0.347, 0.347),
    ),
    Polynomial(
        "ln_series",
        "`(ln(1 + x) - x) / x^2`, for `1 + x` within a factor of `sqrt(2)` of 1",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / abs(mp.log1p(x)),
        (-0.293, 0.4143),
    ),
    Polynomial(
        "atanh_series",
        "`(atanh(r) - r - r^3 / 3) / r^5` at `x = r^2`, for `|r| <= 0.1716`",
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        (0, 0.1716**2),
        (34, 66),
    ),
    Polynomial(
        "inverse_cbrt_estimate",
        "`x^(-1/3)` to 16 bits, for `x` within a factor of `sqrt(2)` of 1",
        lambda x: 1 / mp.cbrt(x),
        mp.cbrt,
        (0.707, 1.4143),
        (16, 16),
    ),
]
SUMS = [
    ("HALF_PI_PARTS", mp.pi / 2, 3),
    ("LN_2_PAIR", mp.ln2, 2),
    ("LOG2_E_PAIR", 1 / mp.ln2, 2),
    ("LOG10_E_PAIR", 1 / mp.ln10, 2),
    ("THIRD_PAIR", mpf(1) / 3, 2),
]


def wrapped(items: list[str]) -> list[str]:
    indent = " " * 8
    return textwrap.wrap(
        ", ".join(items) + ",", 120, initial_indent=indent, subsequent_indent=indent
    )


def constants(form: Format) -> list[str]:
    lines = [f"impl Constants for {form.name} {{"]
    for name, value, count in SUMS:
        kind = ", ".join(["Self"] * count)
        lines.append(f"    const {name}: ({kind}) = {form.parts(value, count)};")
    with mp.workprec(form.bits * (form.words + 1)):
        ends = [int(mp.ldexp(2 / mp.pi, form.bits * k)) for k in range(form.words)]
    words = [f"0x{end % 2**form.bits:0{form.bits // 4}x}" for end in ends]
    table = f"    const TWO_OVER_PI_WORDS: &[u{form.bits}] = &["
    return ["#[rustfmt::skip]", *lines, table, *wrapped(words), "    ];", "}", ""]


def main() -> None:
    lines = [
        "//! Written by `generate.py`, which states the method. Change that, and not this.",
        "",
        '#![allow(clippy::approx_constant, reason = "the leading parts of sums")]',
        "",
        "use super::real::{Constants, Real, polynomials};",
        "use crate::func;",
        "",
    ]
    for form in FORMATS:
        lines += constants(form)
    lines.append("polynomials! {")
    for each in POLYNOMIALS:
        single, double = (
            wrapped([form.literal(term) for term in each.shortest(form, bits)])
            for form, bits in zip(FORMATS, each.bits, strict=True)
        )
        lines += [f"    /// {each.meaning}.", f"    {each.name}: ["]
        lines += [*single, "    ] [", *double, "    ]"]
    Path(__file__).with_name("coefficients.rs").write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    main()
