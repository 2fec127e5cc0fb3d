//! Checks that expressions mean what they mean in glam. Each is compiled against glam, for our host, and in a kernel.

/// `$random` gives numbers from -2 to 2.
macro_rules! same_as_glam {
    ($name:ident, |$random:ident| { $(let $variable:pat = $value:expr;)* } $($expr:expr),* $(,)?) => {
        #[test]
        #[allow(deprecated, clippy::op_ref, reason = "these forms are a part of what glam offers")]
        fn $name() -> quadrille::Result<()> {
            use quadrille::{Array, Device, kernel};

            use crate::numbers::{Numbers, Record};

            #[kernel]
            fn evaluate(inputs: &Array<f32>, out: &mut Array<f64>) {
                use quadrille::prelude::*;

                let mut used = 0;
                let mut $random = || {
                    used += 1;
                    inputs[used - 1]
                };
                $(let $variable = $value;)*
                $($expr.record(out);)*
            }

            let device = Device::open("check")?;
            for seed in 0..100 {
                let mut rng = fastrand::Rng::with_seed(seed);
                let inputs = [(); 32].map(|()| 4.0 * rng.f32() - 2.0);
                let theirs = same_as_glam!(@in glam, inputs, $random, { $(let $variable = $value;)* } $($expr),*);
                let ours = same_as_glam!(@in quadrille, inputs, $random, { $(let $variable = $value;)* } $($expr),*);
                let mut out = Array::zeros(&device, [2000])?;
                evaluate(&device, &Array::from_slice(&device, [32], &inputs)?, &mut out)?;
                crate::same_as_glam::compare(&[$(stringify!($expr)),*], &theirs, &ours, &out.to_vec()?[1..]);
            }
            Ok(())
        }
    };
    (@in $library:ident, $inputs:ident, $random:ident, { $($setup:tt)* } $($expr:expr),*) => {{
        use $library::*;
        let mut inputs = $inputs.into_iter();
        let mut $random = || inputs.next().unwrap();
        $($setup)*
        [$($expr.numbers()),*]
    }};
}

pub fn compare(texts: &[&str], in_glam: &[Vec<f64>], on_host: &[Vec<f64>], mut in_kernel: &[f64]) {
    let close = |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 2e-4 * (1.0 + b.abs());
    for ((text, theirs), host) in texts.iter().zip(in_glam).zip(on_host) {
        let kernel = in_kernel.split_off(..theirs.len()).expect("the output is long enough");
        for (place, ours) in [("on the host", &host[..]), ("in a kernel", kernel)] {
            let same = ours.len() == theirs.len() && ours.iter().zip(theirs).all(close);
            assert!(same, "`{text}` is {ours:?} {place}, and {theirs:?} in glam");
        }
    }
}
