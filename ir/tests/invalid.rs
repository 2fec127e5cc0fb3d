//! What the parser and the verifier say about IR that is not valid.

use quadrille_ir::text::parse;

const DECLARATIONS: &str = "params 11
!0 = panic \"stop\"
@x: u64 = array $9
@local: u64[2, 2] = local
@tile: u64[4] = shared
@table: u64[1] = table [7]
";

/// Returns what is wrong with `code` in `form`. Semicolons stand for line breaks.
fn problem(form: &str, code: &str) -> String {
    match parse(&format!("kernel \"k\" {form}\n{DECLARATIONS}{}", code.replace("; ", "\n"))) {
        Ok(kernel) => kernel.verify("a test").expect_err(code).to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn the_verifier_names_the_rule_and_the_statement() {
    for (form, code, expected) in [
        ("lowered", "for 2 |%i: u64| {; }; store @x[%i], 1 (line 7)", "not visible, in `store` at line 7"),
        ("lowered", "%a: u64 = sqrt $10", "wrong types, in `sqrt`"),
        ("lowered", "break 'out", "a break fits no block"),
        ("lowered", "block 'out {; parallel 1, 1 |%i: u64| {; break 'out; }; }", "a break fits no block"),
        ("lowered", "%a: u64 = if true {; yield 1u32; } else {; yield 1; }", "a yield carries the wrong values"),
        ("lowered", "%a: u64 = load @local[0, 0]", "an undeclared buffer"),
        ("lowered", "declare @local; %a: u64 = load @local[0]", "wrong operands"),
        ("linear", "declare @local; %a: u64 = load @local[0, 0]", "wrong operands"),
        ("lowered", "store @table[0], 1", "a write to a table"),
        ("lowered", "function f.0 {; store @x[0], 1; }", "a function does more than compute"),
        ("lowered", "update.add @x[0], 1", "an update is in no parallel loop"),
        ("lowered", "parallel 1, 1 |%i: u64| {; barrier; }", "needs a parallel loop that has blocks"),
        ("flat", "if true {; parallel 1, 1 |%i: u64| {; }; }", "must stand at the top level, in `parallel`"),
        ("linear", "parallel 1, 1 |%i: u64| {; update.add @x[0], 1; }", "neither an atomic nor a reduction"),
        ("linear", "store @tile[0], 1", "a shared buffer has no place"),
        ("tasks", "store @x[0], 1", "outside every task"),
        ("flat", "%a: u64 = add $10, 1 #narrow(u32)", "only a stage has attributes"),
        ("gpu", "%a: u64 = add $10, 1 #access(scalar)", "an attribute does not suit"),
    ] {
        let found = problem(form, code);
        assert!(found.contains(expected), "{code}: {found}");
    }
}

#[test]
fn each_form_refuses_the_operations_of_the_others() {
    for (form, code) in [
        ("lowered", "%t: u64 = thread"),
        ("lowered", "task {; }"),
        ("expanded", "function f.0 {; }; call f.0"),
        ("flat", "lanes.masked 0, 1 |%i: u64| {; }"),
        ("linear", "uniform \"x\" 1"),
        ("tasks", "%g: u64 = group"),
        ("cpu", "barrier"),
        ("cpu", "parallel 1, 1 |%i: u64| {; }"),
        ("gpu", "check !0 false"),
        ("gpu", "scatter.add $11 @x[0], 1"),
    ] {
        let found = problem(form, code);
        assert!(found.contains("the form does not allow"), "{code}: {found}");
    }
}

#[test]
fn the_parser_names_the_line_and_what_it_expected() {
    for (code, expected) in [
        ("%a: u64 = ad 1, 2", "line 8: `ad` is not an operation"),
        ("cold; store @y[0], 1", "line 9: expected a buffer that has been declared, but found `@y`"),
        ("store @x[0], %a", "line 8: expected a constant, or a value that has been defined, but found `%a`"),
        ("%a: u65 = add 1, 2", "expected a type, but found `u65`"),
        ("%a: u8 = add 1u8, 256u8", "but found `256u8`"),
        ("if true {; cold", "expected `}`, but the text ends"),
        ("}", "expected the end of the text, but found `}`"),
    ] {
        let found = problem("lowered", code);
        assert!(found.contains(expected), "{code}: {found}");
    }
}

#[test]
fn every_constant_is_read_back_exactly() {
    use quadrille_ir::{Const, Scalar::*};
    for ty in [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64] {
        let top = u64::MAX << (ty.bits() - 1);
        let infinity = if ty.is_float() { Const::float(ty, f64::INFINITY).bits() } else { 2 };
        for bits in [0, 1, top, !top, u64::MAX, infinity, infinity + 1, infinity - 1, 0x3DCC_CCCD_3DCC_CCCD] {
            let constant = Const::from_bits(ty, bits);
            assert_eq!(quadrille_ir::text::parse_constant(&constant.to_string()), Some(constant));
        }
    }
}
